"""One gate, as in NRC's own scale test: the clock runs from the first report until all are free."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from functools import partial

from tests.bench import fleet, rig
from tests.builders import gate, rule_doc, taint
from webhook.cluster import paths
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import Watch
from webhook.objects.node import Node
from webhook.sandbox.kubelets import Kubelets
from webhook.sandbox.processes import until

_PATIENCE_SECONDS = 600


@asynccontextmanager
async def nrc(plane, options, workers):
    await plane.kubectl("apply", "-f", options.nrc_crd)
    await plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    await plane.kubectl("create", "namespace", "nrr-system")
    flags = ["--health-probe-bind-address=0"]
    if workers > 1:
        flags += [f"--node-concurrent-reconciles={workers}", "--zap-log-level=error"]
    yield plane.spawn("nrc", [options.nrc, *flags], KUBECONFIG=str(plane.kubeconfig))


@asynccontextmanager
async def ours(plane):
    async with rig.serving(plane) as replica:
        yield replica.process


async def measure(count, controller, patience):
    """The seconds that it took, and how many nodes were still held when patience ran out."""
    async with rig.bare() as plane, controller(plane) as process:
        await fleet.populate(plane, fleet.names(count), taints=[taint("a")], a="False")
        held, freed = set(), asyncio.Event()

        def changed(_, node):
            (held.add if gate("a") in node.taints else held.discard)(node.name)
            (freed.clear if held else freed.set)()

        async def all_held():
            process.require_running()
            rule = await plane.client.get(paths.of(paths.RULES, "a"))
            return len(held) == count and "nodeEvaluations" in rule.get("status", {})

        watch = Watch(plane.client, paths.NODES, Node.decode)
        watch.listeners.append(changed)
        await watch.catch_up()
        try:
            await rig.idle(process, plane.api_server)
            await plane.client.save(paths.RULES, rule_doc("a"))
            await until(all_held, "the rule to take over every taint", _PATIENCE_SECONDS)
            # Whatever the controller still owes for that must not count against it.
            await rig.idle(process, plane.api_server, seconds=_PATIENCE_SECONDS)
            began = time.perf_counter()
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await fleet.each(fleet.names(count), lambda name: report(plane, name))
                    await freed.wait()
            return time.perf_counter() - began, len(held)
        finally:
            watch.stop()


async def report(plane, name):
    """A kubelet tries again when the API server is too busy."""

    async def reported():
        with suppress(ApiError):
            await Kubelets(plane.client).report(name, {"a": "True"})
            return True

    await until(reported, f"{name} to report", _PATIENCE_SECONDS)


async def rows(options):
    for count in map(options.size, options.nrc_nodes):
        seconds, left = await measure(count, ours, options.nrc_patience)
        assert not left
        work = f"Release {count:,} nodes, 1 gate"
        if not options.nrc:
            yield rig.Row(work, "s", seconds, note="pass --nrc and --nrc-crd to compare")
        for workers in options.nrc_workers if options.nrc else ():
            controller = partial(nrc, options=options, workers=workers)
            theirs, left = await measure(count, controller, options.nrc_patience)
            flags = "default flags" if workers == 1 else f"{workers} workers"
            goal = "<= 0.02x" if count == 1000 else ""
            note = f"{theirs / seconds:.1f} times as fast"
            note += f", at least: stopped with {left} nodes still held" if left else ""
            yield rig.Row(f"{work}, against NRC with {flags}", "s", seconds, theirs, goal, note)
