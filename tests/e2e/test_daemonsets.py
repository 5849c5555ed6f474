"""Tolerations reach DaemonSets, and nothing restarts or is evicted without need."""

import json

import pytest

from tests.builders import as_yaml, daemon_set_doc, rule_doc, toleration
from tests.e2e.agents import strategy
from tests.e2e.harness import eventually
from webhook.cluster import paths
from webhook.objects import names

OWN = {"key": "own", "operator": "Exists"}
CLIENTS = {
    "client-side": (["apply"], ["diff"]),
    "server-side": (["apply", "--server-side"], ["diff", "--server-side"]),
    "replace": (["replace", "--save-config"], ["diff"]),
}


async def changed_by_us(cluster, *gates):
    """That takes two generations: one to begin the pause, and one to end it."""
    await cluster.tolerates("x", *gates)
    await eventually(lambda: strategy(cluster), ("RollingUpdate", None))


@pytest.mark.parametrize("own", [[], [OWN]], ids=["no tolerations", "own tolerations"])
@pytest.mark.parametrize("client", CLIENTS)
async def test_applying_again_restarts_nothing_and_shows_no_drift(cluster, client, own):
    """The diff is fluxcd/helm-controller 643. One toleration comes late, and one is left over."""
    write, diff = CLIENTS[client]
    manifest = as_yaml(daemon_set_doc("x", *own))
    await cluster.given(rule_doc("m", agents=["x"]), rule_doc("gone"))
    await cluster.kubectl(*(["apply"] if client == "replace" else write), "-f", "-", stdin=manifest)
    await cluster.given(rule_doc("a"))
    await cluster.kubectl("delete", "nrr", "gone")
    await changed_by_us(cluster, "a", "gone", "m")
    for _ in range(2):
        assert (await cluster.plane.run("kubectl", *diff, "-f", "-", stdin=manifest))[:2] == (0, "")
        await cluster.kubectl(*write, "-f", "-", stdin=manifest)
        assert await cluster.generation("x") == 3
    changed = as_yaml(daemon_set_doc("x", *own, image="example.com/v2"))
    await cluster.kubectl(*write, "-f", "-", stdin=changed)
    await cluster.tolerates("x", "a", "gone", "m")
    assert await cluster.generation("x") == 4


async def test_tolerations_become_the_owners_once_our_annotation_is_emptied(cluster):
    await cluster.given(rule_doc("a", agents=["x"]))
    await cluster.given(daemon_set_doc("x"))
    annotate = ("annotate", "-n", "agents", "ds/x", "--overwrite")
    for change, ours in (("-", True), ("=", False)):
        await cluster.kubectl(*annotate, names.ADDED_TOLERATIONS + change)
        stored = await cluster.daemon_set("x")
        assert (names.ADDED_TOLERATIONS in stored["metadata"]["annotations"]) == ours
        assert stored["metadata"]["generation"] == 1
    await cluster.kubectl("delete", "nrr", "a")
    await cluster.kubectl("set", "image", "-n", "agents", "ds/x", "main=example.com/v2")
    await cluster.tolerates("x", "a")
    await cluster.kubectl("replace", "-f", "-", stdin=as_yaml(daemon_set_doc("x")))
    await cluster.tolerates("x")


async def test_ten_rules_applied_together_change_a_daemon_set_once(cluster):
    await cluster.given(daemon_set_doc("x"), daemon_set_doc("unlisted"))
    rules = [rule_doc("r0", agents=["x"]), *(rule_doc(f"r{n}", f"r{n - 1}") for n in range(1, 10))]
    await cluster.given(*rules)
    await changed_by_us(cluster, *(f"r{n}" for n in range(10)))
    assert (await cluster.generation("x"), await cluster.generation("unlisted")) == (3, 1)


async def test_a_dry_run_gives_the_same_warnings_and_patch_and_changes_nothing(cluster):
    await cluster.given(daemon_set_doc("x"))
    await cluster.join_many(4)
    await cluster.age()
    rule = rule_doc("a", cordon=True, daemonSets=[{"namespace": "agents", "name": "x"}])
    preview = await cluster.apply(rule, flags=["--dry-run=server"])
    assert "will taint and cordon 1 node in service; maxDisrupted defers 3 more" in preview.err
    assert (await cluster.rule_names(), await cluster.generation("x")) == (set(), 1)
    assert await cluster.given(rule) == preview.err
    await cluster.kubectl("delete", "daemonset", "-n", "agents", "x")
    shown = await cluster.apply(daemon_set_doc("x"), flags=["--dry-run=server", "-o", "json"])
    assert json.loads(shown.out)["spec"]["template"]["spec"]["tolerations"] == [toleration("a")]
    assert await cluster.client.find(paths.of(paths.DAEMON_SETS, "agents/x")) is None


async def test_the_warning_counts_pods_that_are_not_watched_yet(cluster):
    await cluster.given(daemon_set_doc("x", nodeSelector={"kubernetes.io/hostname": "n000"}))
    await cluster.join_many(3)
    await cluster.until("ready", "x", "n000")
    result = await cluster.apply(rule_doc("a", agents=["x"]), flags=["--dry-run=server"])
    assert "1 node in service, if still unmet after 5m; maxDisrupted defers 1 more" in result.err


async def test_an_operator_that_rewrites_its_daemon_set_is_never_fought(cluster):
    """falcon-operator 702."""
    manual = [{"namespace": "agents", "name": "manual", "injectTolerations": False}]
    await cluster.given(daemon_set_doc("manual", OWN), daemon_set_doc("x", OWN))
    warnings = await cluster.given(
        rule_doc("a", daemonSets=manual), rule_doc("b", "a", agents=["x"])
    )
    assert "injectTolerations: false: agents/manual" in warnings
    await changed_by_us(cluster, "b")
    for name in ("manual", "x") * 3:
        await cluster.kubectl("replace", "-f", "-", stdin=as_yaml(daemon_set_doc(name, OWN)))
    assert (await cluster.generation("manual"), await cluster.generation("x")) == (1, 3)

    async def published():
        return (await cluster.rule("a"))["status"]["tolerations"]

    await eventually(published, [toleration("a"), toleration("b")])


async def test_a_no_execute_gate_evicts_no_pod_that_is_meant_to_tolerate_it(cluster):
    agent = daemon_set_doc("x")
    agent["spec"]["updateStrategy"] = {"type": "OnDelete"}
    await cluster.given(agent, daemon_set_doc("bystander"))
    nodes = await cluster.join_many(3)
    for node in nodes:
        await cluster.until("ready", "x", node)
    # This leaves every pod on the old template.
    agent["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/v2"
    await cluster.given(agent)
    listed = [{"namespace": "agents", "name": "x"}]
    await cluster.given(rule_doc("a", effect="NoExecute", daemonSets=listed, maxDisrupted="100%"))
    for node in nodes:
        await cluster.until("deleted", "bystander", node)
    await cluster.settle()
    assert not [node for node in nodes if cluster.happened("deleted", "x", node)]
    assert all(
        toleration("a", "NoExecute") in pod["spec"]["tolerations"] for pod in cluster.pods("x")
    )


async def test_a_rollout_under_a_rule_without_conditions_taints_no_node(cluster):
    await cluster.given(rule_doc("a", effect="NoExecute", agents=["x"]), daemon_set_doc("x"))
    await cluster.join()
    await cluster.held_by()
    cluster.hold_pods("x")
    await cluster.given(daemon_set_doc("x", image="example.com/v2"))
    await cluster.counts("a", deferred=1)
    await cluster.make_ready("x")
    await cluster.counts("a", ready=1)
    assert not cluster.happened("tainted", "a")


async def test_a_daemon_set_that_is_gone_takes_no_node_out_but_a_failing_pod_does(cluster):
    await cluster.given(rule_doc("a", agents=["x"], gracePeriodSeconds=0), daemon_set_doc("x"))
    await cluster.join()
    await cluster.held_by()
    await cluster.kubelets.set_ready(cluster.pods("x")[0], False)
    await cluster.held_by("a")
    await cluster.make_ready("x")
    await cluster.held_by()
    await cluster.edit("a", daemonSets=[{"namespace": "agents", "name": "absent"}])
    await cluster.reason("a", "MissingDaemonSet")
    await cluster.counts("a", deferred=1)
    assert await cluster.gates() == set()


async def test_a_daemon_set_stored_while_we_are_down_is_repaired(cluster):
    await cluster.given(rule_doc("a", agents=["x"]))
    await cluster.stop()
    await cluster.given(daemon_set_doc("x"))
    await cluster.tolerates("x")
    await cluster.start()
    await changed_by_us(cluster, "a")
    managers = {
        each["manager"] for each in (await cluster.daemon_set("x"))["metadata"]["managedFields"]
    }
    assert not any(each.startswith("node-readiness-webhook") for each in managers)
