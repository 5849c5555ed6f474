"""What status and explain print, and how cluster commands fail."""

import io
import json

import pytest
from rich.console import Console

from tests.builders import (
    NOW,
    POOL,
    daemon_set,
    graph,
    node,
    observed,
    reconcile,
    reporting,
    rule,
    snapshot_of,
    taint,
)
from webhook.cli import explain, status
from webhook.gates.subject import no_room
from webhook.objects.pod import Pod
from webhook.reports.checks import Check, rollout_check
from webhook.reports.explanation import explanation
from webhook.reports.fleet_health import fleet_report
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
HELD = reconcile(graph(*RULES), node("gpu-17", cni="True"))


def explained(rules, subject, daemon_sets, pods):
    known = snapshot_of(rules, [subject], daemon_sets, pods)
    return explanation(known, subject, no_room, backstop_on=False)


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
    report = fleet_report(fleet, checks, LATER.now, backstop_on=True)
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
            node(taints=[{"key": "x", "effect": "NoSchedule"}]),
            "taint x:NoSchedule is not a gate",
        ),
        ([rule("a")], node(labels=POOL, a="True"), None),
    ],
)
def test_the_root_cause(rules, subject, cause):
    rules = graph(*rules)
    assert explained(rules, reconcile(rules, subject), KNOWN, []).root_cause == cause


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
