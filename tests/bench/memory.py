"""What a large fleet costs: peak memory, and the work that heartbeats cause."""

import asyncio
import random
import time

from tests.bench import fleet, rig
from tests.builders import WILDCARD, bootstrap_doc, rule_doc, slice_doc
from tests.scrape import api_metrics, webhook_calls, writes
from webhook.cluster import paths
from webhook.cluster.client import MERGE, STRATEGIC
from webhook.cluster.snapshot import read_nodes
from webhook.objects.wire import timestamp
from webhook.sandbox.kubelets import as_kubelet, condition
from webhook.sandbox.processes import until
from webhook.signals.csi_drivers import CSI_NODES
from webhook.signals.devices import RESOURCE_SLICES

DRIVER = "disk.example.com"
MET = {f"r{n}": "True" for n in range(6)}
EVERY_SIGNAL = [
    # A large fleet takes so long to build that its first nodes would be overdue.
    bootstrap_doc("r0", "absent", deadlineSeconds=7200),
    *(bootstrap_doc(f"r{n}", f"r{n - 1}") for n in range(1, 6)),
    bootstrap_doc("r6", "r5", agents=["agent"]),
    bootstrap_doc("r7", "r6", conditions=None, allocatable={"cpu": 1}),
    bootstrap_doc("r8", "r7", conditions=None, csiDrivers=[DRIVER]),
    bootstrap_doc("r9", "r8", conditions=None, absentTaints=["example.com/starting"]),
]


async def report(plane, name, conditions, kind):
    path, headers = paths.of(paths.NODES, name), {**as_kubelet(name), "Content-Type": kind}
    patch = {"status": {"conditions": conditions}}
    await plane.client.request("PATCH", f"{path}/status", patch, headers=headers)


async def activity(plane):
    text = await api_metrics(plane.client)
    rules = sum(writes(text, "nodereadinessrules", part) for part in ("", "status"))
    return writes(text, "nodes") + rules + webhook_calls(text)


async def register_driver(plane, node):
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    document = {
        "metadata": {"name": node.name, "ownerReferences": [owner]},
        "spec": {"drivers": [{"name": DRIVER, "nodeID": node.name}]},
    }
    await plane.client.save(CSI_NODES.path, document)


async def every_signal(count):
    nodes = fleet.names(count)
    async with rig.bare() as plane, rig.installed_with(plane, EVERY_SIGNAL) as product:
        await rig.start(plane, product)
        await fleet.populate(plane, nodes, **MET)
        await fleet.add_agent(plane, "agent", nodes, WILDCARD)
        stored = await read_nodes(plane.client)
        await fleet.each(stored.values(), lambda node: register_driver(plane, node))
        replica = await rig.start(plane, product)
        await rig.counted(plane, "r9", waiting=count)
        await rig.edit(plane, "r0", dependsOn=None)
        await rig.counted(plane, "r9", ready=count)
        await rig.settled(replica)
        assert not any(node.taints for node in (await read_nodes(plane.client)).values())
        work = f"Peak memory, {count:,} nodes and 10 rules with every signal"
        goal = {5000: "<= 128 MiB", 15_000: "<= 224 MiB"}.get(count, "")
        yield rig.Row(work, "MiB", rig.mib(replica.process), goal=goal)

        beat = [{"type": "Ready", "lastHeartbeatTime": timestamp(time.time())}]
        before, beating = await activity(plane), nodes[:5000]
        await fleet.each(beating, lambda name: report(plane, name, beat, STRATEGIC))
        await rig.settled(replica)
        work = f"Writes and webhook calls for {len(beating):,} heartbeats"
        yield rig.Row(work, "", await activity(plane) - before, goal="0")


async def many_rules(count):
    """With no budget to stop it, each node gets a hold for every condition that is False."""
    kinds, chance = [f"r{n}" for n in range(200)], random.Random(count)

    async def report_all(name):
        statuses = {kind: str(chance.random() >= 0.1) for kind in kinds} | {"Ready": "True"}
        await report(plane, name, [condition(*each) for each in statuses.items()], MERGE)

    async with rig.bare() as plane:
        await fleet.populate(plane, fleet.names(count))
        await fleet.each(fleet.names(count), report_all)
        rules = [rule_doc(kind, maxDisrupted="100%") for kind in kinds]
        async with rig.serving(plane, rules) as replica:
            await rig.counted(plane, "r199", selected=count, deferred=0)
            peak = rig.mib(replica.process)
            held = sum(len(node.taints) for node in (await read_nodes(plane.client)).values())
    work = f"Peak memory, {count:,} nodes and 200 rules, 10% False"
    return rig.Row(work, "MiB", peak, goal="<= 256 MiB", note=f"{held:,} taints")


async def short_lived_rules(count):
    """Each lasts for a second, in which every node earns its mark."""

    async def churn(batch):
        for first in range(0, count, 100):
            for n in range(min(100, count - first)):
                rule = bootstrap_doc(f"r{batch}-{first + n}", conditions=ready)
                await plane.client.save(paths.RULES, rule)
            await asyncio.sleep(1)
            await plane.kubectl("delete", "nrr", "--all", "--wait=false")
            await until(no_rule_is_left, "the rules to go", 120)
        await rig.settled(replica)
        return rig.mib(replica.process, "VmRSS")

    async def no_rule_is_left():
        return not (await plane.client.get(paths.RULES))["items"]

    ready = [{"type": "Ready", "requiredStatus": "True"}]
    async with rig.bare() as plane, rig.serving(plane) as replica:
        await fleet.populate(plane, fleet.names(20))
        sizes = [await churn(batch) for batch in range(2)]
    work = f"Memory after {2 * count:,} rules have come and gone, and after {count:,}"
    return rig.Row(work, "MiB", sizes[1], sizes[0], "<= 1.05x")


async def dra_devices(count):
    """The same fleet and rule, first without `devices` and then with."""
    nodes, peaks = fleet.names(count), []
    rule = rule_doc("gpu", conditions=None, allocatable={"cpu": 1})
    async with rig.bare() as plane, rig.installed_with(plane, [rule]) as product:
        await rig.start(plane, product)
        await fleet.populate(plane, nodes)
        await fleet.each(
            nodes, lambda name: plane.client.save(RESOURCE_SLICES.path, slice_doc(name))
        )
        for devices in (None, [{"driver": "gpu.example.com", "count": 8}]):
            await rig.edit(plane, "gpu", devices=devices)
            replica = await rig.start(plane, product)
            await rig.counted(plane, "gpu", ready=count)
            peaks.append(rig.mib(replica.process))
        work = f"Memory that 8 DRA devices on each of {count:,} nodes add"
        yield rig.Row(work, "MiB", peaks[1] - peaks[0], goal="<= 20 MiB")

        before, touch = await activity(plane), {"metadata": {"labels": {"touched": "true"}}}
        keys = (paths.of(RESOURCE_SLICES.path, slice_doc(n)["metadata"]["name"]) for n in nodes)
        await fleet.each(keys, lambda path: plane.client.patch(path, touch))
        await rig.settled(replica)
        work = f"Writes and webhook calls for {count:,} slices that come again unchanged"
        yield rig.Row(work, "", await activity(plane) - before, goal="0")


async def rows(options):
    yield await short_lived_rules(options.size(500))
    async for row in dra_devices(options.size(5000)):
        yield row
    for count in map(options.size, (5000, 15_000)):
        async for row in every_signal(count):
            yield row
    for count in map(options.size, (500, 5000)):
        yield await many_rules(count)
