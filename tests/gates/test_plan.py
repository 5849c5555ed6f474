import pytest
from msgspec.structs import replace

from tests.builders import (
    POOL,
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
    rule_doc,
    stored,
    taint,
    verdicts_of,
)
from webhook.gates import plan
from webhook.gates.patch import merge_patch
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.record import Record
from webhook.objects.states import Hold, HoldCause
from webhook.objects.stored_record import write_record

ONCE = {"enforcementMode": "bootstrap-only"}
FOREIGN = {
    "key": "dedicated",
    "value": "x",
    "effect": "NoExecute",
    "timeAdded": "2020-01-01T00:00:00Z",
}


def opened(subject):
    return replace(subject, registering=False)


def test_gates_that_open_together_make_one_patch_with_their_marks():
    rules = graph(rule("a", **ONCE), rule("b", "a", **ONCE), rule("c", "b"))
    due = reporting(reconcile(rules, node(taints=[FOREIGN])), a="True", b="True")
    patch = merge_patch(due, reconcile(rules, due))
    assert patch["spec"] == {"taints": [FOREIGN, taint("c")]}
    assert patch["metadata"]["labels"] == {"active.readiness.k8s.io/c": "true"}
    assert patch["metadata"]["annotations"][names.MARK_PREFIX + "uid-a"] == '{"rule-name":"a"}'
    assert names.MARK_PREFIX + "uid-b" in patch["metadata"]["annotations"]


def test_a_pass_marks_each_bootstrap_rule_of_the_gate_that_selects_the_node():
    rules = graph(
        rule("base", key="g", **ONCE),
        rule("zone", key="g", priority=1),
        rule("other", key="g", select={"pool": "cpu"}, **ONCE),
    )
    assert list(reconcile(rules, node(g="True")).marks) == [names.MARK_PREFIX + "uid-base"]


def test_a_waiver_writes_no_mark():
    rules = graph(rule("base", key="g", **ONCE), rule("waiver", key="g", priority=1, suspend=True))
    assert reconcile(rules, node()).marks == {}


def test_a_handover_leaves_a_held_node_exactly_as_it_is():
    held = reconcile(graph(rule("base", key="g")), node())
    after = graph(rule("base", key="g", deleting=True), rule("zone", key="g", priority=1, age=-5))
    assert reconcile(after, held) == held


def test_a_deleted_rule_takes_its_traces_along():
    finished = reconcile(graph(rule("a", **ONCE)), node(a="True"))
    gone = graph(rule("a", deleting=True, **ONCE))
    assert reconcile(gone, finished) == opened(node(a="True"))
    assert reconcile(gone, node(taints=[taint("a")])).taints == {}


def test_a_taint_that_we_never_held_stays():
    assert (
        reconcile(graph(rule("a")), subject := node(age=9, labels={}, taints=[taint("a")]))
        == subject
    )


@pytest.mark.parametrize(
    "forged",
    [
        '{"held":{"dedicated:NoExecute":{"since":1}}}',
        "junk",
        '{"held":{"readiness.k8s.io/a:NoSchedule":{"since":%s}}}' % ("9" * 400),
        '{"held":7}',
        "[" * 99999,
    ],
)
def test_a_forged_record_removes_nothing_foreign(forged):
    subject = node(labels={}, taints=[FOREIGN], annotations={names.RECORD: forged})
    assert list(reconcile(graph(), subject).taints) == ["dedicated:NoExecute"]


@pytest.mark.parametrize("by_admin", [False, True])
def test_only_our_own_cordon_is_undone(by_admin):
    rules = graph(rule("a", cordon=True))
    sick = reconcile(rules, replace(node(age=5000), unschedulable=by_admin))
    assert sick.unschedulable
    assert reconcile(rules, reporting(sick, a="True")).unschedulable is by_admin
    assert plan.cleaned(sick, []).unschedulable is by_admin


def test_a_joining_node_is_not_cordoned():
    assert not reconcile(graph(rule("a", cordon=True)), node()).unschedulable


def test_an_unsafe_gate_is_placed_only_on_a_node_that_was_never_open():
    rules, seen = graph(rule("a", effect="NoExecute")), observed(unsafe={gate("a", "NoExecute")})
    assert reconcile(rules, node(age=9), seen).taints == {}
    assert list(reconcile(rules, node(), seen).taints) == [gate("a", "NoExecute")]


def test_admission_adds_no_label_and_removes_nothing():
    rules = graph(rule("a"), rule("b", "a"))
    result = admit(rules, born := node(taints=[taint("a")], a="True"))
    assert list(result.taints) == [gate("a"), gate("b")]
    assert result.labels == born.labels


def test_cleaning_leaves_no_trace_but_the_alias():
    rules, labels = graph(rule("a", **ONCE), rule("b", "a")), {**POOL, names.ALIAS_LABEL: "ada"}
    before = node(labels=labels, taints=[FOREIGN], a="True")
    assert plan.cleaned(reconcile(rules, before), []) == opened(before)


def test_the_stored_record_of_the_first_release_opens_whole():
    text = (
        '{"held":{"readiness.k8s.io/a:NoSchedule":{"since":5,"joining":true,"adopted":true},'
        '"readiness.k8s.io/b:NoSchedule":{"since":6,"cordon":true}},'
        '"passed":["readiness.k8s.io/b:NoSchedule"],"cordoned":true}'
    )
    record = node(annotations={names.RECORD: text}).record
    assert record.held == {
        gate("a"): Hold(HoldCause.JOINING, 5, turn=5, adopted=True),
        gate("b"): Hold(HoldCause.FAILURE, 6, turn=6, place=gate("b"), cordon=True),
    }
    assert (list(record.passed), record.cordoned) == ([gate("b")], True)
    assert write_record(record) == text.replace('"cordon":true', '"cordon":true,"cause":"Failure"')


def test_a_forged_time_that_no_clock_can_hold_is_not_believed():
    forged = '{"held":{"readiness.k8s.io/a:NoSchedule":{"since":' + "9" * 400 + "}}}"
    assert node(annotations={names.RECORD: forged}).record == Record()


def test_being_called_again_for_one_create_changes_nothing():
    for fields in ({}, {"a": "True"}):
        once = admit(graph(rule("a")), node(**fields))
        assert admit(graph(rule("a")), once) == once


def test_a_thousand_rules_with_the_longest_names_fit_in_a_nodes_annotations():
    def longest(n, **spec):
        key, kind = f"{names.STARTUP_TAINT_PREFIX}{n:063}", f"example.com/{n:0300}"
        wanted = [{"type": kind, "requiredStatus": "True", **spec.pop("default", {})}]
        document = rule_doc(
            f"{n:0253}",
            taint={"key": key, "effect": "NoSchedule"},
            conditions=wanted,
            maxDisrupted=1,
            **spec,
        )
        made = stored(document)
        return replace(made, metadata=replace(made.metadata, uid=f"{n:036}"))

    def size(subject):
        annotations = {**subject.marks, names.RECORD: write_record(subject.record)}
        return sum(map(len, (*annotations, *annotations.values())))

    for spec in (ONCE, {"default": {"defaultStatus": "True"}}):
        rules, subject = graph(*(longest(n, **spec) for n in range(1000))), node()
        for status, held in (("False", 1000), ("True", 0), ("False", 0 if spec is ONCE else 1000)):
            said = {f"example.com/{n:0300}": status for n in range(1000)}
            subject = reconcile(rules, reporting(subject, **said))
            assert (len(subject.taints), size(subject) < 230 * 1024) == (held, True)
            assert reconcile(rules, subject) == subject


def test_a_node_that_awaits_its_labels_is_not_ready_yet():
    rules, late = graph(rule("a")), {"key": "karpenter.sh/unregistered", "effect": "NoSchedule"}
    assert READY.keys() <= reconcile(rules, node(a="True")).labels.keys()
    assert READY.keys().isdisjoint(reconcile(rules, node(a="True", taints=[late])).labels)


def test_an_agent_that_waits_for_the_ready_label_is_not_waited_for():
    ready = reconcile(graph(rule("a")), node(a="True"))
    assert not daemon_set("x", nodeSelector=READY).targets(ready)


def test_a_copy_that_admission_missed_needs_no_budget():
    rules = graph(rule("a", effect="NoExecute", maxDisrupted=0))
    copy = replace(node("copy"), record=reconcile(rules, node(age=9, a="True")).record)
    (verdict,) = verdicts_of(rules, copy, has_room=no_room).values()
    assert verdict.tainted and verdict.hold.joining
