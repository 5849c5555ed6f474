"""The main job: a new node takes its agents in order, and work last."""


async def test_a_node_joins_through_cni_then_storage_then_the_workload(installed):
    await installed.submit_workload("new")
    installed.add_node("new")

    assert await installed.workload_found_storage("new")
    order = {"cni": [], "storage": ["cni"], "work-new": ["cni", "storage"]}
    assert list(installed.timeline.faults("new", order)) == []
    for agent in ("cni", "storage"):
        ready, lifted = (installed.happened("new", what, agent)[0] for what in ("ready", "lifted"))
        assert ready < lifted
