"""What status and explain print, and how cluster commands fail."""

import io
import json
from unittest.mock import Mock

import pytest
from rich.console import Console

from tests.builders import (
    NOW,
    POOL,
    daemon_set,
    graph,
    node,
    observed,
    pod_doc,
    reconcile,
    reporting,
    rule,
    snapshot_of,
    taint,
    toleration,
)
from webhook.cli import explain, status, timeline
from webhook.gates import plan
from webhook.gates.backstop import Policy
from webhook.messages import wording
from webhook.objects.pod import Pod, decode_pod
from webhook.reports.checks import Check, rollout_check
from webhook.reports.explanation import explanation
from webhook.reports.fleet_health import fleet_report
from webhook.reports.timeline import fleet_timeline, node_timeline
from webhook.sandbox.processes import free_ports

RULES = [
    rule("cni"),
    rule("storage", "cni", agents=["csi"]),
    rule("gpu-driver", "cni", daemonSets=[{"namespace": "agents", "name": "driver"}]),
    rule("validation", "*", "typo"),
]
LATER = graph(*RULES, now=NOW + 720)
KNOWN = {
    "agents/csi": daemon_set("csi"),
    "agents/driver": daemon_set("driver", nodeSelector={"example.com/gpu.present": "true"}),
}
TROUBLE = "is Running but not Ready (container main: CrashLoopBackOff)"
PODS = [Pod("agents/csi-x7k2p", "", "gpu-17", "agents/csi", started=True, trouble=TROUBLE)]
HELD = reconcile(graph(*RULES), node("gpu-17", cni="True"), observed(ready={"agents/csi": []}))


def explained(rules, subject, daemon_sets, pods):
    known = snapshot_of(rules, [subject], daemon_sets, pods)
    return explanation(known, subject, policy=Policy.OFF)


def printed(show):
    out = Console(file=io.StringIO(), width=80, markup=False, highlight=False, color_system=None)
    show(out)
    assert all(len(line) <= 80 or "Next step" in line for line in out.file.getvalue().splitlines())
    return out.file.getvalue()


def test_explain(golden):
    golden(
        "explain.txt", printed(lambda out: explain.show(explained(LATER, HELD, KNOWN, PODS), out))
    )


def test_status(golden):
    nodes = [
        HELD,
        reconcile(graph(*RULES), node("gpu-18"), observed(NOW + 500)),
        node("cpu-1", labels={}),
    ]
    fleet = snapshot_of(LATER, nodes, KNOWN)
    checks = [
        Check("webhooks", True, "reachable from the API server"),
        Check("certificate", None, "not checked: secrets is forbidden"),
        Check("leader", False, "none, so no node is released."),
        rollout_check(KNOWN, []),
    ]
    report = fleet_report(fleet, checks, LATER.now, policy=Policy.CURRENT)
    assert not report.healthy
    golden("status.txt", printed(lambda out: out.print(status.view(report))))


@pytest.mark.parametrize(
    ("rules", "subject", "cause"),
    [
        ([rule("a")], node(), "a: condition a is missing and must be True"),
        ([rule("a")], node(a="False"), "a: condition a is False and must be True"),
        ([rule("a", "typo")], node(), 'a: depends on "typo", which does not exist'),
        ([rule("a", agents=["x"])], node(), "a: DaemonSet agents/x does not exist"),
        (
            [rule("a", agents=["csi"])],
            node(),
            "a: DaemonSet agents/csi does not tolerate readiness.k8s.io/a:NoSchedule",
        ),
        (
            [],
            node(taints=[taint("a")]),
            "no rule governs taint readiness.k8s.io/a:NoSchedule on this node",
        ),
        (
            [],
            node(taints=[{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]),
            "taint node.kubernetes.io/disk-pressure:NoSchedule is not a gate",
        ),
        (
            [rule("a")],
            node(taints=[taint("a", "NoExecute")], a="True"),
            "taint readiness.k8s.io/a:NoExecute stays, as rule a lifts that key only with the "
            "effect NoSchedule",
        ),
        ([rule("a")], node(labels=POOL, a="True"), None),
    ],
)
def test_the_root_cause(rules, subject, cause):
    rules = graph(*rules)
    assert explained(rules, reconcile(rules, subject), KNOWN, []).root_cause == cause


def test_a_taint_that_says_what_a_node_is_for_is_no_root_cause():
    rules, usual = graph(rule("a")), {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
    report = explained(rules, reconcile(rules, node(taints=[usual], a="True")), {}, [])
    assert (report.ready, report.root_cause) == (True, None)
    assert printed(lambda out: explain.show(report, out)).startswith("n is ready.")


def test_a_reconciler_that_is_behind_is_the_root_cause():
    rules = graph(rule("a"))
    report = explained(rules, reporting(reconcile(rules, node()), a="True"), {}, [])
    assert report.root_cause == "the reconciler has yet to remove readiness.k8s.io/a:NoSchedule"


@pytest.mark.parametrize("command", [["status"], ["explain", "n"], ["graph"], ["cleanup", "--yes"]])
def test_no_cluster_is_one_message_and_exit_2(run, tmp_path, command):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
        "current-context": "c",
    }
    for name, text in {
        "closed": json.dumps(config),
        "broken": "a: [",
        "odd": "text",
        "empty": "",
    }.items():
        (tmp_path / name).write_text(text)
    for name in ("closed", "broken", "odd", "empty", "absent"):
        result = run(*command, "--kubeconfig", tmp_path / name)
        assert result.exit_code == 2
        assert (
            "cannot reach the API server" if name == "closed" else "no usable cluster"
        ) in result.stderr


def test_status_groups_held_nodes_by_cause_and_counts_only_what_is_on_the_nodes():
    rules = graph(rule("a"), rule("b", "a", agents=["csi"]))
    stuck = {"silent": (20, {}), "sick": (3, {"a": "False"}), "crashing": (8, {"a": "True"})}
    nodes = [
        reconcile(rules, node(f"{kind}-{n}", **said))
        for kind, (count, said) in stuck.items()
        for n in range(count)
    ]
    pods = [
        Pod(f"agents/p{n}", "", f"crashing-{n}", "agents/csi", started=True, trouble=TROUBLE)
        for n in range(8)
    ]
    report = fleet_report(snapshot_of(rules, nodes, KNOWN, pods), [], NOW, policy=Policy.CURRENT)
    assert [(len(each.nodes), each.cause) for each in report.causes] == [
        (20, "a: condition a is missing and must be True"),
        (8, f"b: the pod of agents/csi {TROUBLE}"),
        (3, "a: condition a is False and must be True"),
    ]
    cleaned = [plan.cleaned(each, []) for each in nodes]
    assert fleet_report(snapshot_of(rules, cleaned, KNOWN), [], NOW, policy=Policy.OFF).held == 0


def test_status_says_what_a_dry_run_or_a_grace_period_is_about_to_do():
    rules = graph(rule("a", dryRun=True), rule("b", gracePeriodSeconds=300))
    nodes = [node(f"n{n}", age=9, a="False") for n in range(8)]
    report = fleet_report(snapshot_of(rules, nodes), [], NOW, policy=Policy.CURRENT)
    assert [each.outlook for each in report.rules] == [
        "without dryRun: 2 taints to add, 0 to remove, 6 deferred by maxDisrupted",
        "8 unmet, to be tainted within the budget after 5m",
    ]


def test_explain_says_whose_taint_holds_an_agent_back():
    rules, cilium = (
        graph(rule("a", agents=["x"])),
        {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"},
    )
    known = {"agents/x": daemon_set("x", toleration("a"))}
    report = explained(rules, reconcile(rules, node(taints=[cilium])), known, [])
    assert report.root_cause.startswith("a: DaemonSet agents/x waits for Cilium to lift")
    assert "Do not tolerate it" in report.next_step


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (
            {
                "conditions": [
                    {
                        "type": "PodScheduled",
                        "reason": "Unschedulable",
                        "message": "Insufficient cpu",
                    }
                ]
            },
            "Insufficient cpu",
        ),
        (
            {
                "containerStatuses": [
                    {
                        "name": "c",
                        "lastState": {"terminated": {"exitCode": 3, "message": "no GPU\n"}},
                    }
                ]
            },
            "exit code 3: no GPU",
        ),
    ],
)
def test_explain_passes_on_what_a_pod_says_and_names_a_pod_that_it_may_be_waiting_for(status, said):
    def document(content):
        return decode_pod(json.dumps(content))

    agent = {**pod_doc("p", namespace="agents", nodeName="n"), "status": status}
    agent["metadata"]["ownerReferences"] = [
        {"kind": "DaemonSet", "name": "csi", "controller": True}
    ]
    rules = graph(rule("a", agents=["csi"]), rule("b"))
    subject = reconcile(rules, node())
    known = snapshot_of(
        rules,
        [subject],
        {"agents/csi": KNOWN["agents/csi"]},
        [Pod.of(document(agent), with_details=True)],
    )
    pending = [
        document(pod_doc(name, namespace=where))
        for where, name in (("kube-system", "dns"), ("default", "work"))
    ]
    report = explanation(known, subject, Policy.OFF, pending)
    assert report.root_cause.endswith(said)
    assert [each.cause.split(" is ")[0] for each in report.further_causes] == [
        "pod kube-system/dns",
        "b: condition b",
    ]


def joined(name, rules, turns):
    """`turns` gives the second at which each condition turns True."""
    subject, said = reconcile(rules, node(name)), {}
    for kind, second in turns.items():
        said[kind] = "True"
        subject = reconcile(rules, reporting(subject, **said), observed(NOW + second))
    return subject


def test_timeline_blames_the_slow_gate(golden):
    rules = graph(
        rule("cni"), rule("storage", "cni"), rule("driver", "cni"), rule("test", "*"), now=NOW + 60
    )
    nodes = [
        joined(
            f"gpu-{n}",
            graph(*rules.rules.values()),
            {"cni": 8, "storage": 14, "driver": 55 + n, "test": 56 + n},
        )
        for n in range(3)
    ]
    nodes.append(joined("late", graph(*rules.rules.values()), {"cni": 9}))
    fleet = fleet_timeline(rules, nodes)
    assert (fleet.critical_path, fleet.nodes, fleet.joining) == (["cni", "driver", "test"], 3, 1)
    assert {each.rule: each.seconds.median for each in fleet.gates} == {
        "cni": 8,
        "driver": 48,
        "storage": 6,
        "test": 1,
    }
    views = [timeline.node_view(node_timeline(rules, each)) for each in (nodes[0], nodes[3])]
    golden("timeline.txt", printed(lambda out: out.print(*views, timeline.fleet_view(fleet))))


def test_explain_blames_an_agent_that_does_not_run_on_the_node_for_the_signal_that_it_would_give():
    listed = [{"namespace": "agents", "name": "driver", "require": "WhereItRuns"}]
    rules = graph(rule("a", conditions=None, daemonSets=listed, allocatable={"gpu": 1}))
    report = explained(rules, reconcile(rules, node()), KNOWN, [])
    assert "runs only on nodes with example.com/gpu.present=true" in report.root_cause


def test_a_misspelt_dependency_is_named():
    rules = graph(rule("network"), rule("a", "netwrok"))
    report = explained(rules, reconcile(rules, node(network="True")), {}, [])
    assert report.next_step.startswith('Did you mean "network"?')


def test_status_looks_for_a_misspelt_name_once_for_all_nodes(monkeypatch):
    rules = graph(rule("a", agents=["drivre-of-gpus"]))
    nodes = [reconcile(rules, node(f"n{n}")) for n in range(20)]
    fleet = snapshot_of(rules, nodes, {"agents/driver-of-gpus": daemon_set("driver-of-gpus")})
    monkeypatch.setattr(wording, "get_close_matches", spy := Mock(wraps=wording.get_close_matches))
    (group,) = fleet_report(fleet, [], NOW, policy=Policy.OFF).causes
    assert (len(group.nodes), group.next_step) == (20, 'Did you mean "driver-of-gpus"?')
    assert spy.call_count <= 2  # One is for the rule's own row.
