"""Releasing a fleet, against a client that does nothing but send one patch to each node."""

import asyncio
from contextlib import asynccontextmanager, suppress
from statistics import median

from tests.bench import rig
from tests.builders import bootstrap_doc, taint
from tests.scrape import api_metrics, writes
from webhook.cluster import paths, snapshot
from webhook.cluster.client import STRATEGIC, connect
from webhook.objects.names import APP
from webhook.objects.taints import is_ours

MET = dict.fromkeys("abc", "True")
# The first gate waits for a rule that does not exist, until `open_gates` takes that name away.
CHAIN = [bootstrap_doc("a", "absent"), bootstrap_doc("b", "a"), bootstrap_doc("c", "b")]
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_METADATA = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


async def open_gates(plane):
    await plane.client.patch(paths.of(paths.RULES, "a"), {"spec": {"dependsOn": None}})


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
    patch = {"spec": {"taints": [NOT_READY]}}
    await rig.each(
        rig.names(count), lambda name: client.patch(paths.of(paths.NODES, name), patch, STRATEGIC)
    )


@asynccontextmanager
async def held_fleet(count):
    async with rig.bare() as plane, rig.serving(plane, CHAIN) as replica:
        await rig.populate(plane, rig.names(count), **MET)
        await rig.counted(plane, "c", waiting=count)
        yield plane, replica


async def one_round(count):
    """One floor has our account and webhooks. The other is an administrator with no webhooks."""
    async with rig.bare() as plain, held_fleet(count) as (same, stopped):
        stopped.process.kill()
        await rig.populate(plain, rig.names(count), taints=[taint(n) for n in MET], **MET)
        account = connect(str(same.folder / f"{APP}.kubeconfig"))
        async with held_fleet(count) as (plane, replica), account as client:
            ours = (replica.process, plane.api_server)
            processes = (*ours, same.api_server)
            before = [rig.cpu_seconds(each) for each in processes]
            seconds = await rig.in_turns(
                (ours, changed(plane, count, open_gates(plane))),
                ([same.api_server], changed(same, count, patch_each(client, count))),
                ([plain.api_server], changed(plain, count, patch_each(plain.client, count))),
            )
            cpu = [rig.cpu_seconds(p) - was for p, was in zip(processes, before, strict=True)]
            per_node = writes(await api_metrics(plane.client), "nodes") / count
            for each in (plane, same, plain):
                nodes = await snapshot.read_nodes(each.client)
                assert not any(is_ours(gate) for node in nodes.values() for gate in node.taints)
    return *seconds, per_node, *(each * 1000 / count for each in cpu)


async def rows(options):
    for count in (1000, 5000):
        rounds = [await one_round(count) for _ in range(options.rounds)]
        per_node, own_cpu, api_cpu, floor_cpu = map(median, list(zip(*rounds, strict=True))[3:])
        work = f"Release {count:,} nodes, 3 gates"
        cpu = f"ms of CPU a node: ours {own_cpu:.2f}, API server {api_cpu:.2f} vs {floor_cpu:.2f}"
        note = f"{per_node:g} writes a node; {cpu}"
        yield rig.middle(work, "s", [each[:2] for each in rounds], "<= 1.2x", note)
        without_us = [(each[0], each[2]) for each in rounds]
        yield rig.middle(f"{work}, against an administrator and no webhooks", "s", without_us)
