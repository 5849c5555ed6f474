"""Nodes that join at once, each with a test, and what a day's finished Jobs cost."""

import json
import time
from collections import Counter
from contextlib import aclosing, asynccontextmanager
from statistics import median

from tests.bench import fleet, latency, rig
from tests.builders import as_yaml, burn_in_doc, gate, taint, template_doc
from tests.e2e.harness import ALLOW_TESTS, LEASE
from tests.scrape import total
from webhook.cluster import paths
from webhook.cluster.jobs import OURS
from webhook.cluster.watch import Watch
from webhook.objects.jobs import digest
from webhook.objects.names import TEST_ORIGIN
from webhook.objects.node import Node
from webhook.sandbox.kubelets import Kubelets, kubelets
from webhook.sandbox.processes import until

JOBS, PODS = (paths.within(each, "tests") for each in (paths.JOBS, paths.PODS))
TEST_SECONDS = 2


@asynccontextmanager
async def prepared(controllers=()):
    rules = [latency.PROBED, burn_in_doc("burn-in")]
    async with rig.bare(controllers) as plane, rig.installed_with(plane, rules) as product:
        await plane.kubectl("create", "namespace", "tests")
        await plane.kubectl(*ALLOW_TESTS.split())
        await plane.kubectl("create", "-f-", stdin=as_yaml(template_doc()))
        yield plane, product


async def bare_write(plane, number):
    """A kubelet's report, in which we have no part. It shows how busy the API server is."""
    began = time.perf_counter()
    await Kubelets(plane.client).report("busy-00000", {"Other": str(number % 2 == 0)})
    return (time.perf_counter() - began) * 1000


async def other_releases(planes, go_on):
    """One release on each control plane in turn, so that both meet the same machine."""
    ours, theirs = (latency.sample(each, "busy", pause=0.05) for each in planes)
    rounds = []
    async with aclosing(ours), aclosing(theirs):
        async for sample in ours:
            baseline = await anext(theirs)
            writes = [await bare_write(each, len(rounds)) for each in planes]
            rounds.append((sample, baseline, *writes))
            if not go_on():
                break
    columns = list(zip(*rounds, strict=True))
    return columns[:2], columns[2:]


async def join(plane, plain, count):
    ended, opened = {}, {}

    def passes(pod):
        ended[pod["spec"]["nodeName"]] = time.perf_counter()
        return 0, ""

    def node_changed(old, new):
        if old and gate("burn-in") in old.taints.keys() - new.taints.keys():
            opened[new.name] = time.perf_counter()

    async def all_open():
        return len(opened) == count

    nodes = Watch(plane.client, paths.NODES, Node.decode, {"labelSelector": "pool=gpu"})
    nodes.listeners.append(node_changed)
    await nodes.catch_up()
    async with kubelets(plane.client) as simulated:
        simulated.start_time, simulated.outcome = lambda pod: TEST_SECONDS, passes
        began = time.perf_counter()
        await fleet.populate(plane, fleet.names(count))
        releases, writes = await other_releases((plane, plain), lambda: len(opened) < count)
        await until(all_open, "every test to pass", 600)
    nodes.stop()

    delays = [(opened[name] - ended[name]) * 1000 for name in opened]
    note = f"p99 {rig.p99(delays):.0f} ms; all open after {max(opened.values()) - began:.1f} s"
    work = f"From a test's end to the open gate, median of {count:,} nodes"
    yield rig.Row(work, "ms", median(delays), goal="<= 1000 ms", note=note)
    jobs = [json.loads(bytes(raw)) async for raw in plane.client.items(JOBS)]
    assert len(jobs) == count
    by_second = Counter(each["metadata"]["creationTimestamp"] for each in jobs)
    yield rig.Row("Most Jobs made in one second", "", max(by_second.values()), goal="<= 20")
    note = "p99 {:.0f} and {:.0f} ms; {} samples".format(*map(rig.p99, releases), len(releases[0]))
    work = "Another node's release meanwhile, median"
    yield rig.Row(work, "ms", *map(median, releases), "<= 1.5x", note)
    yield rig.Row("A kubelet's own write meanwhile, median", "ms", *map(median, writes))


async def add_finished(plane, job, pod, nodes):
    """Copies of a real Job and its pod, each for a node that has since gone."""

    async def add(collection, model, spec, **metadata):
        metadata["labels"] = model["metadata"]["labels"]
        stored = await plane.client.save(collection, {"metadata": metadata, "spec": spec})
        await plane.client.patch(
            f"{collection}/{metadata['name']}/status", {"status": model["status"]}
        )
        return stored["metadata"]["uid"]

    async def add_both(node):
        name = f"{node[:40]}-{digest(node)}".replace(".", "-")
        origin = json.loads(job["metadata"]["annotations"][TEST_ORIGIN]) | {"node": node}
        spec = job["spec"] | {"manualSelector": True}
        uid = await add(JOBS, job, spec, name=name, annotations={TEST_ORIGIN: json.dumps(origin)})
        owners = [pod["metadata"]["ownerReferences"][0] | {"name": name, "uid": uid}]
        spec = pod["spec"] | {"nodeName": node}
        await add(PODS, pod, spec, name=f"{name}-abcde", ownerReferences=owners)

    await fleet.each(nodes, add_both)


async def memory(job, pod, count):
    """No replica leads as the Jobs arrive, or it would delete them before they had finished."""
    async with prepared() as (plane, product):

        async def size(jobs):
            replica = await rig.start(plane, product)
            text = (await replica.ask("/metrics"))[1]
            for each in (JOBS, PODS):
                collection = f"{each}?labelSelector={OURS['labelSelector']}"
                assert total(text, "node_readiness_cache_objects", collection=collection) == jobs
            peak = rig.mib(replica.process)
            replica.process.kill()
            await plane.client.request("DELETE", LEASE)
            return peak

        # Both replicas then read whole pages, which cost the same however many there are.
        nodes = fleet.names(500 + count, "ip-10-0-0-0.region-1.compute.internal")
        await add_finished(plane, job, pod, nodes[:500])
        before = await size(500)
        await add_finished(plane, job, pod, nodes[500:])
        after = await size(len(nodes))
    work = f"Peak memory for each of {count:,} finished Jobs, with its pod"
    note = f"from {before:.1f} to {after:.1f} MiB"
    return rig.Row(work, "KiB", (after - before) * 1024 / count, goal="<= 1 KiB", note=note)


async def rows(options):
    for count in map(options.size, (100, 1000)):
        async with prepared(["job"]) as (plane, product), prepared() as (plain, its_product):
            for each in ((plane, product), (plain, its_product)):
                await fleet.populate(
                    each[0], fleet.names(200, "busy"), pool="busy", taints=[taint("a")]
                )
                await rig.start(*each)
            async for row in join(plane, plain, count):
                yield row
            pod = (await plane.client.get(PODS, params={"limit": "1"}))["items"][0]
            name = pod["metadata"]["ownerReferences"][0]["name"]
            await plane.kubectl("wait", "-n=tests", "--for=condition=Complete", "job", name)
            job = await plane.client.get(f"{JOBS}/{name}")
    yield await memory(job, pod, options.size(10_000))
