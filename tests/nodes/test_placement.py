"""Where our replicas run, though they tolerate every taint."""

from tests.nodes.cluster import DEPLOYMENT, PATIENCE_SECONDS


async def test_a_rolling_restart_spreads_the_replicas_and_a_drain_moves_one(cluster):
    cluster.add_node("a")
    await cluster.install()
    cluster.add_node("b")
    await cluster.until_open("b")
    assert await cluster.replica_nodes() == ["a", "a"]

    # First from one node, and then from two.
    for _ in range(2):
        before = {pod["metadata"]["name"] for pod in await cluster.replicas()}
        await cluster.kubectl("rollout", "restart", *DEPLOYMENT)
        await cluster.until_rolled_out()
        assert before.isdisjoint(pod["metadata"]["name"] for pod in await cluster.replicas())
        assert await cluster.replica_nodes() == ["a", "b"]

    await cluster.kubectl(
        "drain",
        "a",
        "--ignore-daemonsets",
        "--delete-emptydir-data",
        f"--timeout={PATIENCE_SECONDS}s",
    )

    await cluster.until_rolled_out()
    assert await cluster.replica_nodes() == ["b", "b"]
    for pod in await cluster.replicas():
        assert {"operator": "Exists"} in pod["spec"]["tolerations"]
