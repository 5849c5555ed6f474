"""Reboots, recoveries, old evidence and deadlines."""

import pytest
from msgspec.structs import replace

from tests.builders import (
    NOW,
    daemon_set,
    gate,
    graph,
    node,
    observed,
    reconcile,
    reporting,
    rule,
    verdicts_of,
)
from webhook.fleet.counts import FleetCounts
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.pod import DaemonSetPods, Pod
from webhook.objects.wire import timestamp
from webhook.rules.listings import resolved
from webhook.signals.csi_drivers import CSI_NODES, CsiNode

A, B = gate("a"), gate("b")
ONCE = {"enforcementMode": "bootstrap-only"}


def with_pod(seconds=0, run=1, created=NOW):
    pod = Pod("agents/p", "1", "n", "agents/x", ready=True, started=True, created=created, run=run)
    return replace(observed(NOW + seconds), pods={"agents/x": DaemonSetPods([pod])})


def booted(subject, boot):
    return replace(subject, boot_id=boot)


def said_at(subject, second, **statuses):
    when = timestamp(NOW + second)
    said = [Reported(kind, status, last_heartbeat_time=when) for kind, status in statuses.items()]
    return replace(subject, conditions=NodeConditions.of(said, False))


@pytest.mark.parametrize("renewed", ["by the kubelet", "by time"])
def test_a_reboot_closes_a_passed_gate_until_its_pod_is_known_to_be_ready_again(renewed):
    rules = graph(rule("a", agents=["x"], **ONCE))
    passed = reconcile(rules, booted(node(age=9), "1"), with_pod())
    assert (passed.taints, len(passed.marks)) == ({}, 1)
    closed = reconcile(rules, booted(passed, "2"), with_pod())
    assert closed.record.held[A].cause == "Recheck"
    assert list(reconcile(rules, closed, with_pod(29)).taints) == [A]
    seen = with_pod(1, run=2) if renewed == "by the kubelet" else with_pod(30)
    assert reconcile(rules, closed, seen).taints == {}


def test_what_starts_no_recheck():
    by_pod = graph(rule("a", agents=["x"]))
    first_seen = reconcile(
        by_pod, booted(reconcile(by_pod, node(age=9), with_pod()), "1"), with_pod()
    )
    assert first_seen.taints == {}
    assert reconcile(by_pod, booted(first_seen, "2"), observed()).taints == {}
    tester = {"agents/x": daemon_set("x", nodeSelector={names.go_signal("a"): "true"})}
    assert resolved(graph(rule("a", "*", agents=["x"])), tester).rules["a"].rechecks == ()
    assert rule("a").rechecks == rule("a", agents=["x"], recheckAfter=[]).rechecks == ()


def test_after_a_recheck_a_condition_must_be_reported_anew():
    rules = graph(rule("a", recheckAfter=["Reboot"]))
    passed = reconcile(rules, said_at(booted(node(age=9), "1"), 0, a="True", Ready="True"))
    closed = reconcile(rules, booted(passed, "2"))
    assert list(reconcile(rules, closed, observed(NOW + 500)).taints) == [A]
    assert reconcile(rules, said_at(closed, 5, a="True")).taints == {}


def test_a_reboot_evicts_only_within_the_budget_and_no_other_rules_mistake_prolongs_it():
    rules = graph(rule("a", "typo", agents=["x"], effect="NoExecute"))
    rebooted = booted(reconcile(rules, booted(node(age=9), "1"), with_pod()), "2")
    (verdict,) = verdicts_of(rules, rebooted, with_pod(), has_room=no_room).values()
    assert (verdict.state, verdict.tainted) == ("Deferred", False)
    closed = reconcile(rules, rebooted, with_pod())
    assert (len(closed.taints), reconcile(rules, closed, with_pod(run=2)).taints) == (1, {})


def test_a_pod_from_before_the_node_registered_does_not_open_its_gate():
    rules, leftover = graph(rule("a", agents=["x"])), with_pod(created=NOW - 50)
    held = reconcile(rules, node(), leftover)
    assert list(held.taints) == [A]
    assert reconcile(rules, held, with_pod(run=2, created=NOW - 50)).taints == {}


def test_a_recovering_node_proves_itself_and_keeps_its_place_meanwhile():
    rules = graph(rule("a", maxDisrupted=1), rule("b", "a", recheckAfter=["Recovery"], **ONCE))
    passed = reconcile(rules, said_at(node(age=9), 0, a="True", b="True"))
    sick = reconcile(rules, said_at(passed, 0, a="False", b="True"))
    assert list(sick.taints) == [A, B]
    mended = reconcile(rules, said_at(sick, 0, a="True", b="True"))
    assert (list(mended.taints), names.go_signal("b") in mended.labels) == ([B], True)
    counts = FleetCounts()
    counts.assess(rules, mended, observed(), rules.gates)
    next_sick = node("m", age=9, a="False", b="True")
    assert counts.assess(rules, next_sick, observed(), rules.gates)[A].reason == "OverBudget"
    assert reconcile(rules, said_at(mended, 9, a="True", b="True")).taints == {}


def test_a_rule_must_stay_met_for_its_stable_seconds():
    """node-problem-detector 304."""
    rules, subject = graph(rule("a", stableSeconds=30)), node(age=9)
    for second, status, held in [
        (0, "False", 1),
        (5, "True", 1),
        (7, "False", 1),
        (9, "True", 1),
        (38, "True", 1),
        (39, "True", 0),
    ]:
        subject = reconcile(rules, reporting(subject, a=status), observed(NOW + second))
        assert len(subject.taints) == held


def test_the_deadline_runs_from_a_gates_own_turn():
    rules = graph(rule("a", deadlineSeconds=10), rule("b", "a", deadlineSeconds=10))

    def overdue(subject, second):
        verdicts = verdicts_of(rules, subject, observed(NOW + second))
        return [each.rule.name for each in verdicts.values() if each.overdue]

    late = reconcile(rules, reconcile(rules, node()), observed(NOW + 47))
    assert (overdue(late, 47), late.labels[names.OVERDUE_LABEL]) == (["a"], "true")
    moved_on = reconcile(rules, reporting(late, a="True"), observed(NOW + 47))
    assert (overdue(moved_on, 57), overdue(moved_on, 58)) == ([], ["b"])
    assert names.OVERDUE_LABEL not in moved_on.labels


@pytest.mark.parametrize("spec", [{"dependsOn": ["typo"]}, {"agents": ["absent"]}])
def test_a_node_that_waits_for_the_rules_own_fault_is_overdue_but_not_labelled_or_released(spec):
    rules, later = graph(rule("a", onDeadline="Release", **spec)), observed(NOW + 601)
    held = reconcile(rules, reconcile(rules, node()), later)
    assert verdicts_of(rules, held, later)[A].overdue
    assert (list(held.taints), names.OVERDUE_LABEL in held.labels) == ([A], False)


def test_a_release_at_the_deadline_is_no_pass_and_stands_until_the_rule_is_met():
    rules, later = graph(rule("a", onDeadline="Release", **ONCE)), observed(NOW + 601)
    released = reconcile(rules, reconcile(rules, node(a="False")), later)
    assert (released.taints, released.marks, released.record.released) == ({}, {}, {A})
    assert reconcile(rules, released, later) == released
    met = reconcile(rules, reporting(released, a="True"), later)
    assert (len(met.marks), met.record.released) == (1, set())
    sick = reconcile(rules, node(age=9, a="False"))
    assert list(reconcile(rules, sick, later).taints) == [A]


def test_a_csi_driver_gets_time_to_register_again_after_a_reboot():
    rules = graph(rule("a", conditions=None, csiDrivers=["d"]))

    def listed(seconds):
        known = {CSI_NODES.path: {"n": [CsiNode("n", "1", "", ("d",))]}}
        return replace(observed(NOW + seconds), node_objects=known)

    closed = reconcile(
        rules, booted(reconcile(rules, booted(node(age=9), "1"), listed(0)), "2"), listed(0)
    )
    assert [len(reconcile(rules, closed, listed(each)).taints) for each in (29, 30)] == [1, 0]


def test_a_turn_begins_only_once_its_daemon_set_exists():
    rules = graph(rule("a", agents=["x"], onDeadline="Release"))
    appeared = observed(NOW + 3600, {"agents/x": []})
    held = reconcile(rules, reconcile(rules, node()), appeared)
    assert (list(held.taints), names.OVERDUE_LABEL in held.labels) == ([A], False)


def test_old_evidence_does_not_turn_a_release_into_a_pass():
    rules, later = (
        graph(rule("a", recheckAfter=["Reboot"], onDeadline="Release")),
        observed(NOW + 601),
    )
    passed = reconcile(rules, said_at(booted(node(age=9), "1"), 0, a="True"))
    released = reconcile(rules, reconcile(rules, booted(passed, "2")), later)
    assert list(reconcile(rules, released, later).record.released) == [A]
    assert reconcile(rules, said_at(released, 5, a="True"), later).record.released == set()
