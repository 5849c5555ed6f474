"""What pulling ahead costs the API server, and other nodes, when many nodes join at once."""

from statistics import median

from tests.bench import fleet, latency, rig
from tests.bench.node_tests import other_releases
from tests.builders import rule_doc, taint
from tests.e2e.test_prefetch import role
from tests.scrape import api_metrics, total
from webhook.sandbox.kubelets import kubelets

IMAGES = ["example.com/one", "example.com/two", "example.com/three"]
RULES = [latency.PROBED, rule_doc("held", prefetchImages=IMAGES)]


async def requests(plane, *verbs):
    text = await api_metrics(plane.client)
    labels = {"resource": "pods", "subresource": ""}
    return sum(total(text, "apiserver_request_total", verb=verb, **labels) for verb in verbs)


async def join(count):
    async with (
        rig.bare() as plane,
        rig.installed_with(plane, RULES) as product,
        rig.bare() as plain,
        rig.installed_with(plain, RULES) as its_product,
        kubelets(plane.client) as simulated,
    ):
        gone = []
        simulated.start_time, simulated.outcome = lambda pod: 2, lambda pod: (128, "")
        simulated.pods.listeners.append(lambda old, new: new or gone.append(old.key))
        await plane.kubectl("apply", "-f-", stdin=await role(enabled=True))
        for each in (plane, plain):
            await fleet.populate(each, fleet.names(200, "busy"), pool="busy", taints=[taint("a")])
        await rig.start(plane, product, "--prefetch")
        await rig.start(plain, its_product)
        for each in (plain, plane):
            await fleet.populate(each, fleet.names(count))
        releases, writes = await other_releases(
            (plane, plain), lambda: len(gone) < count * len(IMAGES)
        )
        made, deleted = await requests(plane, "POST"), await requests(plane, "DELETE")
    work = f"Requests to make or delete a pod for each image, kubelets' too, {count:,} nodes"
    yield rig.Row(work, "", (made + deleted) / count / len(IMAGES))
    work = "Another node's release meanwhile, median"
    yield rig.Row(work, "ms", *map(median, releases), note=f"{len(releases[0])} samples")
    yield rig.Row("A kubelet's own write meanwhile, median", "ms", *map(median, writes))


async def rows(options):
    for count in map(options.size, (100, 1000)):
        async for row in join(count):
            yield row
