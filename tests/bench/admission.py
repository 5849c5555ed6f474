"""The webhooks: through the API server, under direct load, and validating among many rules."""

import asyncio
import ssl
import time
from base64 import b64encode
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from ipaddress import IPv4Address
from statistics import mean, median

import msgspec

from certs.issue import new_ca, new_serving
from tests.bench import release, rig
from tests.builders import bootstrap_doc, daemon_set_doc, rule_doc
from tests.scrape import api_metrics, total, webhook_calls
from webhook.cluster import paths
from webhook.sandbox.processes import until

CREATES = 1000
TURN = 25
LOAD_SECONDS = 0.5
TEN_RULES = [
    bootstrap_doc(f"r{n}", *([f"r{n // 2}"] if n else []), select={"pool": "new"})
    for n in range(10)
]


@asynccontextmanager
async def empty_webhook(plane):
    host, now = f"{plane.network}.254", datetime.now(UTC)
    pair = new_serving(ca := new_ca(now), [IPv4Address(host)], now)
    for name, content in zip(("empty.crt", "empty.key"), pair, strict=True):
        (plane.folder / name).write_bytes(content)
    process = rig.helper(plane, "empty_webhook", host, "empty.crt", "empty.key")
    webhook = {
        "name": "empty.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "clientConfig": {
            "url": f"https://{host}:8443/nodes",
            "caBundle": b64encode(ca.certificate).decode(),
        },
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["nodes"],
                "operations": ["CREATE"],
            }
        ],
    }
    await plane.client.save(
        paths.WEBHOOK_CONFIGURATIONS[0], {"metadata": {"name": "empty"}, "webhooks": [webhook]}
    )

    async def running():
        process.require_running()
        return "Uvicorn running" in process.log.read_text()

    await until(running, "the empty webhook")
    yield host, process


async def creates(plane, node_names, going=lambda: True):
    samples = []
    for name in node_names:
        document = rig.realistic(name, pool="new")
        began = time.perf_counter()
        await rig.register(plane, document)
        samples.append((time.perf_counter() - began) * 1000)
        if not going():
            break
    return samples


async def assert_reviewed(plane, count):
    text = await api_metrics(plane.client)
    assert webhook_calls(text, operation="CREATE") >= count
    assert not total(text, "apiserver_admission_webhook_fail_open_count")


async def reviews_a_second(host, expected):
    """Sixteen connections, each sending prepared reviews of different nodes as fast as it can."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    head = b"POST /nodes HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n"
    reviews = [
        msgspec.json.encode(
            {"request": {"uid": n, "operation": "CREATE", "object": rig.realistic(n, "new")}}
        )
        for n in rig.names(500)
    ]
    requests, answered = [head % len(each) + each for each in reviews], 0

    async def load(_):
        nonlocal answered
        reader, writer = await asyncio.open_connection(host, 8443, ssl=context)
        while time.perf_counter() < ends:
            writer.write(requests[answered % len(requests)])
            assert expected in await reader.readuntil(b"}}")
            answered += 1
        writer.transport.abort()

    ends = time.perf_counter() + LOAD_SECONDS
    await rig.each(range(rig.CONCURRENCY), load)
    return answered / LOAD_SECONDS


async def one_round():
    """The two sides take turns, as a machine's speed drifts."""
    async with (
        rig.bare() as other,
        empty_webhook(other) as (host, helper),
        rig.bare() as plane,
        rig.serving(plane, TEN_RULES) as replica,
    ):
        await rig.counted(plane, "r9", selected=0)
        ours, empty, rates = [], [], []
        for turn in range(CREATES // TURN):
            with rig.frozen(plane.api_server, replica.process):
                empty += await creates(other, rig.names(TURN, f"turn{turn}"))
            with rig.frozen(other.api_server, helper):
                ours += await creates(plane, rig.names(TURN, f"turn{turn}"))
        for each in (other, plane):
            await assert_reviewed(each, CREATES)
        await rig.events_sent(plane, CREATES)
        for _ in range(10):
            empty_rate = await reviews_a_second(host, b'"allowed":true')
            rates.append((await reviews_a_second(replica.host, b'"patch":'), empty_rate))
    rate = tuple(map(mean, zip(*rates, strict=True)))
    return (median(ours), median(empty)), (rig.p99(ours), rig.p99(empty)), rate


async def during_a_release():
    async with release.held_fleet(5000) as (plane, _):
        for rule in TEN_RULES:
            await plane.client.save(paths.RULES, rule)
        await rig.counted(plane, "r9", selected=0)
        await release.open_gates(plane)
        released = asyncio.create_task(rig.counted(plane, "c", ready=5000))
        samples = await creates(plane, rig.names(CREATES, "new"), going=lambda: not released.done())
        await released
        await assert_reviewed(plane, 5000 + len(samples))
        return samples


async def validation(count):
    """Each rule has two dependencies and a DaemonSet, and all select the same nodes."""

    def rule(n):
        return rule_doc(
            f"r{n}", *{f"r{n // 2}", f"r{n // 3}"} - {f"r{n}"}, agents=[f"agent-{n % 20}"]
        )

    async with rig.bare() as plane, rig.serving(plane):
        await plane.kubectl("create", "namespace", "agents")
        await rig.populate(plane, rig.names(10))
        for n in range(20):
            daemon_set = daemon_set_doc(f"agent-{n}", {"operator": "Exists"})
            await plane.client.save(paths.within(paths.DAEMON_SETS, "agents"), daemon_set)
        for n in range(count):
            await plane.client.save(paths.RULES, rule(n))
        await rig.idle(plane.api_server)
        samples = []
        for n in range(count, count + 50):
            began = time.perf_counter()
            await plane.client.save(paths.RULES, rule(n), params={"dryRun": "All"})
            samples.append((time.perf_counter() - began) * 1000)
        return median(samples)


async def rows(options):
    rounds = [await one_round() for _ in range(options.rounds)]
    medians, tails, rates = zip(*rounds, strict=True)
    yield rig.middle("Node CREATE with 10 rules, median", "ms", medians, "<= 1.35x")
    yield rig.middle("Node CREATE with 10 rules, p99", "ms", tails)
    yield rig.middle("Reviews a second", "/s", rates, ">= 0.5x")
    busy = await during_a_release()
    note = f"median {median(busy):.0f} ms, {len(busy)} samples"
    yield rig.Row("Node CREATE while releasing 5,000, p99", "ms", rig.p99(busy), note=note)
    yield rig.Row(
        "Validate among 500 rules, against 50",
        "ms",
        await validation(500),
        await validation(50),
        "<= 10x",
    )
