"""The main job: a new node takes its agents in order, and work last."""


async def test_a_node_joins_through_cni_then_storage_then_the_workload(cluster):
    cluster.add_node("old")
    await cluster.install()

    await cluster.submit_workload("new")
    cluster.add_node("new")

    assert await cluster.workload_found_storage("new")
    order = {"cni": [], "storage": ["cni"], "work-new": ["cni", "storage"]}
    assert list(cluster.timeline.faults("new", order)) == []
    for agent in ("cni", "storage"):
        ready, lifted = (cluster.happened("new", what, agent)[0] for what in ("ready", "lifted"))
        assert ready < lifted
