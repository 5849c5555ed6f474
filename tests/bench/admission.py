"""The webhooks: through the API server, under direct load, and validating among many rules."""

import asyncio
import ssl
import time
from contextlib import asynccontextmanager
from statistics import mean, median

import msgspec

from tests.bench import fleet, release, rig
from tests.builders import WILDCARD, bootstrap_doc, rule_doc
from tests.e2e import other_webhook
from tests.scrape import api_metrics, total, webhook_calls
from webhook.cluster import paths
from webhook.sandbox.kubelets import as_kubelet
from webhook.sandbox.processes import until

LOAD_SECONDS = 0.5
TEN_RULES = [
    bootstrap_doc(f"r{n}", *([f"r{n // 2}"] if n else []), select={"pool": "new"})
    for n in range(10)
]


@asynccontextmanager
async def empty_webhook(plane):
    host = f"{plane.network}.254"
    ca, files = other_webhook.issue_certificate(plane, host)
    process = rig.helper(plane, "empty_webhook", host, *files)
    await other_webhook.register(plane, f"https://{host}:8443/nodes", ca, "nodes", "CREATE")

    async def running():
        process.require_running()
        return "Uvicorn running" in process.log.read_text()

    await until(running, "the empty webhook")
    yield host, process


async def creates(plane, count):
    for name in fleet.names(count, "new"):
        document = fleet.realistic(name, pool="new")
        began = time.perf_counter()
        await plane.client.request("POST", paths.NODES, document, headers=as_kubelet(name))
        yield (time.perf_counter() - began) * 1000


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
            {"request": {"uid": n, "operation": "CREATE", "object": fleet.realistic(n, "new")}}
        )
        for n in fleet.names(500)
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

    for _ in range(10):
        answered, ends = 0, time.perf_counter() + LOAD_SECONDS
        await fleet.each(range(fleet.CONCURRENCY), load)
        yield answered / LOAD_SECONDS


async def one_round(count):
    async with (
        rig.bare() as other,
        empty_webhook(other) as (host, helper),
        rig.bare() as plane,
        rig.serving(plane, TEN_RULES) as replica,
    ):
        ours, empty = [plane.api_server, replica.process], [other.api_server, helper]
        times = await rig.in_turns((ours, creates(plane, count)), (empty, creates(other, count)))
        for each in (other, plane):
            await assert_reviewed(each, count)
        await rig.events_sent(plane, count)
        rates = await rig.in_turns(
            (ours, reviews_a_second(replica.host, b'"patch":')),
            (empty, reviews_a_second(host, b'"allowed":true')),
        )
    return tuple(map(median, times)), tuple(map(rig.p99, times)), tuple(map(mean, rates))


async def during_a_release(count):
    async with release.held_fleet(count, TEN_RULES) as (plane, _):
        released = asyncio.create_task(release.changed(plane, count, release.open_gates(plane)))
        samples = []
        async for sample in creates(plane, count):
            samples.append(sample)
            if released.done():
                break
        await released
        await assert_reviewed(plane, count + len(samples))
        return samples


async def validation(count):
    """Each rule has two dependencies and a DaemonSet, and all select the same nodes."""

    def rule(n):
        return rule_doc(
            f"r{n}", *{f"r{n // 2}", f"r{n // 3}"} - {f"r{n}"}, agents=[f"agent-{n % 20}"]
        )

    async with rig.bare() as plane, rig.serving(plane, map(rule, range(count))) as replica:
        await fleet.populate(plane, fleet.names(10))
        for n in range(20):
            await fleet.add_daemon_set(plane, f"agent-{n}", WILDCARD)
        await rig.settled(replica)
        samples = []
        for n in range(count, count + 50):
            began = time.perf_counter()
            await plane.client.save(paths.RULES, rule(n), params={"dryRun": "All"})
            samples.append((time.perf_counter() - began) * 1000)
        return median(samples)


async def rows(options):
    rounds = [await one_round(options.size(1000)) for _ in range(options.rounds)]
    medians, tails, rates = zip(*rounds, strict=True)
    yield rig.middle("Node CREATE with 10 rules, median", "ms", medians, "<= 1.35x")
    yield rig.middle("Node CREATE with 10 rules, p99", "ms", tails, "<= 1.6x")
    yield rig.middle("Reviews a second", "/s", rates, ">= 0.6x")
    busy = await during_a_release(count := options.size(5000))
    note = f"median {median(busy):.0f} ms, {len(busy)} samples"
    yield rig.Row(f"Node CREATE while releasing {count:,}, p99", "ms", rig.p99(busy), note=note)
    many, few = options.size(500), options.size(50)
    work = f"Validate among {many} rules, against {few}"
    yield rig.Row(work, "ms", await validation(many), await validation(few), "<= 10x")
