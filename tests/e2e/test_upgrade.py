"""What each format version's real server stored opens whole, and an upgrade changes no node."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.builders import WILDCARD, bootstrap_doc, daemon_set_doc, policy_doc, rule_doc
from tests.e2e.agents import templates_are_written
from tests.e2e.harness import cluster_on, eventually, short_gates
from webhook import MANIFESTS
from webhook.cluster import paths, snapshot
from webhook.objects import names
from webhook.objects.taints import is_ours

FORMAT_VERSIONS = {1: "3178c5d"}


@pytest.fixture(params=FORMAT_VERSIONS)
def release(request, tmp_path):
    command = ["git", "archive", FORMAT_VERSIONS[request.param]]
    archive = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    return tmp_path


async def test_old_and_new_replicas_side_by_side_taint_lift_and_restart_nothing(plane, release):
    await plane.kubectl("apply", "-f", release / "manifests" / "install.yaml")
    async with cluster_on(plane, apply=False) as cluster:
        product = cluster.product

        async def start(env=None):
            await (replica := product.launch(env=env)).until_ready()
            await product.until_admitting()
            return replica

        old = await start({"PYTHONPATH": str(release)})
        await cluster.join_many(8, "older", net="True", disk="True", health="True")
        await cluster.age()
        await cluster.given(
            policy_doc(nodeAliases=[{"nodeSelector": {}, "names": ["ada", "bob"]}]),
            bootstrap_doc("net"),
            bootstrap_doc(
                "disk",
                "net",
                daemonSets=[{"namespace": "agents", "name": name} for name in ("plain", "wild")],
            ),
            rule_doc("health", cordon=True, maxDisrupted=2),
            rule_doc(
                "unlimited",
                conditions=[{"type": "full", "requiredStatus": "False", "defaultStatus": "False"}],
            ),
        )
        await cluster.given(daemon_set_doc("plain"), daemon_set_doc("wild", WILDCARD))
        await cluster.join("passed", net="True", disk="True", health="True")
        await cluster.join("joining", health="True")
        await cluster.join("halfway", net="True", health="True")
        # More than today's default budget would allow.
        for n in range(6):
            await cluster.report(f"older00{n}", full="True")
        for name in ("older005", "older006", "older007"):
            await cluster.report(name, health="False")
        await cluster.counts("health", active=2, deferred=1)
        await cluster.tainted_count(9)
        await cluster.until("gated", "wild", "joining")
        await cluster.until("ready", "plain", "halfway")

        async def fleet():
            nodes = (await snapshot.read_nodes(cluster.client)).values()
            secret = await cluster.client.get(paths.own(paths.SECRETS, names.NAMESPACE))
            return secret["data"], {
                node.name: (
                    set(filter(is_ours, node.taints)),
                    node.unschedulable,
                    node.marks,
                    node.labels.get(names.ALIAS_LABEL),
                    {gate: (hold.since, hold.joining) for gate, hold in node.record.held.items()},
                    node.record.passed,
                )
                for node in nodes
                if not node.name.startswith(("sentinel", "meanwhile"))
            }

        async def hand_over(leaving, successor):
            await leaving.process.terminate()
            await eventually(cluster.leader, successor)
            await cluster.given(rule_doc("nudge", select={"pool": f"p{successor.process.pid}"}))
            assert await fleet() == before

        before = await fleet()
        await cluster.timeline.nodes.catch_up()
        cluster.timeline.moments.clear()
        await plane.kubectl("apply", "-f", MANIFESTS / "install.yaml")
        new = await start()
        born = [await cluster.join(f"meanwhile{n}", health="True") for n in range(4)]
        assert [short_gates(each) for each in born] == [{"net", "disk"}] * 4
        # A rollout can hand the Lease back to an old replica before it ends.
        second_old = await start({"PYTHONPATH": str(release)})
        await old.process.terminate()
        survivor = new if await cluster.leader() is second_old else second_old
        await hand_over(await cluster.leader(), survivor)
        await hand_over(survivor, await start())
        await cluster.settle()
        assert await fleet() == before
        changed = {"tainted", "lifted", "deleted"}
        assert [
            m for m in cluster.timeline.moments if m.what in changed and "sentinel" not in m.node
        ] == []
        assert not cluster.happened("bound", "wild", "joining")
        await templates_are_written(cluster)
        assert [await cluster.generation(name) for name in ("plain", "wild")] == [1, 1]

        for name in ("joining", "halfway", "meanwhile0", "meanwhile3"):
            await cluster.report(name, net="True", disk="True")
            await cluster.held_by(node=name)
        await cluster.report("older006", health="True")
        await cluster.held_by(node="older006")
        assert "unschedulable" not in (await cluster.node("older006"))["spec"]
