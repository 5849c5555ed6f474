"""Upgrading a working cluster from an earlier release's chart and image."""

from tests.builders import gate
from tests.e2e.backstop import until_armed
from tests.nodes.cluster import eventually
from tests.nodes.downloads import EARLIER_COMMIT
from tests.nodes.images import CHART, EARLIER_CHART


async def agents(cluster):
    """Each agent's container, which a restart of either the pod or the container would change."""
    pods = await cluster.pods("agents")
    return {
        pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["containerID"]
        for pod in pods
        if pod["spec"].get("nodeName") in cluster.machines
    }


async def images(cluster):
    return [pod["spec"]["containers"][0]["image"] for pod in await cluster.replicas()]


async def test_an_upgrade_moves_no_taint_and_restarts_no_agent(cluster):
    cluster.add_node("working")
    await cluster.install(f"--set=image.tag={EARLIER_COMMIT}", chart=EARLIER_CHART)
    cluster.add_node("held", storage=False)
    await cluster.submit_workload("held")
    await cluster.until_ready("held")
    await eventually(lambda: cluster.taints("held"), {gate("storage")})
    await cluster.until_running("held", "storage")
    assert all(image.endswith(EARLIER_COMMIT) for image in await images(cluster))
    before, moments = await agents(cluster), len(cluster.timeline.moments)
    assert len(before) == 4

    await cluster.helm("upgrade", CHART, "--reset-values")
    await cluster.until_rolled_out()
    # The earlier release has no backstop, so this shows that a new replica leads.
    await until_armed(cluster.client)

    assert not any(image.endswith(EARLIER_COMMIT) for image in await images(cluster))
    assert await cluster.taints("working") == set()
    assert await cluster.taints("held") == {gate("storage")}

    cluster.machines["held"].mend_storage()
    assert await cluster.workload_found_storage("held")
    assert await agents(cluster) == before
    moved = [
        each[2:]
        for each in cluster.timeline.moments[moments:]
        if each.what in ("tainted", "lifted")
    ]
    assert moved == [("held", "lifted", "storage")]
