from collections import Counter

import msgspec
import pytest

from tests.builders import NOW, daemon_set, graph, node, reporting, rule, taint
from webhook.rules import names, plan
from webhook.rules.aliases import Aliases
from webhook.rules.ledger import Ledger
from webhook.rules.policy import AliasPool
from webhook.rules.state import World
from webhook.rules.status import rule_status

WORLD = World(NOW)
KNOWN = {"agents/manual": daemon_set("manual")}
MANUAL = [{"namespace": "agents", "name": "manual", "injectTolerations": False}]


def assess(ledger, rules, nodes):
    for each in nodes:
        ledger.assess(rules, each, WORLD, complete=False)
    return [plan.reconciled(rules, n, ledger.assess(rules, n, WORLD, True), WORLD) for n in nodes]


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
    results = assess(Ledger(), graph(rule("a", **spec)), sick(10) + sick(90, age=0))
    assert sum(bool(each.taints) for each in results[:10]) == expected
    assert all(each.taints for each in results[10:])


def test_a_place_is_freed_only_once_the_node_is_seen_released():
    ledger, rules = Ledger(), graph(only := rule("a", maxDisrupted=1))
    out, _ = assess(ledger, rules, sick(2))
    (released,) = assess(ledger, rules, [reporting(out, a="True")])
    assert ledger.room(only) == 0
    assess(ledger, rules, [released])
    assert ledger.room(only) == 1


def status_of(subject, nodes, *others):
    ledger, rules = Ledger(), graph(subject, *others)
    assess(ledger, rules, nodes)
    return rule_status(rules, subject, ledger, {each.name: each for each in nodes}, KNOWN, NOW)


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


def hand_out(count, aliases=None, **pool):
    aliases, pools = aliases or Aliases(), [msgspec.convert(pool, AliasPool)]
    return [aliases.named(n, pools, True).labels.get(names.ALIAS_LABEL) for n in sick(count)]


def test_aliases_follow_their_order_and_run_out():
    assert hand_out(4, names=["b", "c", "a"]) == ["a", "b", "c", None]
    assert hand_out(2, names=["b", "c", "a"], order="Descending") == ["c", "b"]
    letters = list("abcdefghij")
    shuffled = hand_out(10, names=letters, order="Random")
    assert sorted(shuffled) == letters != shuffled


def test_hashed_aliases_are_unique_and_fit_a_label():
    given = hand_out(50, names=["a" * 63], hashSuffix=True)
    assert len(set(given)) == 50
    assert {len(each) for each in given} == {63}


def test_a_deleted_node_frees_its_alias_for_one_that_went_without():
    hand_out(2, aliases := Aliases(), names=["a"])
    assert aliases.due() == []
    aliases.forget("n5000-0")
    assert aliases.due() == ["n5000-1"]
