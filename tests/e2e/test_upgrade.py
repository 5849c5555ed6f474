"""What each format version's real server stored opens whole, and an upgrade changes no node."""

import io
import subprocess
import tarfile
from pathlib import Path

from tests.builders import WILDCARD, bootstrap_doc, daemon_set_doc, gate, policy_doc, rule_doc
from tests.e2e.agents import templates_are_written
from tests.e2e.harness import cluster_on, eventually, short_gates
from webhook import MANIFESTS
from webhook.cluster import paths, snapshot
from webhook.objects import names
from webhook.objects.states import Grace
from webhook.objects.taints import is_ours

FORMAT_VERSIONS = {1: "3178c5d", 2: "1cce94b"}


def release_of(version, folder):
    command = ["git", "archive", FORMAT_VERSIONS[version]]
    archive = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


async def started(cluster, release=None):
    """A replica of that release, or of this one."""
    replica = cluster.product.launch(env=release and {"PYTHONPATH": str(release)})
    await replica.until_ready()
    await cluster.product.until_admitting()
    return replica


async def test_an_upgrade_from_version_1_taints_lifts_and_restarts_nothing(plane, tmp_path):
    release = release_of(1, tmp_path)
    await plane.kubectl("apply", "-f", release / "manifests" / "install.yaml")
    async with cluster_on(plane, apply=False) as cluster:
        old = await started(cluster, release)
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
                    # A mark that it left counts as a pass from now on.
                    node.record.passed.keys()
                    - ({gate("net"), gate("disk")} if node.marks else set()),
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
        new = await started(cluster)
        born = [await cluster.join(f"meanwhile{n}", health="True") for n in range(4)]
        assert [short_gates(each) for each in born] == [{"net", "disk"}] * 4
        # A rollout can hand the Lease back to an old replica before it ends.
        second_old = await started(cluster, release)
        await old.process.terminate()
        survivor = new if await cluster.leader() is second_old else second_old
        await hand_over(await cluster.leader(), survivor)
        await hand_over(survivor, await started(cluster))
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


def pool(name):
    return {"pool": name}


async def fill_with_every_state(cluster):
    """One pool and one rule for each. Gives the nodes that are to be held."""
    again = {"recheckAfter": ["Reboot"]}
    await cluster.join("skipped", labels=pool("skip"))
    await cluster.join("unremarked", labels=pool("boots"), boots="True")
    await cluster.age()
    await cluster.given(
        bootstrap_doc("first", select=pool("joins")),
        bootstrap_doc("second", "first", select=pool("joins")),
        rule_doc("health", select=pool("health"), cordon=True),
        bootstrap_doc("test", "health", select=pool("health"), recheckAfter=["Recovery"]),
        rule_doc("grace", select=pool("grace"), gracePeriodSeconds=3600, existingNodes="Skip"),
        rule_doc("skip", select=pool("skip"), existingNodes="Skip", **again),
        rule_doc("boots", select=pool("boots"), maxDisrupted=0, **again),
        bootstrap_doc("late", select=pool("late"), onDeadline="Release", deadlineSeconds=1),
        rule_doc("waiver", key="grace", select={"waived": "yes"}, priority=1, suspend=True),
    )
    await cluster.join("joining", labels=pool("joins"))
    await cluster.join("halfway", labels=pool("joins"), first="True")
    await cluster.join("passed", labels=pool("joins"), first="True", second="True")
    await cluster.join("exempt", labels=pool("joins"))
    await cluster.kubectl("label", "node", "exempt", f"{names.EXEMPT_LABEL}=true")
    await cluster.join("released", labels=pool("late"))
    await cluster.join("in-grace", labels=pool("grace"), grace="True")
    for name in ("waived", "once-waived"):
        await cluster.join(name, labels={**pool("grace"), "waived": "yes"})
    for name in ("rechecking", "requested", "boot0", "boot1", "boot2"):
        await cluster.join(name, labels=pool("boots"), boots="True")
    await cluster.join_many(9, "well", labels=pool("health"), health="True", test="True")
    for name in ("skipped", "unremarked", "rechecking", "boot0", "boot1", "boot2"):
        await cluster.machine_reports(name, bootID="1")
    await cluster.settle()

    await cluster.machine_reports("rechecking", bootID="2")
    await cluster.report("in-grace", grace="False")
    await cluster.kubectl("label", "node", "once-waived", "waived-")
    for name, status in (("well000", "False"), ("well001", "Unknown"), ("well002", "False")):
        await cluster.report(name, health=status)
        await cluster.held_by("health", "test", node=name)
    await cluster.report("well003", health="False")
    await cluster.report("well002", health="True")
    await cluster.counts("health", active=2, deferred=1)
    return {"joining", "halfway", "rechecking", "well000", "well001", "well002"}


async def test_version_2_hands_over_and_takes_back_nodes_in_every_state(plane, tmp_path):
    release = release_of(2, tmp_path)
    await plane.kubectl("apply", "-f", release / "manifests" / "install.yaml")
    async with cluster_on(plane, apply=False) as cluster:
        old = await started(cluster, release)
        held = await fill_with_every_state(cluster)
        await cluster.readiness("recheck", "boots", "--node=requested", "--yes")
        await cluster.counts("boots", active=1, deferred=1)

        async def stored():
            nodes = await snapshot.read_nodes(cluster.client)
            return {
                name: (
                    sorted(node.taints),
                    node.unschedulable,
                    node.marks,
                    {gate: (hold.since, hold.cause) for gate, hold in node.record.held.items()},
                )
                for name, node in nodes.items()
            }

        async def grace_is_on_record():
            nodes = await snapshot.read_nodes(cluster.client)
            states = (
                nodes[each].record.state(gate("grace")) for each in ("in-grace", "once-waived")
            )
            return all(isinstance(each, Grace) for each in states)

        async def nothing_moves_but_by_a_reboot(node):
            """No rule has room for this node, so only its protection can close the gate."""
            await cluster.settle()
            assert await stored() == before
            await cluster.machine_reports(node, bootID="2")
            await cluster.held_by("boots", node=node)
            await cluster.age()
            await cluster.report(node, boots="True")
            await cluster.held_by(node=node)

        await eventually(grace_is_on_record)
        await eventually(cluster.tainted, held)
        before = await stored()
        await cluster.timeline.nodes.catch_up()
        cluster.timeline.moments.clear()

        await plane.kubectl("apply", "-f", MANIFESTS / "install.yaml")
        new = await started(cluster)
        await nothing_moves_but_by_a_reboot("boot0")

        await old.process.terminate()
        await eventually(cluster.leader, new)
        old = await started(cluster, release)
        await nothing_moves_but_by_a_reboot("unremarked")
        await cluster.counts("test", deferred=1)

        await plane.kubectl("apply", "-f", release / "manifests" / "install.yaml")
        await new.process.terminate()
        await eventually(cluster.leader, old)
        await nothing_moves_but_by_a_reboot("boot1")

        await plane.kubectl("apply", "-f", MANIFESTS / "install.yaml")
        new = await started(cluster)
        await old.process.terminate()
        await eventually(cluster.leader, new)
        await nothing_moves_but_by_a_reboot("boot2")
        moved = {m.node for m in cluster.timeline.moments if m.what in ("tainted", "lifted")}
        assert moved == {"boot0", "unremarked", "boot1", "boot2"}

        # What was owed all along still is.
        await cluster.edit("boots", maxDisrupted=1)
        await cluster.held_by("boots", node="requested")
        await cluster.kubectl("delete", "nrr", "waiver")
        await cluster.held_by("grace", node="waived")
