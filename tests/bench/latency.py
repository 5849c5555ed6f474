"""From one node's report to its release, against a client that only watches and patches."""

import asyncio
import itertools
import time
from statistics import median

from tests.bench import rig
from tests.builders import gate, rule_doc, taint
from webhook.cluster import paths
from webhook.cluster.watch import Watch
from webhook.objects.node import Node
from webhook.sandbox.kubelets import Kubelets
from webhook.sandbox.processes import until

SAMPLES = 1000
TURN = 50
OTHERS = 5000
POOLS = ("quiet", "busy")


async def sample(plane, pool):
    """Yields the milliseconds that each node of the pool takes."""
    released = asyncio.Queue()
    watch = Watch(plane.client, paths.NODES, Node.decode, {"labelSelector": f"pool={pool}"})
    await watch.catch_up()
    watch.listeners.append(
        lambda _, node: gate("a") in node.taints or released.put_nowait(node.name)
    )
    try:
        for name in rig.names(SAMPLES, pool):
            # Paced, so that the samples spread over many rechecks.
            await asyncio.sleep(0.01)
            began = time.perf_counter()
            await Kubelets(plane.client).report(name, {"a": "True"})
            while await released.get() != name:
                pass
            yield (time.perf_counter() - began) * 1000
    finally:
        watch.stop()


async def compare(pool, *sides):
    """The samples of each (plane, process). They take turns, as a machine's speed drifts."""
    samplers, samples = [sample(plane, pool) for plane, _ in sides], [[], []]
    for _, n in itertools.product(range(SAMPLES // TURN), (0, 1)):
        other, process = sides[1 - n]
        with rig.frozen(other.api_server, process):
            samples[n] += [await anext(samplers[n]) for _ in range(TURN)]
    for sampler in samplers:
        await sampler.aclose()
    return samples


async def keep_editing(plane):
    for seconds in itertools.count(1000):
        await plane.client.patch(
            paths.of(paths.RULES, "others"), {"spec": {"deadlineSeconds": seconds}}
        )
        await asyncio.sleep(0.5)


async def rows(options):
    async with rig.bare() as plane, rig.bare() as plain:
        for each in (plane, plain):
            await rig.populate(each, rig.names(OTHERS), pool="others", others="True")
            for pool in POOLS:
                await rig.populate(each, rig.names(SAMPLES, pool), pool=pool, taints=[taint("a")])
        client = rig.helper(plain, "watch_and_patch")

        async def watching():
            client.require_running()
            return "watching" in client.log.read_text()

        await until(watching, "the bare client")
        probes = {"matchExpressions": [{"key": "pool", "operator": "In", "values": POOLS}]}
        rules = [rule_doc("a", nodeSelector=probes), rule_doc("others", select={"pool": "others"})]
        async with rig.serving(plane, rules) as replica:
            await rig.counted(plane, "a", active=2 * SAMPLES)
            await rig.events_sent(plane, 2 * SAMPLES)
            sides = (plane, replica.process), (plain, client)
            quiet = await compare("quiet", *sides)
            editing = asyncio.create_task(keep_editing(plane))
            busy = await compare("busy", *sides)
            assert not editing.done()
            editing.cancel()
    for work, pair in (("", quiet), (f", while rechecking {OTHERS:,}", busy)):
        note = "medians {:.1f} and {:.1f} ms".format(*map(median, pair))
        yield rig.Row(f"Report to release, p99{work}", "ms", *map(rig.p99, pair), "<= 2x", note)
