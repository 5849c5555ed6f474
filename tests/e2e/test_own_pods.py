"""Where our own pods go, which addresses they serve, and how one follows another as leader."""

import json
import socket

import pytest

from tests.builders import pod_doc
from tests.e2e.harness import LEASE, eventually
from webhook.cluster import paths
from webhook.cluster.lease import DURATION_SECONDS
from webhook.objects.names import NAMESPACE
from webhook.sandbox.processes import free_ports

PODS = paths.within(paths.PODS, NAMESPACE)


async def avoided(cluster, **changes):
    """The nodes that a pod made from the shipped Deployment is kept off, in each of its terms."""
    template = (await cluster.client.get(paths.own(paths.DEPLOYMENTS, NAMESPACE)))["spec"][
        "template"
    ]
    pod = {"metadata": {"name": "replica"}, "spec": template["spec"] | changes}
    spec = (await cluster.client.save(PODS, pod, params={"dryRun": "All"}))["spec"]
    assert {"operator": "Exists"} in spec["tolerations"]
    required = spec["affinity"].get("nodeAffinity", {})
    terms = required.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    return [
        sorted(each["values"][0] for each in term.get("matchFields", ()))
        for term in terms.get("nodeSelectorTerms", ())
    ]


async def test_a_new_replica_keeps_off_drained_and_dead_nodes_while_another_is_open(cluster):
    """cilium 28549."""
    for name in ("drained", "dead", "open"):
        await cluster.join(name, labels={"zone": name})
    await cluster.join("windows", labels={"kubernetes.io/os": "windows"})
    assert await avoided(cluster) == []
    await cluster.kubectl("cordon", "drained")
    await cluster.report("dead", Ready="Unknown")
    await eventually(lambda: avoided(cluster), [["dead", "drained"]])

    terms = [
        {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
        for zone in ("drained", "open")
    ]
    own = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    assert await avoided(cluster, affinity={"nodeAffinity": own}) == [["drained"]] * 2
    # The other replica may have the one open node's ports.
    assert await avoided(cluster, hostNetwork=True) == []
    await cluster.kubectl("cordon", "open")
    await eventually(lambda: avoided(cluster), [])


async def test_replicas_go_to_separate_nodes_that_are_not_karpenters(cluster):
    async def placed():
        return {each["spec"].get("nodeName") for each in (await cluster.client.get(PODS))["items"]}

    for name in ("karpenter-0", "karpenter-1", "karpenter-2", "karpenter-3", "own-0", "own-1"):
        pool = {"karpenter.sh/nodepool": "default"} if name.startswith("karpenter") else {}
        await cluster.join(name, labels={"kubernetes.io/hostname": name, **pool})
    # This makes our webhook write the node affinity too, which must keep the preference.
    await cluster.kubectl("cordon", "karpenter-0")
    await eventually(lambda: avoided(cluster), [["karpenter-0"]])
    deployment = await cluster.client.get(paths.own(paths.DEPLOYMENTS, NAMESPACE))
    template = deployment["spec"]["template"]
    quotas = paths.within("/api/v1/resourcequotas", NAMESPACE)
    # The sandbox runs no controller that would count a quota's use.
    counted = {"status": {"hard": {"pods": "1G"}, "used": {"pods": "0"}}}
    await cluster.client.patch(f"{quotas}/{deployment['metadata']['name']}/status", counted)
    for name in ("first", "second"):
        labels = template["metadata"]["labels"] | {"pod-template-hash": "1"}
        pod = {"metadata": {"name": name, "labels": labels}, "spec": template["spec"]}
        await cluster.client.save(PODS, pod)
    try:
        await eventually(placed, {"own-0", "own-1"})
    finally:
        await cluster.client.request("DELETE", PODS, {"gracePeriodSeconds": 0})


async def test_both_address_families_are_served(cluster):
    port, health = map(str, free_ports(2))
    arguments = ("--port", port, "--health-port", health)
    replica = cluster.product.launch(*arguments, host="::1,127.0.0.1")

    def listening():
        try:
            for address in [
                (host, int(each)) for host in ("::1", "127.0.0.1") for each in (port, health)
            ]:
                socket.create_connection(address).close()
        except OSError:
            return False
        return True

    try:
        await eventually(listening)
    finally:
        replica.process.kill()


async def holder(cluster):
    return (await cluster.client.get(LEASE))["spec"]["holderIdentity"].rpartition("_")[0]


@pytest.mark.parametrize(
    "successor", ["second", "first"], ids=["pod deleted", "container restarted"]
)
async def test_a_lease_whose_holder_has_ended_is_taken_without_waiting(cluster, successor):
    await cluster.stop()
    await cluster.client.save(PODS, pod_doc("first", namespace=NAMESPACE))
    first = cluster.product.launch("--pod-name", "first")
    assert await cluster.leader() is first
    identity = (await cluster.client.get(LEASE))["spec"]["holderIdentity"]
    first.process.kill()
    if successor == "second":
        await cluster.kubectl("delete", "pod", "first", "-n", NAMESPACE)
    second = cluster.product.launch("--pod-name", successor)

    async def taken_though_renewed():
        """While it is renewed the Lease cannot lapse, so only the shortcut can win it."""
        lease = await cluster.client.get(LEASE)
        if lease["spec"]["holderIdentity"] != identity:
            return True
        lease["spec"]["leaseTransitions"] += 1
        await cluster.plane.run("kubectl", "replace", "-f", "-", stdin=json.dumps(lease))
        return False

    await eventually(taken_though_renewed, seconds=DURATION_SECONDS * 3)
    assert (await cluster.leader(), await holder(cluster)) == (second, f"pod/{successor}")
    await cluster.client.request("DELETE", PODS)
    await cluster.stop()


async def test_a_leader_whose_pod_exists_keeps_the_lease_and_yields_once_it_is_gone(cluster):
    await cluster.stop()
    for name in ("first", "second"):
        await cluster.client.save(PODS, pod_doc(name, namespace=NAMESPACE))
    first = cluster.product.launch("--pod-name", "first")
    await cluster.leader()
    second = cluster.product.launch("--pod-name", "second")
    await second.until_ready()
    renewals = set()

    async def renewed_twice():
        renewals.add((await cluster.client.get(LEASE))["spec"]["renewTime"])
        return len(renewals) > 2

    await eventually(renewed_twice)
    assert (await cluster.leader(), await holder(cluster)) == (first, "pod/first")
    await cluster.kubectl("delete", "pod", "first", "-n", NAMESPACE)
    await eventually(lambda: holder(cluster), "pod/second")
    await eventually(cluster.leader, second)
    await cluster.client.request("DELETE", PODS)
    await cluster.stop()
