import pytest
from msgspec.structs import replace

from tests.builders import (
    WILDCARD,
    daemon_set,
    gate,
    graph,
    rule,
    snapshot_of,
    toleration,
)
from webhook.agents.tolerations import coming, inject, write_name
from webhook.fleet.snapshot import Snapshot
from webhook.objects import names
from webhook.objects.pod import Pod
from webhook.objects.taints import Toleration
from webhook.objects.wire import Owner
from webhook.rule_warnings.daemonsets import daemon_set_warnings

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


STORED = daemon_set("a", OWN, toleration("z"), toleration("gone"), added=[gate("z"), gate("gone")])


def keys(injection):
    return [each.key.rpartition("/")[2] for each in injection.tolerations]


@pytest.mark.parametrize("same_template", [True, False])
@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (daemon_set("a", OWN), ["own", "z", "gone"]),
        (STORED, ["own", "z", "gone"]),
        (daemon_set("a"), ["z", "gone"]),
    ],
    ids=["from a manifest", "as stored", "own toleration dropped"],
)
def test_an_owners_write_keeps_ours_as_they_are_stored(sent, expected, same_template):
    rules = graph(rule("z", agents=["a"]), rule("new"))
    assert keys(inject(rules, sent, STORED, same_template)) == expected


def test_an_operators_change_brings_what_we_may_not_add_ourselves():
    rules, owners = graph(rule("z", agents=["a"]), rule("new")), (Owner(controller=True),)
    owned = replace(STORED, metadata=replace(STORED.metadata, owner_references=owners))
    assert keys(inject(rules, owned, owned, same_template=True)) == ["own", "z", "gone"]
    assert keys(inject(rules, owned, owned, same_template=False)) == ["own", "z", "gone", "new"]


def test_only_the_write_that_names_the_tolerations_adds_them():
    rules = graph(rule("z", agents=["a"]), rule("new"))
    ours = write_name(STORED, coming(rules, STORED))
    last_release = names.hashed(names.APP, f"agents/a {gate('new')}")
    assert keys(inject(rules, STORED, STORED, True, ours)) == ["own", "gone", "new", "z"]
    for known, writer in ((rules, last_release), (rules.with_rule(rule("newer")), ours)):
        assert inject(known, STORED, STORED, True, writer).tolerations == STORED.tolerations


def test_the_owners_own_gate_toleration_is_never_taken_for_ours():
    result = inject(graph(), old := daemon_set("a", toleration("x")), old, same_template=False)
    assert result == (old.tolerations, [])


def test_one_opt_out_leaves_the_daemon_set_alone_and_holds_back_its_evicting_gate():
    manual = [{"namespace": "agents", "name": "a", "injectTolerations": False}]
    rules = graph(rule("a", effect="NoExecute", daemonSets=manual), rule("b", agents=["a"]))
    assert inject(rules, daemon_set("a")) is None
    assert unprotected(rules, {"agents/a": daemon_set("a")}) == {gate("a", "NoExecute")}
    assert unprotected(rules, {"agents/a": daemon_set("a", WILDCARD)}) == set()


def test_swapping_a_dependency_warns_of_what_a_daemon_set_downstream_comes_to_lack():
    manual = [{"namespace": "agents", "name": "d", "injectTolerations": False}]
    before = graph(rule("a"), rule("b"), rule("c", "a"), rule("d", "c", daemonSets=manual))
    known = {"agents/d": daemon_set("d", toleration("b"), toleration("d"))}
    for edit, count in ((rule("c", "b"), 1), (rule("c", "a", "b"), 0)):
        warnings = daemon_set_warnings(edit, before, before.with_rule(edit), known)
        assert sum("agents/d" in each for each in warnings) == count


def test_a_gate_is_unsafe_while_one_pod_lacks_its_toleration_or_the_pods_are_unknown():
    rules = graph(rule("a", effect="NoExecute", agents=["a"]))
    known = {"agents/a": daemon_set("a", toleration("a", "NoExecute"))}
    protected = Pod("agents/p", "1", "n", "agents/a", known["agents/a"].tolerations)
    exposed = Pod("agents/q", "1", "m", "agents/a")
    unsafe = {gate("a", "NoExecute"): ["agents/a"]}
    assert snapshot_of(rules, (), known, [protected]).at_risk == {}
    assert snapshot_of(rules, (), known, [protected, exposed]).at_risk == unsafe
    assert Snapshot(rules, {}, known, {}, {}).at_risk == unsafe
