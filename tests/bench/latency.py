"""From one node's report to its release, against a client that only watches and patches."""

import asyncio
import itertools
import time
from statistics import median

from tests.bench import rig
from tests.builders import gate, rule_doc, taint
from webhook.cluster import paths
from webhook.cluster.watch import Watch
from webhook.rules.node import Node
from webhook.sandbox.kubelets import Kubelets
from webhook.sandbox.processes import until

SAMPLES = 1000
OTHERS = 5000


async def sample(plane, prefix):
    released = asyncio.Queue()
    watch = Watch(plane.client, paths.NODES, Node.decode, {"labelSelector": f"pool={prefix}"})
    await watch.catch_up()
    watch.listeners.append(
        lambda _, node: gate("a") in node.taints or released.put_nowait(node.name)
    )
    samples = []
    for name in rig.names(SAMPLES, prefix):
        began = time.perf_counter()
        await Kubelets(plane.client).report(name, {"a": "True"})
        while await released.get() != name:
            pass
        samples.append((time.perf_counter() - began) * 1000)
        # Paced, so that the samples spread over many rechecks.
        await asyncio.sleep(0.01)
    watch.stop()
    return samples


async def keep_editing(plane):
    for seconds in itertools.count(1000):
        await plane.client.patch(
            paths.of(paths.RULES, "others"), {"spec": {"deadlineSeconds": seconds}}
        )
        await asyncio.sleep(0.5)


async def rows(options):
    async with rig.bare() as plane:
        await rig.populate(plane, rig.names(OTHERS), pool="others", others="True")
        for pool in ("bare", "quiet", "busy"):
            await rig.populate(plane, rig.names(SAMPLES, pool), pool=pool, taints=[taint("a")])
        client = rig.helper(plane, "watch_and_patch")

        async def watching():
            client.require_running()
            return "watching" in client.log.read_text()

        await until(watching, "the bare client")
        baseline = await sample(plane, "bare")
        client.kill()
        probes = {
            "matchExpressions": [{"key": "pool", "operator": "In", "values": ["quiet", "busy"]}]
        }
        rules = [rule_doc("a", nodeSelector=probes), rule_doc("others", select={"pool": "others"})]
        async with rig.serving(plane, rules):
            await rig.counted(plane, "a", active=2 * SAMPLES)
            await rig.events_sent(plane, 2 * SAMPLES)
            quiet = await sample(plane, "quiet")
            editing = asyncio.create_task(keep_editing(plane))
            busy = await sample(plane, "busy")
            assert not editing.done()
            editing.cancel()
    for work, samples in (("", quiet), (f", while rechecking {OTHERS:,}", busy)):
        note = f"medians {median(samples):.1f} and {median(baseline):.1f} ms"
        yield rig.Row(
            f"Report to release, p99{work}",
            "ms",
            rig.p99(samples),
            rig.p99(baseline),
            "<= 2x",
            note,
        )
