"""Releasing a fleet, against a client that does nothing but send one patch to each node."""

import asyncio
from contextlib import asynccontextmanager, suppress
from statistics import median

from tests.bench import fleet, rig
from tests.builders import bootstrap_doc
from tests.scrape import api_metrics, writes
from webhook.cluster import paths, snapshot
from webhook.cluster.client import STRATEGIC, connect
from webhook.objects.names import APP

MET = dict.fromkeys("abc", "True")
# The first gate waits for a rule that does not exist, until `open_gates` takes that name away.
CHAIN = [bootstrap_doc("a", "absent"), bootstrap_doc("b", "a"), bootstrap_doc("c", "b")]
_METADATA = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


async def open_gates(plane):
    await rig.edit(plane, "a", dependsOn=None)


async def changed(plane, count, trigger):
    """Return once `count` nodes have changed. Counting undecoded frames costs next to nothing."""
    listing = await plane.client.get(paths.NODES, params={"limit": "1"})
    start, seen = int(listing["metadata"]["resourceVersion"]), set()
    task = asyncio.create_task(trigger)
    # In a burst, the API server ends a watch that falls behind. Each frame took a version or more.
    while len(seen) < count:
        params = {"watch": "true", "resourceVersion": str(start + len(seen))}
        options = {"params": params, "headers": {"Accept": _METADATA}, "timeout": 300}
        async with plane.client.open("GET", paths.NODES, **options) as response:
            with suppress(asyncio.IncompleteReadError):
                while len(seen) < count:
                    size = int.from_bytes(await response.content.readexactly(4))
                    seen.add(hash(await response.content.readexactly(size)))
    await task


async def patch_each(client, count):
    patch = {"spec": {"taints": None}}
    await fleet.each(
        fleet.names(count), lambda name: client.patch(paths.of(paths.NODES, name), patch, STRATEGIC)
    )


@asynccontextmanager
async def held_fleet(count, other_rules=()):
    async with rig.bare() as plane, rig.serving(plane, [*CHAIN, *other_rules]) as replica:
        await fleet.populate(plane, fleet.names(count), **MET)
        await rig.counted(plane, "c", waiting=count)
        yield plane, replica


def as_our_account(plane):
    return connect(str(plane.folder / f"{APP}.kubeconfig"))


async def one_round(count):
    """The bare client has our account, and meets the same webhooks and the same backstop."""
    async with held_fleet(count) as (same, stopped):
        stopped.process.kill()
        async with held_fleet(count) as (plane, replica), as_our_account(same) as client:
            await rig.idle(plane.api_server, same.api_server)
            ours = (replica.process, plane.api_server)
            processes = (*ours, same.api_server)
            written = writes(await api_metrics(plane.client), "nodes")
            before = [rig.cpu_seconds(each) for each in processes]
            seconds = await rig.in_turns(
                (ours, rig.slices(changed(plane, count, open_gates(plane)))),
                ([same.api_server], rig.slices(changed(same, count, patch_each(client, count)))),
            )
            cpu = [rig.cpu_seconds(p) - was for p, was in zip(processes, before, strict=True)]
            for each in (plane, same):
                nodes = await snapshot.read_nodes(each.client)
                assert not any(node.taints for node in nodes.values())
            per_node = (writes(await api_metrics(plane.client), "nodes") - written) / count
    return *map(sum, seconds), per_node, *(each * 1000 / count for each in cpu)


async def rows(options):
    for count in map(options.size, (1000, 5000)):
        rounds = [await one_round(count) for _ in range(options.rounds)]
        per_node, own_cpu, api_cpu, floor_cpu = map(median, list(zip(*rounds, strict=True))[2:])
        work = f"Release {count:,} nodes, 3 gates"
        cpu = f"ms of CPU a node: ours {own_cpu:.2f}, API server {api_cpu:.2f} vs {floor_cpu:.2f}"
        note = f"{per_node:g} writes a node; {cpu}"
        yield rig.middle(work, "s", [each[:2] for each in rounds], "<= 1.2x", note)
