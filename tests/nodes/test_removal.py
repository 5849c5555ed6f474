"""Taking the product away frees every node, ready or not."""

from tests.builders import gate
from tests.e2e.backstop import until_armed
from tests.nodes import backstop
from tests.nodes.cluster import eventually
from tests.nodes.images import CHART
from webhook.cluster import paths
from webhook.objects.names import APP, NAMESPACE, RECORD


async def add_held_node(cluster, name):
    cluster.add_node(name, storage=False)
    await cluster.until_ready(name)
    await eventually(lambda: cluster.taints(name), {gate("storage")})


async def test_cleanup_frees_a_held_node_and_a_plain_upgrade_brings_us_back(cluster):
    cluster.add_node("old")
    await cluster.install()
    await cluster.submit_workload("held")
    await add_held_node(cluster, "held")

    await cluster.readiness("cleanup", "--yes")

    # This also shows that the workload does notice when it is let in early.
    assert not await cluster.workload_found_storage("held")
    await eventually(cluster.replica_nodes, [])
    cluster.machines["held"].mend_storage()

    await cluster.helm("upgrade", CHART)

    await cluster.until_serving()
    await until_armed(cluster.client)
    await cluster.submit_workload("new")
    cluster.add_node("new")
    assert await cluster.workload_found_storage("new")
    assert list(cluster.timeline.faults("new", {"work-new": ["cni", "storage"]})) == []
    await cluster.until_open("old", "held", "new")


async def test_helm_uninstall_frees_the_nodes_behind_a_gate_and_behind_the_backstop(cluster):
    cluster.add_node("old")
    await cluster.install()
    await add_held_node(cluster, "held")
    await until_armed(cluster.client)
    await cluster.kill_replicas()
    await cluster.submit_workload("unseen")
    cluster.add_node("unseen")
    await backstop.until_holding(cluster, "unseen")
    await cluster.until_running("unseen", "storage", ready=True)

    await cluster.helm("uninstall")

    assert await cluster.workload_found_storage("unseen")
    for name in cluster.machines:
        assert await cluster.taints(name) == set()
        assert RECORD not in (await cluster.node(name))["metadata"]["annotations"]
    jobs = await cluster.kubectl(
        "get", "events", "-n", NAMESPACE, "--field-selector=reason=Completed"
    )
    assert f"job/{APP}-cleanup" in jobs.out
    rules = (await cluster.client.get(paths.RULES))["items"]
    assert [rule["metadata"].get("finalizers", []) for rule in rules] == [[], []]
    left = await cluster.kubectl(
        "get",
        "validatingadmissionpolicies,validatingadmissionpolicybindings,"
        "mutatingwebhookconfigurations,validatingwebhookconfigurations,deployments,jobs",
        "--all-namespaces",
        "--output=name",
    )
    assert left.out == ""
