"""From one node's report to its release, against a client that only watches and patches."""

import asyncio
import time
from statistics import median

from tests.bench import fleet, rig
from tests.builders import gate, rule_doc, taint
from webhook.cluster import paths
from webhook.cluster.watch import Watch
from webhook.objects.node import Node
from webhook.sandbox.kubelets import Kubelets
from webhook.sandbox.processes import until

POOLS = ("quiet", "busy")
PROBED = rule_doc(
    "a", nodeSelector={"matchExpressions": [{"key": "pool", "operator": "In", "values": POOLS}]}
)


async def add_probes(plane, count):
    for pool in POOLS:
        await fleet.populate(plane, fleet.names(count, pool), pool=pool, taints=[taint("a")])


async def sample(plane, pool, status="True", pause=0.01):
    """Yields the milliseconds from each node's report of condition `a` until its taint follows."""
    followed = asyncio.Queue()
    watch = Watch(plane.client, paths.NODES, Node.decode, {"labelSelector": f"pool={pool}"})
    await watch.catch_up()
    watch.listeners.append(
        lambda _, node: (
            (gate("a") in node.taints) == (status == "True") or followed.put_nowait(node.name)
        )
    )
    try:
        for name in sorted(watch.items):
            # Paced, so that the samples spread over whatever else goes on.
            await asyncio.sleep(pause)
            began = time.perf_counter()
            await Kubelets(plane.client).report(name, {"a": status})
            while await asyncio.wait_for(followed.get(), 120) != name:
                pass
            yield (time.perf_counter() - began) * 1000
    finally:
        watch.stop()


async def rows(options):
    samples, others = options.size(500), options.size(5000)
    async with rig.bare() as plane, rig.bare() as plain:
        for each in (plane, plain):
            await fleet.populate(each, fleet.names(others), pool="others", others="True")
            await add_probes(each, samples)
        client = rig.helper(plain, "watch_and_patch")

        async def watching():
            client.require_running()
            return "watching" in client.log.read_text()

        await until(watching, "the bare client")
        rules = [PROBED, rule_doc("others", select={"pool": "others"})]
        async with rig.serving(plane, rules) as replica:

            async def compare(pool):
                return await rig.in_turns(
                    ([plane.api_server, replica.process], sample(plane, pool)),
                    ([plain.api_server, client], sample(plain, pool)),
                    seconds=1,
                )

            await rig.counted(plane, "a", active=2 * samples)
            await rig.events_sent(plane, 2 * samples)
            quiet = await compare("quiet")
            editing = asyncio.create_task(rig.keep_editing(plane, ["others"]))
            busy = await compare("busy")
            assert not editing.done()
            editing.cancel()
    for work, pair in (("", quiet), (f", while rechecking {others:,}", busy)):
        note = "medians {:.1f} and {:.1f} ms".format(*map(median, pair))
        yield rig.Row(f"Report to release, p99{work}", "ms", *map(rig.p99, pair), "<= 2x", note)
