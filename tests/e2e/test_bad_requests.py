"""What the webhook port does with requests that no API server would send."""

import asyncio
import json
import ssl
from contextlib import suppress

import pytest

from tests.bench.rig import mib
from tests.builders import node_doc, rule_doc
from tests.e2e.harness import short_gates
from tests.e2e.load import joining
from webhook.cluster import paths
from webhook.cluster.certificates import read_identity
from webhook.objects.names import APP, NAMESPACE

MIB = 2**20
PART = 2**16
PATHS = (
    "nodes",
    "pods",
    "own-pods",
    "daemonsets",
    "workloads",
    "rules",
    "rule-deletions",
    "policies",
)


@pytest.fixture
async def send(cluster):
    ca = read_identity(await cluster.client.get(paths.own(paths.SECRETS, NAMESPACE))).ca
    context = ssl.create_default_context(cadata=ca.certificate.decode())

    async def send(data):
        """The status of the answer, or None if the server hung up."""
        host, name = cluster.product.replicas[0].host, f"{APP}.{NAMESPACE}.svc"
        reader, writer = await asyncio.open_connection(
            host, 8443, ssl=context, server_hostname=name
        )
        writing = asyncio.create_task(write_in_parts(writer, data))
        try:
            line = await asyncio.wait_for(reader.readline(), 30)
            return int(line.split()[1]) if line else None
        except ConnectionError, ssl.SSLError:
            return None
        finally:
            writing.cancel()
            writer.transport.abort()

    return send


async def write_in_parts(writer, data):
    """The balancer shares this event loop, and would miss reviews while we encrypt it all."""
    with suppress(OSError, RuntimeError):
        for start in range(0, len(data), PART):
            writer.write(data[start : start + PART])
            await writer.drain()
            await asyncio.sleep(0)


def post(body, path="nodes", length=None):
    head = f"POST /{path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length or len(body)}\r\n\r\n"
    return head.encode() + body


def review(content):
    return json.dumps({"request": {"uid": "u", "operation": "CREATE", "object": content}}).encode()


async def test_junk_gets_a_400_on_every_path_and_the_server_goes_on(cluster, send):
    await cluster.given(rule_doc("a"))
    deep = b'{"request":{"uid":"u","operation":"CREATE","object":' + b"[" * 500_000
    junk = [
        b"",
        b"\xff\xfe",
        b"{}",
        b'{"request":{"uid":7}}',
        deep,
        review(None),
        review({"metadata": 1}),
    ]
    assert {await send(post(body, path)) for body in junk for path in PATHS} == {400}
    assert await send(b"not HTTP\r\n\r\n") == 400
    assert await send(post(b"{}", "elsewhere")) == 404
    assert short_gates(await cluster.join()) == {"a"}


async def test_large_reviews_are_answered_or_refused_in_bounded_memory(cluster, send):
    await cluster.given(rule_doc("a"))
    large = post(review(node_doc(annotations={"filler": "x" * 7 * MIB})))
    chunked = b"POST /nodes HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n900000\r\n"
    chunked += b"x" * 9 * MIB
    assert await send(large) == 200
    assert await send(post(b"", length=9 * MIB)) == await send(chunked) == 413
    assert await send(b"POST /nodes HTTP/1.1\r\nFiller: " + b"x" * 9 * MIB) is None
    before = mib(cluster.product.replicas[0].process)
    async with joining(cluster, "a"):
        assert set(await asyncio.gather(*(send(large) for _ in range(30)))) <= {200, 408, 429}
    assert mib(cluster.product.replicas[0].process) - before < 100


async def test_slow_requests_are_cut_off_and_hold_up_no_other(cluster, send):
    await cluster.given(rule_doc("a"))
    async with joining(cluster, "a"):
        bodies = asyncio.gather(*(send(post(b"{", length=100)) for _ in range(50)))
        heads = asyncio.gather(*(send(b"POST /nodes HTTP/1.1\r\nSlow") for _ in range(50)))
        assert (set(await bodies), set(await heads)) == ({408}, {408})
