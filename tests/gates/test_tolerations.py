import msgspec
import pytest

from tests.builders import (
    WILDCARD,
    daemon_set,
    daemon_set_doc,
    gate,
    graph,
    rule,
    snapshot_of,
    toleration,
)
from webhook.fleet.snapshot import Snapshot
from webhook.gates.daemonset_warnings import daemon_set_warnings
from webhook.gates.tolerations import inject
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import Pod
from webhook.objects.taints import Toleration

OWN = {"key": "own", "operator": "Exists"}
DIAMOND = [
    rule("a", agents=["a"]),
    rule("b", "a", agents=["b", "both"]),
    rule("c", "a", agents=["c"]),
    rule("d", "b", agents=["d"]),
    rule("e", "c", "d", agents=["e", "both"]),
]


def unprotected(rules, daemon_sets):
    return set(snapshot_of(rules, daemon_sets=daemon_sets).at_risk)


def added(rules, subject):
    return "".join(each.partition("/")[2][0] for each in inject(rules, subject).added)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a", "abcde"), ("b", "bcde"), ("d", "cde"), ("e", "e"), ("both", "bcde"), ("other", "")],
)
def test_a_daemon_set_tolerates_all_but_its_upstream(name, expected):
    assert added(graph(*DIAMOND), daemon_set(name)) == expected


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (WILDCARD, ""),
        ({"operator": "Exists", "effect": "NoSchedule"}, ""),
        ({"operator": "Exists", "effect": "NoExecute"}, "cde"),
        ({"key": "readiness.k8s.io/c"}, "de"),
        ({"key": "readiness.k8s.io/c", "value": "other"}, "cde"),
    ],
)
def test_what_is_already_tolerated_is_left_out(own, expected):
    assert added(graph(*DIAMOND), daemon_set("d", own)) == expected


@pytest.mark.parametrize(
    "other",
    [
        [rule("x", select={"pool": "cpu"})],
        [rule("x", dryRun=True)],
        [
            rule("x", select={"pool": "cpu"}),
            rule("w", key="x", select={"z": "1"}, priority=1, suspend=True),
        ],
    ],
    ids=["other nodes", "dry run", "waiver"],
)
def test_gates_that_cannot_hold_its_nodes_are_left_out(other):
    assert added(graph(rule("a", agents=["a"]), *other), daemon_set("a")) == "a"


def test_ours_goes_before_a_timed_toleration_that_would_get_the_pod_evicted():
    timed = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}
    rules = graph(rule("a", effect="NoExecute", agents=["a"]))
    assert inject(rules, daemon_set("a", timed)).tolerations[0] == Toleration.of(
        gate("a", "NoExecute")
    )


def test_leftovers_go_only_when_the_owner_changes_the_template():
    rules = graph(rule("a", agents=["a"]))
    old = daemon_set("a", toleration("gone"), OWN, toleration("a"), added=[gate("a"), gate("gone")])
    assert (
        inject(rules, daemon_set("a", OWN), old, same_template=True).tolerations == old.tolerations
    )
    assert inject(rules, daemon_set("a", OWN), old, same_template=False).added == [gate("a")]
    assert inject(rules, daemon_set("a"), old, same_template=True).added == [gate("a")]


def test_the_owners_own_gate_toleration_is_never_taken_for_ours():
    result = inject(graph(), old := daemon_set("a", toleration("x")), old, same_template=False)
    assert result == (old.tolerations, [])


def test_one_opt_out_leaves_the_daemon_set_alone_and_holds_back_its_evicting_gate():
    manual = [{"namespace": "agents", "name": "a", "injectTolerations": False}]
    rules = graph(rule("a", effect="NoExecute", daemonSets=manual), rule("b", agents=["a"]))
    assert inject(rules, daemon_set("a")) is None
    assert unprotected(rules, {"agents/a": daemon_set("a")}) == {gate("a", "NoExecute")}
    assert unprotected(rules, {"agents/a": daemon_set("a", WILDCARD)}) == set()


def test_swapping_a_dependency_warns_of_the_restart_downstream():
    before = graph(rule("a"), rule("b"), rule("c", "a"), rule("d", "c", agents=["d"]))
    # It has pods, and no generation to carry them over by.
    document = daemon_set_doc("d", toleration("b"), toleration("d"))
    document["status"] = {"currentNumberScheduled": 1}
    known = {"agents/d": msgspec.convert(document, DaemonSet)}
    for edit, count in ((rule("c", "b"), 1), (rule("c", "a", "b"), 0)):
        warnings = daemon_set_warnings(edit, before, before.with_rule(edit), known)
        assert sum("restart" in each and "agents/d" in each for each in warnings) == count


def test_a_gate_is_unsafe_while_one_pod_lacks_its_toleration_or_the_pods_are_unknown():
    rules = graph(rule("a", effect="NoExecute", agents=["a"]))
    known = {"agents/a": daemon_set("a", toleration("a", "NoExecute"))}
    protected = Pod("agents/p", "1", "n", "agents/a", known["agents/a"].tolerations)
    exposed = Pod("agents/q", "1", "m", "agents/a")
    unsafe = {gate("a", "NoExecute"): ["agents/a"]}
    assert snapshot_of(rules, (), known, [protected]).at_risk == {}
    assert snapshot_of(rules, (), known, [protected, exposed]).at_risk == unsafe
    assert Snapshot(rules, {}, known, {}, {}).at_risk == unsafe
