"""On real nodes behind slow links, from a node turning Ready to its first workload having run.

As with `real_node`, the rig in tests/nodes runs this file's test. It needs root.
"""

import asyncio
import itertools
import time
from statistics import median
from typing import NamedTuple

from tests.bench import rig
from tests.bench.real_node import on_real_nodes, report
from tests.builders import WILDCARD, bootstrap_doc, daemon_set_doc, pod_doc
from tests.nodes.cluster import eventually
from tests.nodes.images import CHART
from tests.nodes.registry import slow_registry

pytest_plugins = ["tests.nodes.conftest"]
_RUNS_WITH_NO_RULES = 3


class Agent(NamedTuple):
    name: str
    pull: int
    start_up: int
    after: tuple = ()
    label_at: int = 0
    """It runs only once the node has a label, which comes this long after Ready."""


class Shape(NamedTuple):
    agents: tuple
    workload_pull: int
    flags: tuple = ()


_CHAIN = (Agent("a", 8, 20), Agent("b", 3, 2, ("a",)), Agent("c", 8, 10, ("b",)))
_DIAMOND = (Agent("b", 9, 14, ("a",)), Agent("c", 4, 6, ("a",)), Agent("d", 7, 8, ("b", "c")))
SHAPES = {
    "chain": Shape(_CHAIN, 30),
    "long-start": Shape((Agent("a", 4, 45), Agent("b", 10, 4, ("a",))), 25),
    "large-agents": Shape((Agent("a", 25, 6), Agent("b", 22, 6, ("a",))), 8),
    "diamond": Shape((Agent("a", 5, 12), *_DIAMOND), 24),
    "late-label": Shape((Agent("a", 4, 8), Agent("b", 12, 15, ("a",), label_at=20)), 28),
    "parallel": Shape(_CHAIN, 30, ("--serialize-image-pulls=false",)),
}


def floor(shape):
    """The best order of its pulls on one link, with each agent starting as soon as it can."""

    def seconds(order):
        pulled = dict(zip(order, itertools.accumulate(map(pulls.get, order)), strict=True))
        up = {}
        for each in shape.agents:
            begins = max(pulled[each.name], each.label_at, *map(up.get, each.after))
            up[each.name] = begins + each.start_up
        return max(pulled["work"], *up.values())

    pulls = {"work": shape.workload_pull} | {each.name: each.pull for each in shape.agents}
    return min(map(seconds, itertools.permutations(pulls)))


def needing(spec, after, then):
    """It crashes unless the agents that it needs are up."""
    script = "".join(f"test -e /host/{each}; " for each in after) + then
    mounts = [{"name": "up", "mountPath": "/host"}]
    spec["containers"][0] |= {"command": ["sh", "-ec", script], "volumeMounts": mounts}
    spec["volumes"] = [{"name": "up", "hostPath": {"path": "/run/up", "type": "DirectoryOrCreate"}}]


def documents(registry, node, shape, ordered):
    select, image = {"pool": node}, registry.add(f"{node}-work", shape.workload_pull)
    work = pod_doc(node, image=image, nodeSelector=select, restartPolicy="OnFailure")
    needing(work["spec"], [each.name for each in shape.agents], "")
    yield work
    for each in shape.agents:
        name, labels = f"{node}-{each.name}", select | ({"late": "true"} if each.label_at else {})
        agent = daemon_set_doc(
            name, WILDCARD, image=registry.add(name, each.pull), nodeSelector=labels
        )
        spec, up = agent["spec"]["template"]["spec"], f"/host/{each.name}"
        needing(spec, each.after, f"sleep {each.start_up}; touch {up}; exec sleep infinity")
        probe = {"exec": {"command": ["test", "-e", up]}, "periodSeconds": 1, "timeoutSeconds": 10}
        spec["containers"][0]["startupProbe"] = probe | {"failureThreshold": 600}
        yield agent
        if ordered:
            after = (f"{node}-{other}" for other in each.after)
            yield bootstrap_doc(name, *after, select=select, agents=[name], prefetchImages=[image])


async def first_workload(cluster, registry, node, shape, ordered, delay):
    """Returns the seconds, how often a container crashed, and the seconds of some steps."""

    def when(what, subject):
        moments = (each for each in cluster.timeline.moments if each[2:] == (node, what, subject))
        return next((each.seen for each in moments), None)

    # Machines that all boot at once would measure the processor.
    await asyncio.sleep(delay)
    await cluster.apply(*documents(registry, node, shape, ordered))
    cluster.add_node(node, {"pool": node}, flags=shape.flags)
    await eventually(lambda: node in cluster.timeline.nodes.items)
    registered = time.monotonic()
    await eventually(lambda: bool(when("reported", "Ready=True")))
    if late := max(each.label_at for each in shape.agents):
        await asyncio.sleep(late)
        await cluster.kubectl("label", "node", node, "late=true")
    await eventually(lambda: bool(when("succeeded", node)), seconds=600)
    pods = [*await cluster.agents(node), *await cluster.pods("default")]
    own = (each for each in pods if each["spec"].get("nodeName") == node)
    crashes = sum(c["restartCount"] for pod in own for c in pod["status"]["containerStatuses"])
    await cluster.lose_node(node)
    ready, bound, ran = when("reported", "Ready=True"), when("bound", node), when("succeeded", node)
    steps = {"registration to Ready": ready - registered}
    if ordered:
        last = f"{node}-{shape.agents[-1].name}"
        steps["the last agent to the open gate"] = when("lifted", last) - when("ready", last)
        steps["that to the workload's binding"] = bound - when("lifted", last)
    return ran - ready, crashes, steps


async def test_first_workloads(cluster):
    async def measured(nodes, ordered=True):
        runs = (
            first_workload(cluster, registry, node, shape, ordered, 4 * number)
            for number, (node, shape) in enumerate(nodes.items())
        )
        return await asyncio.gather(*runs)

    async with slow_registry() as registry:
        cluster.add_node("old")
        here = r"--set=nodeSelector.kubernetes\.io/hostname=old"
        await cluster.install(here, "--set=prefetch.enabled=true")
        ahead = await measured({f"ahead-{name}": shape for name, shape in SHAPES.items()})
        await cluster.helm("upgrade", CHART, here)
        await cluster.until_serving()
        gated, unruled = await asyncio.gather(
            measured({f"gated-{name}": shape for name, shape in SHAPES.items()}),
            measured({f"free-{n}": SHAPES["chain"] for n in range(_RUNS_WITH_NO_RULES)}, False),
        )
    report([ahead, gated, unruled])


async def rows(options):
    for ahead, gated, unruled in await on_real_nodes(__file__):
        for (name, shape), (ours, crashes, _), (plain, *_) in zip(
            SHAPES.items(), ahead, gated, strict=True
        ):
            work = f"Ready to the first workload, {name}, against"
            yield rig.Row(
                f"{work} the floor", "s", ours, floor(shape), "<= 1.15x", f"{crashes} crashes"
            )
            yield rig.Row(f"{work} gates alone", "s", ours, plain, "at most 2 s more")
        runs = ", ".join(
            f"{seconds:.0f} s with {crashes} crashes" for seconds, crashes, _ in unruled
        )
        work = "Ready to the first workload, chain, against no rules"
        yield rig.Row(work, "s", ahead[0][0], median(each for each, *_ in unruled), "0.5x", runs)
        for step in ahead[0][2]:
            free = [steps[step] for *_, steps in unruled if step == "registration to Ready"]
            ours = median(steps[step] for *_, steps in ahead)
            yield rig.Row(f"Median of {step}", "s", ours, median(free) if free else None)
