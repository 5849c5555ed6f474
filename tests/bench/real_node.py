"""On a real node, from one agent turning Ready to the next one's pod being bound.

`rows` has the rig in tests/nodes run this file's test, where nothing can get out. It needs root.
"""

import asyncio
import itertools
import json
import os
import sys
from statistics import median

from tests.bench import rig
from tests.builders import WILDCARD, bootstrap_doc, daemon_set_doc
from tests.nodes.cluster import eventually
from tests.nodes.images import BUSYBOX

pytest_plugins = ["tests.nodes.conftest"]
_RESULT = "result: "


async def hand_overs(cluster, pool, length):
    agents, select = [f"{pool}-{n}" for n in range(length)], {"pool": pool}
    for n, name in enumerate(agents):
        agent = daemon_set_doc(name, WILDCARD, image=BUSYBOX, nodeSelector=select, hostNetwork=True)
        agent["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "infinity"]
        rule = bootstrap_doc(name, *agents[n - 1 : n], select=select, agents=[name])
        await cluster.apply(agent, rule)

    async def counted():
        return (await cluster.passed())[agents[-1]]

    await eventually(counted, 0)
    cluster.add_node(pool, select)
    await eventually(lambda: bool(cluster.happened(pool, "lifted", agents[-1])))
    seen = {each[3:]: each.seen for each in cluster.timeline.moments if each.node == pool}
    assert all(("gated", name) in seen for name in agents[1:])
    return [(seen["bound", b] - seen["ready", a]) * 1000 for a, b in itertools.pairwise(agents)]


async def test_hand_overs(cluster):
    cluster.add_node("old")
    await cluster.install()
    for pool, length in (("short", 3), ("long", 30)):
        report(await hand_overs(cluster, pool, length))


def report(result):
    print(f"\n{_RESULT}{json.dumps(result)}")


async def on_real_nodes(file):
    """What the test in `file` reports."""
    if os.geteuid() != 0:
        print("Skipping a group that needs root.", file=sys.stderr)
        return []
    command = (sys.executable, "-m", "tests.nodes", "--capture=no", file)
    child = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output = (await child.communicate())[0].decode()
    assert child.returncode == 0, output
    lines = (each for each in output.splitlines() if each.startswith(_RESULT))
    return [json.loads(each.removeprefix(_RESULT)) for each in lines]


async def rows(options):
    for times in await on_real_nodes(__file__):
        work = f"Ready to the next agent's binding, real node, {len(times) + 1} agents, median"
        yield rig.Row(work, "ms", median(times), None, "<= 100 ms", f"worst {max(times):.0f}")
