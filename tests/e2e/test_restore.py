"""etcd is restored from a snapshot while we run."""

import asyncio
import signal

import pytest

from tests import etcd
from tests.builders import node_doc, rule_doc
from tests.e2e.harness import LEASE, cluster_on, eventually, short_gates, tracebacks
from tests.e2e.proxy import FaultProxy, failure
from webhook.cluster import paths
from webhook.cluster.client import connect
from webhook.cluster.reservations import Reservation, Reservations
from webhook.cluster.watch import Unstructured, Watch
from webhook.objects.names import NAMESPACE
from webhook.rules.rule import Rule

RELISTING = (503, "filling the caches again, as etcd may have been restored\n")


@pytest.fixture
async def cluster(plane):
    """On a control plane of its own, with no replica yet."""
    async with cluster_on(plane) as cluster:
        yield cluster
        print(cluster.logs())
        assert tracebacks(cluster.logs()) == []


async def renewed(cluster, times):
    seen = set()

    async def enough():
        seen.add((await cluster.client.get(LEASE))["spec"]["renewTime"])
        return len(seen) > times

    await eventually(enough)


async def born_with(cluster, pool):
    """The gates that a new node would get, from whichever replica answers."""
    node = node_doc("probe", labels={"pool": pool})
    return short_gates(await cluster.client.save(paths.NODES, node, params={"dryRun": "All"}))


async def test_new_nodes_open_again_and_no_replica_is_ready_until_it_has_listed(cluster):
    # An API server that has just started refuses us until it has read its roles.
    refusals = [failure(403)]

    async def withhold_nodes(request):
        if request.path == paths.NODES and refusals:
            return refusals.pop()
        lists = request.path == paths.NODES and request.query.get("limit", "1") != "1"
        return failure(500) if lists else None

    async with FaultProxy(cluster) as proxy:
        replica = cluster.product.launch(kubeconfig=proxy.kubeconfig)
        await cluster.product.scale_up(1)
        await cluster.given(rule_doc("kept"))
        await cluster.join("old")
        async with etcd.undone(cluster.plane):
            await cluster.given(rule_doc("lost"))
            await cluster.join("lost")
            await etcd.advance(cluster.plane, await etcd.revision(cluster.plane) + 500)
            await cluster.report("old", kept="True", lost="True")
            await cluster.held_by(node="old")
            proxy.intercept = withhold_nodes
        await eventually(lambda: replica.ask("/readyz"), RELISTING)
        await eventually(lambda: cluster.metric("leader"), 0)
        proxy.intercept = None
        await cluster.product.scale_up(1)

        assert short_gates(await cluster.join("new")) == {"kept"}
        await cluster.report("new", kept="True")
        await cluster.held_by(node="new")
        await cluster.counts("kept", selected=2, ready=1)
        assert await cluster.gates("old") == {"kept"}
        await cluster.given(rule_doc("later"))
        assert cluster.product.replicas == [replica]
        await cluster.stop()


async def test_both_replicas_list_again_though_the_revision_has_caught_up(cluster):
    """The rule also comes to have the same generation as before, with another spec."""
    await cluster.start()
    await cluster.given(rule_doc("a", select={"pool": "saved"}))
    await cluster.join("old", labels={"pool": "found"})
    replicas = cluster.product.replicas
    async with etcd.undone(cluster.plane):
        await cluster.given(rule_doc("a", select={"pool": "lost"}))
        await cluster.join("lost", labels={"pool": "lost"})
        await renewed(cluster, 3)
        for each in replicas:
            each.process.send(signal.SIGSTOP)
        reached = await etcd.revision(cluster.plane)
    validating = paths.of(paths.WEBHOOK_CONFIGURATIONS[1], "node-readiness-webhook")
    await cluster.client.request("DELETE", validating)
    await eventually(lambda: applied(cluster, rule_doc("a", select={"pool": "found"})))
    assert (await cluster.rule("a"))["metadata"]["generation"] == 2
    await etcd.advance(cluster.plane, reached + 100)
    for each in replicas:
        each.process.send(signal.SIGCONT)

    for each in replicas:
        await eventually(lambda each=each: "the Lease is older" in each.process.log.read_text())
    await cluster.counts("a", selected=1)
    await eventually(lambda: cluster.metric("cache_objects", collection=paths.NODES), 2)
    for _ in replicas:
        await eventually(lambda: born_with(cluster, "found"), {"a"})
        assert await born_with(cluster, "lost") == set()
        (await cluster.leader()).process.send(signal.SIGTERM)
        left = len(cluster.product.replicas) - 1
        await eventually(lambda: len(cluster.product.replicas), left)


async def applied(cluster, document):
    return (await cluster.apply(document)).code == 0


async def test_watches_notice_with_no_lease_and_no_lost_version_becomes_the_floor(api):
    def nodes_known():
        return {key: each.document["metadata"].get("labels") for key, each in nodes.items.items()}

    rule = Rule.parse(await api.admin.save(paths.RULES, rule_doc("a")))
    await api.admin.save(paths.NODES, {"metadata": {"name": "n", "labels": {"is": "saved"}}})
    async with connect(str(api.plane.folder / "node-readiness-webhook.kubeconfig")) as ours:
        rules = Watch(ours, paths.RULES, Rule.decode)
        nodes = Watch(ours, paths.NODES, Unstructured.decode)
        reservations = Reservations(ours, NAMESPACE, rules)
        await asyncio.gather(rules.catch_up(), nodes.catch_up())
        await reservations.write(await reservations.read(), [Reservation.of(rule, 2**40)])
        async with etcd.undone(api.plane):
            await etcd.advance(api.plane, rules.version + 200)
            for path in (paths.of(paths.RULES, "a"), paths.of(paths.NODES, "n")):
                await api.admin.patch(path, {"metadata": {"labels": {"is": "lost"}}})
            await eventually(nodes_known, {"n": {"is": "lost"}})
            await eventually(lambda: rules.items["a"].version != rule.version)
            # As in the moment before a replica notices.
            rules.stop()
        await eventually(nodes_known, {"n": {"is": "saved"}})
        nodes.stop()
        await api.plane.kubectl("get", "nrr")
        assert (await reservations.read()).floor == int(rule.version)
