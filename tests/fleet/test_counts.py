from collections import Counter

import pytest

from tests.builders import (
    NOW,
    daemon_set,
    graph,
    node,
    observed,
    reporting,
    rule,
    snapshot_of,
    taint,
)
from webhook.fleet.counts import FleetCounts
from webhook.fleet.rule_status import rule_status
from webhook.gates import plan

SEEN = observed(NOW)
KNOWN = {"agents/manual": daemon_set("manual")}
MANUAL = [{"namespace": "agents", "name": "manual", "injectTolerations": False}]


def assess(counts, rules, nodes):
    for each in nodes:
        counts.assess(rules, each, SEEN, complete=False)
    return [plan.reconciled(rules, n, counts.assess(rules, n, SEEN, True), SEEN) for n in nodes]


def sick(count, age=5000):
    return [node(f"n{age}-{n}", age=age) for n in range(count)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, 10),
        ({"cordon": True}, 3),
        ({"effect": "NoExecute"}, 3),
        ({"maxDisrupted": 2}, 2),
        ({"maxDisrupted": "1%"}, 1),
        ({"maxDisrupted": 0}, 0),
        ({"cordon": True, "maxDisrupted": "100%"}, 10),
    ],
)
def test_the_budget_limits_nodes_in_service_and_never_counts_joining_ones(spec, expected):
    results = assess(FleetCounts(), graph(rule("a", **spec)), sick(10) + sick(90, age=0))
    assert sum(bool(each.taints) for each in results[:10]) == expected
    assert all(each.taints for each in results[10:])


def test_a_place_is_freed_only_once_the_node_is_seen_released():
    counts, rules = FleetCounts(), graph(only := rule("a", maxDisrupted=1))
    out, _ = assess(counts, rules, sick(2))
    (released,) = assess(counts, rules, [reporting(out, a="True")])
    assert counts.room(only) == 0
    assess(counts, rules, [released])
    assert counts.room(only) == 1


def status_of(subject, nodes, *others):
    counts, rules = FleetCounts(), graph(subject, *others)
    assess(counts, rules, nodes)
    return rule_status(snapshot_of(rules, nodes, KNOWN), subject, counts, NOW)


def test_a_status_counts_every_node_and_lists_twenty():
    status = status_of(rule("b", "a"), [*sick(30, age=0), node(a="True", b="True")], rule("a"))
    assert Counter(status["nodes"]) == Counter(selected=31, waiting=30, ready=1)
    assert len(status["nodeEvaluations"]) == 20
    assert status["activeSelector"] == "active.readiness.k8s.io/b=true"
    assert [each["key"] for each in status["tolerations"]] == ["readiness.k8s.io/b"]


@pytest.mark.parametrize(
    ("subject", "others", "reason"),
    [
        (rule("a", "b"), [rule("b", "a")], "Cycle"),
        (rule("a", age=1), [rule("b", key="a")], "Conflict"),
        (rule("a", "typo"), [], "MissingDependency"),
        (rule("a", agents=["x"]), [], "MissingDaemonSet"),
        (rule("a", effect="NoExecute", daemonSets=MANUAL), [], "AwaitingTolerations"),
        (rule("a", priority="high"), [], "Invalid"),
    ],
)
def test_an_unsound_rule_says_why(subject, others, reason):
    (ready,) = status_of(subject, [], *others)["conditions"]
    assert (ready["status"], ready["reason"]) == ("False", reason)


def test_dry_run_results_come_from_the_real_verdicts():
    nodes = [*sick(7), node("tainted", age=5000, taints=[taint("a")], a="True"), node("new")]
    results = status_of(rule("a", dryRun=True, cordon=True), nodes)["dryRunResults"]
    assert results == {
        "affectedNodes": 9,
        "taintsToAdd": 3,
        "taintsToRemove": 1,
        "riskyOperations": 8,
        "summary": "3 taints to add, 1 to remove, 5 deferred by maxDisrupted, "
        "8 nodes without a condition",
    }
