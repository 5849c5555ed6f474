"""Beside the real server of the last release, which carried pods over with no pause."""

import io
import subprocess
import tarfile
from pathlib import Path

from tests.e2e.agents import agent_doc, listing_doc, message, rolled_out, running, uids
from tests.e2e.harness import eventually
from tests.e2e.proxy import FaultProxy, failure
from webhook.objects import names

LAST_RELEASE = "1cce94b"


async def start_last_release(cluster, folder, kubeconfig=None):
    command = ["git", "archive", LAST_RELEASE]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    assert archive.returncode == 0, archive.stderr
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    replica = cluster.product.launch(kubeconfig=kubeconfig, env={"PYTHONPATH": str(folder)})
    await replica.until_ready()
    assert "pause_stalled" not in (await replica.ask("/metrics"))[1]
    return replica


async def test_a_rule_that_arrives_while_it_answers_reviews_replaces_no_pod(cluster, tmp_path):
    before = await running(cluster)
    await cluster.stop()
    (leader := cluster.product.launch()).behind_service = False
    await cluster.leader()
    old = await start_last_release(cluster, tmp_path)
    await cluster.product.until_admitting()
    await cluster.given(listing_doc("a", "x"))
    await cluster.reason("a", "MissingTolerations")
    assert "during an upgrade" in await message(cluster, "a")
    assert await cluster.generation("x") == 1
    leader.behind_service = True
    old.process.kill()
    await rolled_out(cluster, 3, gates=["a"])
    await cluster.reason("a", "Enforced")
    assert uids(cluster, "x") == before


async def test_pods_that_it_left_carried_are_put_back(cluster, tmp_path):
    """Of one agent it has changed the template too, and another's owner then changes theirs."""
    agents = ("numbered", "overtaken", "written")

    def carried():
        pods = (pod for name in agents for pod in cluster.pods(name))
        return sum(names.CARRIED_LABEL in pod["metadata"]["labels"] for pod in pods)

    async def fail(request):
        if request.method == "PATCH" and "dryRun" not in request.query:
            if request.path.endswith(("daemonsets/numbered", "daemonsets/overtaken")):
                return failure(503)
            if "/pods/written" in request.path and await cluster.generation("written") > 1:
                return failure(503)
        return None

    await cluster.join_many(2)
    await cluster.given(*map(agent_doc, agents))
    for name in agents:
        await rolled_out(cluster, 2, name)
    before = uids(cluster, "numbered", "written")
    await cluster.stop()
    async with FaultProxy(cluster) as proxy:
        proxy.intercept = fail
        await start_last_release(cluster, tmp_path, proxy.kubeconfig)
        await cluster.product.until_admitting()
        await cluster.given(listing_doc("a", *agents))
        await cluster.tolerates("written", "a")
        await eventually(carried, 6)
        await cluster.stop()
    await cluster.given(agent_doc("overtaken", version="v2"))
    await cluster.product.scale_up(1)
    for name, version in zip(agents, ("v1", "v2", "v1"), strict=True):
        await rolled_out(cluster, 2, name, version, gates=["a"])
    assert (carried(), uids(cluster, "numbered", "written")) == (0, before)
    labels = [pod["metadata"]["labels"] for name in agents[::2] for pod in cluster.pods(name)]
    assert {each["pod-template-generation"] for each in labels} == {"1"}
