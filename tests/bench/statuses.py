"""What many rules cost in status writes, and in the size of /metrics."""

import time
from bisect import bisect_right
from contextlib import asynccontextmanager

from tests.bench import fleet, rig
from tests.builders import bootstrap_doc
from webhook.cluster import paths
from webhook.cluster.watch import Watch
from webhook.rules.rule import Rule
from webhook.sandbox.kubelets import Kubelets
from webhook.sandbox.processes import until


@asynccontextmanager
async def status_writes(plane, replica):
    """When each was seen, from now until the leader has done all that it owes."""
    times, watch = [], Watch(plane.client, paths.RULES, Rule.decode)
    await watch.catch_up()
    watch.listeners.append(
        lambda old, new: old and old.status != new.status and times.append(time.monotonic())
    )
    yield times
    await rig.settled(replica)
    watch.stop()


def row(work, times):
    busiest = max(bisect_right(times, each + 1) - n for n, each in enumerate(times))
    note = f"at most {busiest} in a second, over {times[-1] - times[0]:.0f} s"
    return rig.Row(f"Status writes when {work}", "", len(times), goal="linear", note=note)


async def chain(count):
    names = [f"r{n}" for n in range(count)]
    rules = [bootstrap_doc(name, *names[n - 1 : n]) for n, name in enumerate(names)]
    async with rig.bare() as plane, rig.serving(plane, rules) as replica:
        async with status_writes(plane, replica) as times:
            await fleet.populate(plane, ["joining"])
            await rig.counted(plane, "r0", active=1)
            for name in names:
                await Kubelets(plane.client).report("joining", {name: "True"})
            await rig.counted(plane, names[-1], ready=1)
        yield row(f"a node joins a chain of {count} rules", times)
        async with status_writes(plane, replica) as times:
            await plane.client.save(paths.RULES, bootstrap_doc("extra"))
        yield row(f"a rule is added to {count}", times)


async def scrape(pools):
    """Each pool has ten rules, and a node that has been through them all."""
    kinds = [f"c{n}" for n in range(10)]
    rules = [
        bootstrap_doc(
            f"{pool}-{kind}",
            select={"pool": pool},
            conditions=[{"type": kind, "requiredStatus": "True"}],
        )
        for pool in pools
        for kind in kinds
    ]

    async def join(pool):
        await fleet.populate(plane, [pool], pool=pool, **dict.fromkeys(kinds, "False"))
        await Kubelets(plane.client).report(pool, dict.fromkeys(kinds, "True"))

    async def scraped():
        before = rig.cpu_seconds(replica.process)
        status, text = await replica.ask("/metrics")
        return status == 200 and (text, rig.cpu_seconds(replica.process) - before)

    async with rig.bare() as plane, rig.serving(plane, rules) as replica:
        await fleet.each(pools, join)
        await rig.settled(replica)
        text, cpu = await until(scraped, "the metrics")
        peak = rig.mib(replica.process)
    note = f"{len(text.splitlines()):,} lines; {cpu:.2f} CPU s; peak memory {peak:.0f} MiB"
    return rig.Row(f"/metrics with {len(rules):,} rules", "MB", len(text) / 1e6, note=note)


async def rows(options):
    for count in map(options.size, (25, 250)):
        async for each in chain(count):
            yield each
    for count in map(options.size, (10, 100)):
        yield await scrape(fleet.names(count, "pool"))
