"""Why a hold begins, and what ends it."""

import pytest
from msgspec.structs import replace

from tests.builders import (
    NOW,
    READY,
    admit,
    daemon_set,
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
from webhook.gates import joining, plan
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.node import News
from webhook.objects.record import NO_RECORD
from webhook.rules.graph import Graph

A = gate("a")
HEALTHY_IF_ABSENT = [
    {"type": "a", "requiredStatus": "False", "defaultStatus": "False"},
    {"type": "never", "requiredStatus": "False", "defaultStatus": "False"},
]


def working(**fields):
    return node(age=9, **fields)


def test_a_rule_that_comes_while_a_node_is_held_at_its_first_gate_is_joined():
    held = reconcile(graph(rule("a")), node())
    both = graph(rule("a"), rule("b", age=0))
    assert reconcile(both, held).record.held[gate("b")].cause == "Joining"
    opened = reconcile(graph(rule("a")), reporting(held, a="True"))
    assert reconcile(both, opened).record.held[gate("b")].cause == "Silence"


@pytest.mark.parametrize(("age", "arrives"), [(600, True), (601, False)])
def test_a_label_makes_a_node_join_only_in_its_first_ten_minutes(age, arrives):
    old, new = node(age=age, labels={}), replace(node(age=1), created=None)
    assert (joining.news_of(graph(rule("a")), old, new, observed()).arriving_at == {A}) is arrives


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
def test_a_node_that_has_been_open_is_evicted_only_within_the_budget(effect):
    rules, key = graph(rule("a", effect=effect)), gate("a", effect)
    relabelled = replace(working(), news=News(frozenset([key])))
    freed_by_hand = reconcile(rules, node()).without_taint(key)
    for subject in (relabelled, freed_by_hand):
        assert verdicts_of(rules, subject, has_room=no_room)[key].tainted == (
            effect == "NoSchedule"
        )
        hold = verdicts_of(rules, subject)[key].hold
        assert (hold.cause, hold.place == key) == ("Joining", effect == "NoExecute")


def test_skip_leaves_a_node_alone_until_it_has_met_the_rule():
    rules = graph(rule("a", existingNodes="Skip"))
    old = working(a="False")
    assert (reconcile(rules, old).taints, reconcile(rules, old).record.gates) == ({}, {})
    met = reconcile(rules, reporting(old, a="True"))
    assert list(reconcile(rules, reporting(met, a="False")).taints) == [A]
    assert list(reconcile(rules, node()).taints) == [A]
    assert reconcile(rules, reconcile(graph(rule("a")), working())).taints == {}


def test_a_met_gates_taint_that_turns_up_is_lifted_though_its_upstream_is_unmet():
    """cilium 19890."""
    rules = graph(rule("up", gracePeriodSeconds=60), rule("a", "up"))
    assert reconcile(rules, working(taints=[taint("a")], a="True")).taints == {}
    adopted = reconcile(rules, working(taints=[taint("a")], a="False"))
    assert list(adopted.taints) == [A]
    assert reconcile(rules, reporting(adopted, a="True")).taints == {}


def test_a_hold_that_a_report_began_ends_only_by_a_report():
    """NVSentinel 1876."""
    rules = graph(rule("a", conditions=HEALTHY_IF_ABSENT))
    assert reconcile(rules, working()).taints == {}
    vanished = reconcile(rules, reporting(reconcile(rules, working(a="True"))))
    assert list(vanished.taints) == [A]
    assert reconcile(rules, reporting(vanished, a="False")).taints == {}


def test_a_pod_must_be_ready_for_its_min_ready_seconds():
    """istio 55968."""
    rules, agent = graph(rule("a", agents=["x"], enforcementMode="bootstrap-only")), daemon_set("x")
    known = {"agents/x": replace(agent, spec=replace(agent.spec, min_ready_seconds=30))}
    subject = node()
    for seconds, ready, held in [(0, 1, 1), (1, 0, 1), (2, 1, 1), (31, 1, 1), (32, 1, 0)]:
        seen = replace(observed(NOW + seconds, {"agents/x": ["n"] * ready}), daemon_sets=known)
        subject = reconcile(rules, subject, seen)
        assert (len(subject.taints), len(subject.marks)) == (held, 1 - held)


def test_we_wait_ever_longer_to_put_back_a_taint_that_keeps_being_removed():
    rules = graph(rule("a"))
    subject, put_back_at = reconcile(rules, node()), []
    for second in range(70):
        subject = reconcile(rules, subject.without_taint(A), observed(NOW + second))
        put_back_at += [second] * (A in subject.taints)
    assert put_back_at == [0, 1, 2, 4, 8, 16, 32, 64]
    assert subject.record.troubles[A].contested(NOW + 70)
    assert not subject.record.troubles[A].contested(NOW + 700)


def test_a_hold_lingers_for_a_moment_after_its_rule():
    held = reconcile(graph(rule("a")), node())
    assert reconcile(Graph([], NOW, {A: NOW + 5}), held) == held
    assert reconcile(Graph([], NOW + 5, {A: NOW + 5}), held).taints == {}


def test_our_cordon_is_undone_after_the_record_was_lost():
    rules = graph(rule("a", cordon=True))
    lost = reconcile(rules, replace(reconcile(rules, working(a="False")), record=NO_RECORD))
    assert lost.unschedulable
    well = reconcile(rules, reporting(lost, a="True"))
    assert (well.unschedulable, well.labels) == (False, working().labels | READY)


@pytest.mark.parametrize(
    ("change", "gated"),
    [
        ({}, False),
        ({"machine_id": ""}, False),
        ({"name": "copy"}, True),
        ({"machine_id": "other"}, True),
    ],
    ids=["restored", "restored without its status", "copied", "a new machine"],
)
def test_marks_count_only_on_the_machine_that_earned_them(change, gated):
    rules = graph(rule("a", enforcementMode="bootstrap-only"), rule("b", effect="NoExecute"))
    finished = reconcile(rules, replace(working(a="True", b="True"), machine_id="m"))
    created = admit(rules, replace(reporting(finished), **change))
    assert (len(created.taints), len(created.marks)) == ((2, 0) if gated else (0, 1))


@pytest.mark.parametrize("held_first", [False, True])
def test_skip_does_not_excuse_a_new_node_whose_waiver_has_ended(held_first):
    base = rule("a", existingNodes="Skip")
    waiving = graph(base, rule("waiver", key="a", priority=1, suspend=True))
    waived = reconcile(waiving, reconcile(graph(base), node()) if held_first else node())
    assert waived.taints == {}
    checked = reconcile(graph(base), waived)
    assert list(reconcile(graph(base), checked).taints) == [A]
    assert reconcile(graph(base), reconcile(waiving, working())).taints == {}


def test_a_new_evicting_rule_spares_the_agents_on_a_joining_node_while_another_gate_holds_it():
    evicting = gate("b", "NoExecute")
    rules, unsafe = graph(rule("a"), rule("b", effect="NoExecute")), observed(unsafe={evicting})
    waiting = reconcile(rules, reconcile(graph(rule("a")), node()), unsafe)
    assert (list(waiting.taints), reconcile(rules, waiting, unsafe)) == ([A], waiting)
    assert list(reconcile(rules, waiting).taints) == [A, evicting]
    assert list(reconcile(rules, reporting(waiting, a="True"), unsafe).taints) == [evicting]


@pytest.mark.parametrize("record", [None, '{"passed":["readiness.k8s.io/a:NoExecute"]}'])
def test_a_working_node_under_an_evicting_rule_is_known_again_after_a_restore(record):
    rules = graph(rule("a", effect="NoExecute"))
    known = reconcile(rules, working(a="True", annotations=record and {names.RECORD: record}))
    assert admit(rules, reporting(known)).taints == {}


def test_a_node_that_is_restored_while_we_are_down_is_not_new():
    finished = reconcile(graph(rule("a")), node(a="True"))
    assert replace(finished, registering=True).unopened
    assert not replace(finished, registering=True, created=NOW + 3600).unopened


def test_the_start_of_a_grace_period_is_written_once():
    rules, subject = graph(rule("a", gracePeriodSeconds=60)), working()
    first = verdicts_of(rules, subject, observed(NOW + 0.3))
    noted = reconcile(rules, subject, observed(NOW + 3), first)
    assert noted != subject
    assert reconcile(rules, noted, observed(NOW + 3.4)) == noted


def test_a_taint_that_may_not_be_lifted_costs_no_write_at_each_retry():
    rules = graph(rule("a"))
    subject = reporting(reconcile(rules, node()), a="True")
    versions = []
    for now in (NOW + 10, NOW + 20):
        subject = plan.around_refusals(
            subject, reconcile(rules, subject, observed(now)), {A: "no"}, now
        )
        versions.append(subject)
    assert versions[0] == versions[1]
