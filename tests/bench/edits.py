"""What an edit to one of 200 rules costs, and whether a run of edits keeps a sick node in use."""

import asyncio
from statistics import median

from tests.bench import fleet, latency, rig
from tests.builders import rule_doc

MET = {f"c{n}": "True" for n in range(20)}
NAMES = [f"r{n}" for n in range(199)]
SICK = 20


def rules():
    everywhere = {"kubernetes.io/os": "linux"}
    yield rule_doc("a", select=everywhere, maxDisrupted=SICK)
    for n, name in enumerate(NAMES):
        conditions = [{"type": f"c{n % len(MET)}", "requiredStatus": "True"}]
        after = [f"r{n // 2}"] if n else []
        yield rule_doc(name, *after, select=everywhere, conditions=conditions)


async def cost_of_an_edit(plane, replica, deadline):
    before = rig.cpu_seconds(replica.process)
    await rig.edit(plane, "r0", deadlineSeconds=deadline)
    await rig.counted(plane, "r0")
    await rig.idle(replica.process)
    return rig.cpu_seconds(replica.process) - before


async def rows(options):
    for count in map(options.size, (200, 2000)):
        async with rig.bare() as plane:
            await fleet.populate(plane, fleet.names(max(0, count - SICK)), a="True", **MET)
            await fleet.populate(plane, fleet.names(SICK, "sick"), pool="sick", a="True", **MET)
            async with rig.serving(plane, rules()) as replica:
                rounds = range(1, options.rounds + 1)
                enforced = [await cost_of_an_edit(plane, replica, 100 + n) for n in rounds]
                await fleet.each(NAMES[99:], lambda name: rig.edit(plane, name, dryRun=True))
                await rig.settled(replica)
                half = [await cost_of_an_edit(plane, replica, 200 + n) for n in rounds]
                work = f"One edit, {count:,} nodes, 100 of 200 rules in dry run, against none"
                yield rig.middle(work, "CPU s", zip(half, enforced, strict=True), "<= 1.5x")

                editing = asyncio.create_task(rig.keep_editing(plane, ["a", *NAMES[97:101]]))
                waits = [each async for each in latency.sample(plane, "sick", "False", pause=0.4)]
                assert not editing.done()
                editing.cancel()
        work = f"Sick node tainted during edits, {count:,} nodes, worst of {len(waits)}"
        yield rig.Row(work, "ms", max(waits), None, "<= 1000 ms", f"median {median(waits):.0f} ms")
