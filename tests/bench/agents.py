"""Many DaemonSet pods: what a starting replica reads, and what a new toleration writes."""

import asyncio
import time
from contextlib import aclosing
from statistics import median

from tests.bench import fleet, latency, rig
from tests.builders import POOL, WILDCARD, gate, rule_doc, taint, toleration
from tests.e2e.agents import is_paused
from tests.scrape import api_metrics, total
from webhook.cluster import paths
from webhook.cluster.watch import Watch
from webhook.objects.pod import Pod
from webhook.sandbox.kubelets import kubelets
from webhook.sandbox.processes import until

ON_NEW_NODE = "spec.nodeName=new"


async def pods_listed(plane):
    """How many pods the API server has gone through for lists, in etcd and in its own cache."""
    text = await api_metrics(plane.client)
    return [
        total(text, f"apiserver_{source}_list_fetched_objects_total", resource="pods")
        for source in ("storage", "cache")
    ]


async def starting(agents, count):
    nodes, names = fleet.names(count), [f"agent-{n}" for n in range(agents)]
    async with rig.bare() as plane:
        await fleet.populate(plane, nodes)
        for name in names:
            await fleet.add_agent(plane, name, nodes, WILDCARD)
        rules = [rule_doc(name, agents=[name]) for name in names]
        async with rig.installed_with(plane, rules) as product:
            await rig.idle(plane.api_server)
            before, sizes = await pods_listed(plane), [rig.mib(plane.api_server, "VmRSS")]
            started = asyncio.create_task(rig.start(plane, product))
            while not started.done():
                await asyncio.sleep(0.05)
                sizes.append(rig.mib(plane.api_server, "VmRSS"))
            peak = rig.mib((await started).process)
            await rig.counted(plane, names[-1], ready=count)
            after = await pods_listed(plane)
    stored, cached = ((new - old) / agents / count for new, old in zip(after, before, strict=True))
    work = f"Start with {agents} DaemonSets of {count} pods"
    note = f"and {cached:.2f} from its cache; our peak {peak:.0f} MiB"
    yield rig.Row(f"{work}, reads of a pod from etcd", "", stored, goal="<= 2", note=note)
    yield rig.Row(f"{work}, the API server's size", "MiB", max(sizes), sizes[0], "<= 1.25x")


async def daemon_sets(plane):
    await asyncio.sleep(0.5)
    return (await plane.client.get(paths.within(paths.DAEMON_SETS, "agents")))["items"]


async def pod_traffic(plane):
    text = await api_metrics(plane.client)
    stored = {"resource": "pods", "subresource": "", "dry_run": ""}
    return [total(text, "apiserver_request_total", verb=v, **stored) for v in ("PATCH", "DELETE")]


async def tolerations(agents, count, probes):
    """The real DaemonSet controller runs, and would replace a pod that we got wrong."""
    names, key = [f"agent-{n}" for n in range(agents)], gate("new").partition(":")[0]

    async def all_ready():
        return all(each["status"]["numberReady"] == count for each in await daemon_sets(plane))

    async def all_changed():
        found = await daemon_sets(plane)
        return all(key in str(each["spec"]) and not is_paused(each) for each in found)

    async def pauses_ended():
        await until(all_changed, "the pauses to end", 600)
        return time.perf_counter() - began

    async def all_bound():
        return len(arrivals.items) == agents

    async def new_node_served():
        await fleet.populate(plane, ["new"], taints=[taint("new")])
        await until(all_bound, "the new node's agents", 600)
        return time.perf_counter() - began

    rules = [latency.PROBED, rule_doc("agents", agents=names)]
    async with rig.bare(["daemonset"]) as plane:
        await fleet.populate(plane, fleet.names(count), new="True")
        await latency.add_probes(plane, probes)
        async with kubelets(plane.client):
            for name in names:
                await fleet.add_daemon_set(plane, name, toleration("agents"), nodeSelector=POOL)
            await until(all_ready, "the agents to start", 600)
        async with rig.serving(plane, rules):
            quiet = [each async for each in latency.sample(plane, "quiet")]
            arrivals = Watch(plane.client, paths.PODS, Pod.decode, {"fieldSelector": ON_NEW_NODE})
            await arrivals.catch_up()
            before, began, busy = await pod_traffic(plane), time.perf_counter(), []
            await plane.client.save(paths.RULES, rule_doc("new"))
            done = asyncio.create_task(pauses_ended())
            joined = asyncio.create_task(new_node_served())
            # The leader begins once the rules have been unchanged for 2 s.
            await asyncio.sleep(2)
            async with aclosing(latency.sample(plane, "busy", pause=agents / 200)) as samples:
                async for each in samples:
                    busy.append(each)
                    if done.done():
                        break
            seconds, waited, after = await done, await joined, await pod_traffic(plane)
            arrivals.stop()
    written, replaced = (new - old for new, old in zip(after, before, strict=True))
    work = f"A new toleration for {agents * count:,} pods"
    note = f"{replaced:.0f} pods replaced"
    yield rig.Row(f"{work}, writes a pod", "", written / agents / count, None, "1", note)
    yield rig.Row(f"{work}, until every pause has ended", "s", seconds)
    yield rig.Row(f"{work}, until a new node has every agent", "s", waited, goal="<= 5")
    note = f"worst {max(busy):.0f} vs {max(quiet):.0f} ms, of {len(busy)} and {len(quiet)}"
    work += ", median release meanwhile, against before"
    yield rig.Row(work, "ms", median(busy), median(quiet), note=note)


async def rows(options):
    count = options.size(250)
    for agents in (5, 50):
        async for row in starting(agents, count):
            yield row
    for agents in (2, 20):
        async for row in tolerations(agents, count, options.size(200)):
            yield row
