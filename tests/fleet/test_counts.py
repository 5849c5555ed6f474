import itertools
from collections import Counter

import pytest

from tests.builders import (
    NOW,
    POOL,
    daemon_set,
    graph,
    node,
    observed,
    reporting,
    rule,
    snapshot_of,
    taint,
)
from tests.fleet.model import Model
from webhook.fleet.counts import FleetCounts
from webhook.fleet.preview import Preview
from webhook.fleet.rule_status import rule_status
from webhook.gates import plan
from webhook.objects import names

SEEN = observed(NOW)
KNOWN = {"agents/manual": daemon_set("manual")}
MANUAL = [{"namespace": "agents", "name": "manual", "injectTolerations": False}]


def assess(counts, rules, nodes):
    for each in nodes:
        counts.assess(rules, each, SEEN, grants=())
    return [
        plan.reconciled(rules, n, counts.assess(rules, n, SEEN, rules.gates), NOW) for n in nodes
    ]


def sick(count, age=5000):
    return [node(f"n{age}-{n}", age=age, a="False") for n in range(count)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, 3),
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
    counts, rules = FleetCounts(), graph(rule("a", maxDisrupted=1))
    out, waiting = assess(counts, rules, sick(2))
    (released,) = assess(counts, rules, [reporting(out, a="True")])
    assert list(counts.budgets.next_in_line(rules, rules.gates)) == []
    assess(counts, rules, [released])
    assert list(counts.budgets.next_in_line(rules, rules.gates)) == [waiting.name]


def taken(rules, nodes):
    return [each.name for each in assess(FleetCounts(), graph(*rules), nodes) if each.taints]


def fleet(count, prefix="n", **fields):
    return [node(f"{prefix}{n:02}", age=9, **fields) for n in range(count)]


def test_nodes_that_report_nothing_go_out_one_at_a_time_unless_the_budget_is_set():
    assert len(taken([rule("a")], fleet(20))) == 1
    assert len(taken([rule("a")], fleet(20, a="Unknown"))) == 1
    assert len(taken([rule("a", maxDisrupted=7)], fleet(20))) == 7
    assert len(taken([rule("a")], fleet(10) + fleet(10, "sick", a="False"))) == 5


def test_default_budgets_do_not_add_up_and_set_ones_do():
    nodes = [
        each
        for name in "abcd"
        for each in fleet(3, name, **dict.fromkeys("abcd", "True") | {name: "False"})
    ]
    assert len(taken([rule(name, cordon=True) for name in "abcd"], nodes)) == 3
    assert len(taken([rule(name, maxDisrupted="25%") for name in "abcd"], nodes)) == 12


def test_a_node_that_is_out_needs_no_new_place_but_no_rule_passes_its_own_budget():
    rules = graph(rule("a", maxDisrupted="100%"), rule("b"))
    out = assess(FleetCounts(), rules, fleet(12, a="False", b="False"))
    assert Counter(len(each.taints) for each in out) == {2: 3, 1: 9}


def test_default_rules_keep_no_more_than_their_share_of_what_a_set_budget_took_out():
    rules = graph(rule("a", maxDisrupted="100%"), rule("b"), rule("c"))
    nodes = fleet(6, "b", a="False", b="False", c="True")
    nodes += fleet(6, "c", a="False", b="True", c="False")
    out = assess(counts := FleetCounts(), rules, nodes)
    assert all(each.taints for each in out)
    recovered = assess(counts, rules, [reporting(each, a="True") for each in out])
    assert sum(bool(each.taints) for each in recovered) == 3


def test_the_share_is_of_the_ready_nodes_and_no_hold_begins_on_a_dead_one():
    dead, sick = fleet(8, "dead", a="False", Ready="Unknown"), fleet(4, "sick", a="False")
    assert taken([rule("a")], dead + sick) == ["sick00"]
    assert len(taken([rule("a", maxDisrupted="50%")], dead + sick)) == 6


@pytest.mark.parametrize(
    ("spec", "expected"),
    [({}, 25), ({"suspend": True}, 25), ({"maxDisrupted": 13}, 38), ({"maxDisrupted": 0}, 25)],
)
def test_a_rule_for_half_of_the_nodes_adds_to_the_quarter_only_by_its_own_budget(spec, expected):
    inner = {**POOL, "zone": "a"}
    nodes = fleet(50, "a", a="False") + fleet(50, "b", labels=inner, a="False", b="False")
    assert len(taken([rule("a"), rule("b", select=inner, **spec)], nodes)) == expected


@pytest.mark.parametrize(("suspend", "expected"), [(False, 1), (True, 4)])
def test_a_rule_protects_its_few_nodes_from_a_rule_for_many(suspend, expected):
    inner = {**POOL, "zone": "a"}
    nodes = fleet(4, "few", labels=inner, a="False", b="True") + fleet(96, a="True")
    assert len(taken([rule("a"), rule("b", select=inner, suspend=suspend)], nodes)) == expected


def test_a_silent_node_that_has_died_keeps_its_place_and_lets_the_next_one_go_out():
    counts, rules = FleetCounts(), graph(rule("a"))
    first, *rest = assess(counts, rules, fleet(9))
    out = assess(counts, rules, [reporting(first, Ready="Unknown"), *rest])
    assert [each.name for each in out if each.taints] == ["n00", "n01"]
    assert counts.budgets.in_the_way(rules, "a") == ["n00", "n01"]


def test_no_count_is_kept_of_a_rule_that_is_gone():
    counts, nodes = FleetCounts(), fleet(2, a="False")
    for name in "abc":
        assess(counts, graph(rule(name, key="a")), nodes)
    counts.take_changed()
    assert list(counts.by_rule) == ["c"]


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
        "riskyOperations": 1,
        "summary": "3 taints to add, 1 to remove, 5 deferred by maxDisrupted, "
        "1 node without a condition",
    }


def test_a_gate_that_keeps_no_work_off_does_not_count_as_having_a_node_out():
    soft = rule("a", effect="PreferNoSchedule", maxDisrupted="100%")
    nodes = [
        each
        for name in "bcde"
        for each in fleet(3, name, **dict.fromkeys("bcde", "True") | {name: "False"})
    ]
    out = assess(FleetCounts(), graph(soft, *(rule(name, cordon=True) for name in "bcde")), nodes)
    assert sum(each.unschedulable for each in out) == 3


def test_held_nodes_keep_their_places_through_a_spell_of_not_ready():
    model = Model(lambda machine, old: None)
    for n in range(12):
        model.register(f"n{n}", "gpu")
        model.report(f"n{n}", a="False")
    model.settle()
    model.write_rule("a", rule("a", effect="NoExecute"))

    def held():
        model.settle()
        return [name for name, each in model.machines.items() if not each.open]

    away = held()
    assert len(away) == 3
    for status in ("Unknown", "True"):
        for name in away:
            model.report(name, Ready=status)
        assert held() == away


def test_a_preview_ends_when_one_rules_grant_changes_anothers_claim():
    def said(n):
        return {"a": str(n != 7), "b": str(n != 7), "c": str(n > 1), "old": str(n != 6)}

    was = rule("b", maxDisrupted=1, conditions=[{"type": "old", "requiredStatus": "True"}])
    nodes = [node(f"n{n}", age=9, **said(n)) for n in range(8)]
    nodes = assess(FleetCounts(), graph(rule("a"), was, rule("c")), nodes)
    edit = rule("b", maxDisrupted=1)
    preview = Preview(snapshot_of(graph(rule("a"), edit, rule("c")), nodes), edit, NOW)
    assert len(list(itertools.islice(preview.steps(), 1000))) < 100
    # Rule c has used up the shared budget, so a cannot hold the node that b takes out.
    assert [each.split(" in service")[0] for each in preview.warnings(exact=True)] == [
        'rule "b" will taint 1 node',
    ]


def test_the_manuals_worked_example_of_budgets():
    def out_and_deferred(nodes):
        tainted = sum(bool(each.taints) for each in nodes)
        return tainted, sum(names.READY_LABEL not in each.labels for each in nodes) - tainted

    def after_a_while(nodes):
        for seconds in (0, 5):
            for grants in ((), rules.gates):
                seen = observed(NOW + seconds)
                verdicts = [counts.assess(rules, each, seen, grants) for each in nodes]
            nodes = [
                plan.reconciled(rules, *each, seen.now)
                for each in zip(nodes, verdicts, strict=True)
            ]
        return nodes

    gpu = POOL | {"gpu": "yes"}
    rules, counts = graph(rule("health"), rule("gpu", select=gpu)), FleetCounts()
    gpus = [node(f"g{n}", 5000, labels=gpu, health="True", gpu=str(n >= 8)) for n in range(20)]
    nodes = after_a_while(gpus + [node(f"n{n}", 5000, health="True") for n in range(80)])
    assert out_and_deferred(nodes) == (5, 3)
    nodes[-30:] = [reporting(each, health="False") for each in nodes[-30:]]
    assert out_and_deferred(after_a_while(nodes)) == (25, 13)
    counts = FleetCounts()
    assert out_and_deferred(after_a_while([node(f"n{n}", 5000) for n in range(100)])) == (1, 99)
