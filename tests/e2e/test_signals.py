"""What a rule can wait for, and when it looks again."""

import asyncio
import time

from tests.builders import WILDCARD, bootstrap_doc, daemon_set_doc, pod_doc, rule_doc
from tests.e2e.harness import eventually
from tests.scrape import api_metrics, total, writes
from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC
from webhook.objects import names
from webhook.objects.wire import timestamp

CILIUM = {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}


async def test_one_rule_waits_for_a_pod_a_resource_a_driver_and_another_projects_taint(cluster):
    """aws-ebs-csi-driver 1945."""

    async def csi_node_watches():
        text = await api_metrics(cluster.client)
        return total(text, "apiserver_longrunning_requests", resource="csinodes", verb="WATCH")

    others = await csi_node_watches()
    signals = {
        "allocatable": {"a.io/gpu": 2},
        "csiDrivers": ["ebs"],
        "absentTaints": [CILIUM["key"]],
    }
    await cluster.given(rule_doc("a", agents=["x"], **signals), daemon_set_doc("x", WILDCARD))
    await eventually(csi_node_watches, others + 2)
    await cluster.join(taints=[CILIUM])
    await cluster.until("ready", "x")
    assert (await cluster.explain())["rootCause"] == "a: CSI driver ebs has not registered"
    await cluster.kubelets.register_csi_driver("n", "ebs")
    await cluster.kubelets.advertise("n", {"a.io/gpu": "1"})
    assert (await cluster.explain())["rootCause"] == "a: the node advertises 1 a.io/gpu and needs 2"
    await cluster.kubelets.advertise("n", {"a.io/gpu": "2"})
    await cluster.settle()
    assert await cluster.gates() == {"a"}
    await cluster.kubectl("taint", "node", "n", f"{CILIUM['key']}-")
    await cluster.held_by()
    await cluster.kubectl("delete", "nrr", "a")
    await eventually(csi_node_watches, others)


async def test_a_preview_and_a_dry_run_count_by_signals_that_nothing_watches_yet(cluster):
    await cluster.join_many(3)
    await cluster.kubelets.register_csi_driver("n000", "ebs")
    await cluster.settle()
    rule = rule_doc("a", conditions=None, csiDrivers=["ebs"], maxDisrupted=9, dryRun=True)
    assert "would taint 2 nodes in service" in await cluster.given(rule)

    async def outlook():
        return (await cluster.rule("a"))["status"]["outlook"]

    await eventually(outlook, "without dryRun: 2 taints to add, 0 to remove")


async def test_a_selector_follows_the_daemon_sets_that_come(cluster):
    """karpenter-provider-aws 9269."""
    cluster.hold_pods("y")
    everything = [{"namespace": "agents", "selector": {}}]
    await cluster.given(rule_doc("all", conditions=None, daemonSets=everything))
    await cluster.reason("all", "MissingDaemonSet")
    await cluster.given(
        daemon_set_doc("x"), daemon_set_doc("y"), daemon_set_doc("z", nodeSelector={"a": "b"})
    )
    for name in "xy":
        await cluster.tolerates(name, "all")
    await cluster.join()
    await cluster.until("ready", "x")
    await cluster.settle()
    assert await cluster.gates() == {"all"}
    await cluster.make_ready("y")
    await cluster.held_by()


async def heartbeat(cluster, kind):
    status = {
        "conditions": [
            {"type": kind, "status": "True", "lastHeartbeatTime": timestamp(time.time())}
        ]
    }
    await cluster.client.patch(
        f"{paths.of(paths.NODES, 'n')}/status", {"status": status}, STRATEGIC
    )


async def test_a_reporter_that_dies_is_silence_and_its_heartbeats_cost_no_write(cluster):
    wanted = [{"type": "a", "requiredStatus": "True", "maxAgeSeconds": 4}]
    await cluster.given(rule_doc("a", conditions=wanted))
    await cluster.join()
    beats = []

    async def reporter():
        while True:
            await heartbeat(cluster, "a")
            beats.append(time.monotonic())
            await asyncio.sleep(0.2)

    reporting = asyncio.create_task(reporter())
    try:
        await cluster.held_by()
        # The API server shows a write before it counts it.
        await cluster.settle()
        before, ends = writes(await api_metrics(cluster.client), "nodes"), time.monotonic() + 6
        await eventually(lambda: beats[-1] > ends)
        assert writes(await api_metrics(cluster.client), "nodes") == before
    finally:
        reporting.cancel()
    await cluster.held_by("a")
    assert (await cluster.explain())[
        "rootCause"
    ] == "a: condition a was not reported in the last 4s"
    await heartbeat(cluster, "a")
    await cluster.until("lifted", "a", times=2)


async def test_a_driver_upgrade_takes_a_node_out_and_its_test_runs_again_before_it_returns(cluster):
    tester = daemon_set_doc("test", WILDCARD, nodeSelector={names.go_signal("test"): "true"})
    await cluster.given(
        rule_doc("driver", agents=["driver"], gracePeriodSeconds=0),
        bootstrap_doc("test", "driver", agents=["test"], recheckAfter=["Recovery"]),
        daemon_set_doc("driver", WILDCARD),
        tester,
    )
    await cluster.join()
    await cluster.held_by()
    await eventually(lambda: cluster.pods("test"), [])
    cluster.hold_pods("driver")
    await cluster.given(daemon_set_doc("driver", WILDCARD, image="example.com/v2"))
    await cluster.held_by("driver", "test")
    await cluster.until("bound", "driver", times=2)
    await cluster.make_ready("driver")
    await cluster.until("lifted", "test", times=2)
    order = [("lifted", "driver"), ("bound", "test"), ("ready", "test"), ("lifted", "test")]
    revisions = [cluster.happened(*each)[1] for each in order]
    assert revisions == sorted(revisions)


async def test_the_slow_gate_gets_the_blame_and_its_deadline_can_release_the_node(cluster):
    """karpenter-provider-aws 6803."""
    await cluster.given(
        rule_doc("slow", deadlineSeconds=2),
        bootstrap_doc("test", "slow", deadlineSeconds=1, onDeadline="Release"),
    )
    await cluster.join()
    assert 'Rule "slow"' in await cluster.event("Overdue")

    async def overdue():
        return (await cluster.node())["metadata"]["labels"].get(names.OVERDUE_LABEL)

    await eventually(overdue, "true")
    await cluster.counts("test", waiting=1, overdue=0)
    await cluster.age()
    await cluster.report(slow="True")
    assert 'rule "test"' in await cluster.event("ReleasedAtDeadline")
    assert (await cluster.gates(), await overdue()) == (set(), None)
    own = {name: await cluster.metric("gate_seconds_sum", rule=name) for name in ("slow", "test")}
    assert (
        own["slow"] > 3
        and own["test"] < await cluster.metric("release_seconds_sum", rule="test") - 2
    )


async def is_ready(cluster, node="n"):
    return names.READY_LABEL in (await cluster.node(node))["metadata"]["labels"]


async def test_one_rule_waits_for_a_label_and_for_all_devices_of_nodes_of_any_size(cluster):
    """k8s-device-plugin 519."""
    signals = {"allocatable": {"a.io/gpu": "All"}, "nodeLabels": {"matchLabels": {"mig": "done"}}}
    await cluster.given(rule_doc("a", conditions=None, gracePeriodSeconds=0, **signals))
    for name, count in (("small", "2"), ("n", "8")):
        await cluster.join(name)
        await cluster.kubelets.advertise(name, {"a.io/gpu": count})
    await cluster.kubectl("label", "node", "n", "mig=pending")
    cause = 'a: label mig is "pending", and the rule waits for mig=done'
    assert (await cluster.explain())["rootCause"] == cause
    await cluster.settle()
    assert await cluster.tainted() == {"small", "n"}
    await cluster.kubectl("label", "nodes", "--all", "--overwrite", "mig=done")
    await cluster.tainted_count(0)
    one_less = {"status": {"allocatable": {"a.io/gpu": "7"}}}
    await cluster.client.patch(f"{paths.of(paths.NODES, 'n')}/status", one_less)
    await eventually(cluster.tainted, {"n"})
    cause = "a: the node advertises 7 a.io/gpu and needs 8"
    assert (await cluster.explain())["rootCause"] == cause


async def test_a_label_says_that_a_node_is_really_ready_and_comes_with_its_release(cluster):
    """aws-node-termination-handler 1126."""
    await cluster.given(rule_doc("a", maxDisrupted=0))
    await cluster.join("ungoverned", labels={})
    await cluster.join()
    await cluster.settle()
    assert not await is_ready(cluster)
    before = writes(await api_metrics(cluster.client), "nodes")
    await cluster.report(a="True")
    label = r"--for=jsonpath={.metadata.labels.readiness\.k8s\.io/ready}=true"
    await cluster.kubectl("wait", label, "node/n")
    await cluster.settle()
    assert writes(await api_metrics(cluster.client), "nodes") == before + 1
    assert (await cluster.gates(), await is_ready(cluster, "ungoverned")) == (set(), False)
    # The budget keeps it in service, and so untainted, but it owes a hold.
    for condition in ("Ready", "a"):
        for status in (False, True):
            await cluster.report(**{condition: str(status)})
            await eventually(lambda: is_ready(cluster), status)
            assert await cluster.gates() == set()
    await cluster.kubectl("delete", "nrr", "a")
    await eventually(lambda: is_ready(cluster), False)


async def test_the_status_shows_the_defaults_that_depend_on_other_fields(cluster):
    listed = [{"namespace": "agents", "name": "x"}]
    await cluster.given(rule_doc("a", daemonSets=listed), rule_doc("b", agents=["y"]))
    found = [(await cluster.rule(name))["status"]["effective"] for name in "ab"]
    assert [(e["gracePeriodSeconds"], e["recheckAfter"], e["require"]) for e in found] == [
        (0, [], [{"daemonSet": "agents/x", "require": "Never"}]),
        (300, ["Reboot"], [{"daemonSet": "agents/y", "require": "Always"}]),
    ]


async def test_the_preview_of_a_no_execute_rule_names_the_nodes_that_it_would_empty(cluster):
    await cluster.join("dns")
    await cluster.settle()
    preview = await cluster.apply(rule_doc("typo", effect="NoExecute"), flags=["--dry-run=server"])
    assert "will taint 1 node in service and evict the pods on dns" in preview.err


async def test_explain_names_a_repair_job_and_an_operators_agent_that_we_keep_off(cluster):
    """k3s 6514, network-operator 435."""
    owner = {"apiVersion": "a.io/v1", "kind": "Nic", "name": "a", "uid": "a", "controller": True}
    operators = daemon_set_doc("ofed")
    operators["metadata"]["ownerReferences"] = [owner]
    await cluster.given(rule_doc("a"))
    await cluster.join()
    repair = pod_doc("repair", nodeSelector={"kubernetes.io/hostname": "n"})
    elsewhere = pod_doc("elsewhere", nodeSelector={"kubernetes.io/hostname": "m"})
    await cluster.given(operators, daemon_set_doc("logs"), repair, elsewhere, pod_doc("work"))
    further = (await cluster.explain())["furtherCauses"]
    assert [each["cause"].partition(" is kept off")[0] for each in further] == [
        "pod default/repair",
        "DaemonSet agents/ofed",
    ]
    lacking = "{key: readiness.k8s.io/a, operator: Exists, effect: NoSchedule}"
    assert all(lacking in each["nextStep"] for each in further)
