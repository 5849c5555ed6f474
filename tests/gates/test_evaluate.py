import pytest
from msgspec import convert, structs

from tests.builders import (
    NOW,
    POOL,
    ample_room,
    gate,
    graph,
    node,
    observed,
    reconcile,
    reporting,
    rule,
    taint,
    verdicts_of,
)
from webhook.agents.pod_order import pod_may_go, pod_must_wait
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.wire import timestamp

OLD = 5000


def outcome(rules, subject, name="b", seen=None, previous=None, has_room=ample_room):
    verdict = verdicts_of(rules, subject, seen, previous, has_room)[gate(name)]
    return verdict.state, verdict.reason, verdict.hold is not None


@pytest.mark.parametrize(
    ("age", "a", "b", "expected"),
    [
        (0, "False", "True", ("Waiting", "Blocked", True)),
        (0, "False", "False", ("Waiting", "Blocked", True)),
        (0, "True", "False", ("Active", "Unmet", True)),
        (0, "True", "True", ("Ready", "Met", False)),
        (OLD, "False", "True", ("Ready", "Met", False)),
        (OLD, "False", "False", ("Waiting", "Blocked", True)),
        (OLD, "True", "False", ("Active", "Unmet", True)),
    ],
)
def test_the_state_table(age, a, b, expected):
    assert outcome(graph(rule("a"), rule("b", "a")), node(age=age, a=a, b=b)) == expected


def test_a_missing_dependency_blocks_but_one_that_does_not_select_the_node_does_not():
    assert outcome(graph(rule("b", "typo")), node(b="True"))[0] == "Waiting"
    elsewhere = rule("a", select={"pool": "cpu"})
    assert outcome(graph(elsewhere, rule("b", "a")), node(b="True"))[0] == "Ready"


def test_a_gate_blocks_across_one_that_is_not_governed_on_the_node():
    rules = graph(rule("a"), rule("x", "a", select={"pool": "cpu"}), rule("b", "x"))
    assert outcome(rules, node(b="True"))[0] == "Waiting"


@pytest.mark.parametrize(
    ("spec", "fields", "reason"),
    [
        ({"suspend": True}, {}, "Suspended"),
        ({}, {"labels": {**POOL, names.EXEMPT_LABEL: "true"}}, "Exempt"),
        ({}, {"annotations": {names.MARK_PREFIX + "uid-b": "{}"}}, "Bootstrapped"),
        ({}, {"annotations": {names.MARK_PREFIX + "b": "true"}}, "Bootstrapped"),
    ],
)
def test_ways_past_an_unmet_and_blocked_gate(spec, fields, reason):
    rules = graph(rule("b", "typo", enforcementMode="bootstrap-only", **spec))
    assert outcome(rules, node(taints=[taint("b")], **fields)) == ("Ready", reason, False)


def test_a_continuous_rule_ignores_a_mark():
    assert outcome(graph(rule("b")), node(annotations={names.MARK_PREFIX + "b": ""}))[0] == "Active"


@pytest.mark.parametrize(
    ("policy", "default", "conditions", "state"),
    [
        ("allOf", None, {"x": "True"}, "Active"),
        ("allOf", None, {"x": "True", "y": "False"}, "Ready"),
        ("allOf", "False", {"x": "True"}, "Ready"),
        ("allOf", "False", {"x": "True", "y": "Unknown"}, "Active"),
        ("anyOf", None, {"y": "False"}, "Ready"),
        ("anyOf", None, {"x": "False", "y": "True"}, "Active"),
    ],
)
def test_conditions(policy, default, conditions, state):
    y = {"type": "y", "requiredStatus": "False", **({"defaultStatus": default} if default else {})}
    both = rule(
        "b", conditionPolicy=policy, conditions=[{"type": "x", "requiredStatus": "True"}, y]
    )
    assert outcome(graph(both), node(**conditions))[0] == state


@pytest.mark.parametrize("rule_age", [1, 5, 1000])
@pytest.mark.parametrize("deadline", [1, 10**6])
def test_neither_the_rules_age_nor_its_deadline_says_who_is_joining(rule_age, deadline):
    rules = graph(rule("b", age=rule_age, deadlineSeconds=deadline))
    assert verdicts_of(rules, node())[gate("b")].hold.cause == "Joining"
    assert verdicts_of(rules, node(age=5))[gate("b")].hold.cause == "Silence"
    assert verdicts_of(rules, node(age=5, b="False"))[gate("b")].hold.cause == "Failure"


def test_a_young_node_that_has_passed_is_in_service():
    rules = graph(rule("b", maxDisrupted=0))
    sick = reporting(reconcile(rules, node(b="True")), b="False")
    broke = no_room
    assert outcome(rules, sick, has_room=broke) == ("Deferred", "OverBudget", False)
    assert outcome(rules, node(), has_room=broke) == ("Active", "Unmet", True)


@pytest.mark.parametrize(
    ("ready", "expected"),
    [
        ({"agents/x": {"n"}, "agents/y": {"n"}}, "Met"),
        ({"agents/x": {"n"}, "agents/y": {"other"}}, "GracePeriod"),
        ({"agents/x": set()}, "MissingDaemonSet"),
    ],
)
def test_without_conditions_the_pods_decide(ready, expected):
    rules = graph(rule("b", agents=["x", "y"]))
    assert outcome(rules, node(age=OLD), seen=observed(NOW, ready))[1] == expected


def test_the_grace_period_runs_from_when_we_saw_the_change():
    rules, healthy = graph(rule("b", gracePeriodSeconds=30)), node(age=OLD, b="True")
    sick = reporting(healthy, b="False")
    first = verdicts_of(rules, sick, observed(NOW), verdicts_of(rules, healthy, observed(NOW)))
    noted = reconcile(rules, sick, observed(NOW + 2), first)
    assert first[gate("b")].changes_at == NOW + 2
    assert verdicts_of(rules, noted, observed(NOW + 2))[gate("b")].changes_at == NOW + 30
    assert outcome(rules, sick, seen=observed(NOW + 29), previous=first)[0] == "Deferred"
    assert outcome(rules, sick, seen=observed(NOW + 30), previous=first)[0] == "Active"


def test_a_grace_period_that_was_too_short_to_be_recorded_does_not_begin_again():
    rules, sick = graph(rule("b", gracePeriodSeconds=1)), node(age=OLD, b="False")
    planned = verdicts_of(rules, sick, observed(NOW + 1), verdicts_of(rules, sick))
    assert outcome(rules, sick, seen=observed(NOW + 1), previous=planned)[0] == "Active"


def test_the_record_carries_a_grace_period_to_the_next_leader_and_a_reporters_clock_does_not():
    stamped = {"type": "b", "status": "False", "lastTransitionTime": timestamp(NOW - 100)}
    sick = structs.replace(
        node(age=OLD), conditions=NodeConditions.of([convert(stamped, Reported)], False)
    )
    rules = graph(rule("b", gracePeriodSeconds=30))
    first = verdicts_of(rules, sick)
    assert (first[gate("b")].state, reconcile(rules, sick).record.gates) == ("Deferred", {})
    noted = reconcile(rules, sick, observed(NOW + 2), first)
    assert outcome(rules, noted, seen=observed(NOW + 29))[0] == "Deferred"
    assert outcome(rules, noted, seen=observed(NOW + 30))[0] == "Active"


def test_an_overdue_node_stays_held():
    held = reconcile(rules := graph(rule("b")), node())
    early, late = (verdicts_of(rules, held, observed(NOW + wait))[gate("b")] for wait in (600, 601))
    assert (early.overdue, early.changes_at) == (False, NOW + 601)
    assert (late.overdue, late.state, late.hold.joining) == (True, "Active", True)


@pytest.mark.parametrize(
    ("subject", "waits"),
    [
        (node(), True),
        (node(a="True"), False),
        (node(age=OLD, taints=[taint("b")]), False),
        (node(labels={}), False),
    ],
    ids=["joining and waiting", "its turn", "in service", "not selected"],
)
def test_which_pods_wait_behind_the_scheduling_gate(subject, waits):
    rules = graph(rule("a"), rule("b", "a", agents=["x"]))
    assert pod_must_wait(rules, "agents/x", verdicts_of(rules, subject, observed(NOW))) is waits


def test_a_pod_goes_only_after_the_write_that_lifts_upstream():
    rules = graph(rule("a"), rule("b", "a", agents=["x"]))
    due = reporting(reconcile(rules, node()), a="True")
    verdicts = verdicts_of(rules, due, observed(NOW))
    assert not pod_may_go(rules, "agents/x", due, verdicts)
    assert pod_may_go(rules, "agents/x", reconcile(rules, due), verdicts)


def test_a_daemon_set_that_appears_gets_a_whole_grace_period():
    rules, old = graph(rule("b", agents=["x"])), node(age=OLD)
    missing = verdicts_of(rules, old, observed(NOW))
    appeared = observed(NOW + 3600, {"agents/x": ()})
    assert outcome(rules, old, seen=appeared, previous=missing)[1] == "GracePeriod"


def test_a_transition_time_that_python_cannot_read_counts_as_now():
    odd = Reported("b", "False", last_transition_time="0000-01-01T00:00:00Z")
    sick = structs.replace(node(age=OLD), conditions=NodeConditions.of([odd], False))
    assert outcome(graph(rule("b", gracePeriodSeconds=30)), sick)[1] == "GracePeriod"
