"""A node that registers while no replica answers takes no work before its storage is up."""

from tests.builders import gate
from tests.e2e.backstop import until_armed
from tests.nodes import backstop
from tests.nodes.cluster import eventually


async def assert_waits_for_storage(cluster, node):
    await eventually(lambda: cluster.taints(node), {gate("storage")})
    assert not cluster.happened(node, "born", "storage"), "the webhook was up after all"
    assert not cluster.happened(node, "bound", f"work-{node}")
    cluster.machines[node].mend_storage()
    assert await cluster.workload_found_storage(node)


async def test_after_every_node_is_lost_our_pods_start_and_the_workload_still_waits(cluster):
    cluster.add_node("old")
    await cluster.install()
    await until_armed(cluster.client)
    await cluster.lose_node("old")

    await cluster.submit_workload("new")
    cluster.add_node("new", storage=False)

    await cluster.until_rolled_out()
    assert await cluster.replica_nodes() == ["new", "new"]
    await assert_waits_for_storage(cluster, "new")


async def test_with_both_replicas_dead_old_nodes_take_work_and_a_new_one_does_not(installed):
    await installed.kill_replicas()

    await installed.submit_workload("late")
    installed.add_node("late", storage=False)
    await backstop.until_holding(installed, "late")
    await installed.submit_workload("old")
    assert await installed.workload_found_storage("old")

    await installed.revive_replicas()
    await assert_waits_for_storage(installed, "late")
    assert await installed.taints("old") == set()
