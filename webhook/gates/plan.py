"""From verdicts to the node as it should be."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from webhook.gates.next_record import next_record
from webhook.gates.size_limit import fitted
from webhook.gates.verdict import Reason, State, Verdicts
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.record import NO_RECORD, Record, Trouble
from webhook.objects.states import Held, Hold, HoldCause, Owed
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_REALLY_PASSED = (Reason.MET, Reason.MARKED)
_OUR_LABELS = (names.CORDONED_LABEL, names.OVERDUE_LABEL, names.FAILED_LABEL, names.READY_LABEL)
_LONGEST_REFUSAL = 300


def reconciled(graph: Graph, node: Node, verdicts: Verdicts, now: float) -> Node:
    marks = _marks(graph, node, verdicts)
    record = next_record(graph, node, verdicts, now, bool(marks))
    if (record, marks) != (node.record, node.marks):
        record, marks = fitted(record, marks)
    ours = verdicts.keys() | node.record.held.keys() | gates_on(node, graph.leaving.values())
    lifted = ours - record.held.keys()
    taints = {gate: each for gate, each in node.taints.items() if gate not in lifted}
    for gate, verdict in verdicts.items():
        if verdict.tainted:
            taints.setdefault(gate, verdict.rule.taint)
    return replace(
        node,
        labels=_labels(node, verdicts, record),
        marks=marks,
        record=record,
        taints=taints,
        unschedulable=record.cordoned or node.cordoned_by_others,
    )


def admitted(graph: Graph, node: Node, verdicts: Verdicts, now: float) -> Node:
    """What admission may do, which is to add taints, write the record and drop old marks.

    NodeRestriction judges the mutated object, and would refuse a kubelet's node over a label.
    """
    wanted, record = reconciled(graph, node, verdicts, now), node.record
    kept = {gate: record.gates[gate] for gate in record.held.keys() - wanted.record.held.keys()}
    return replace(
        node,
        marks=_earned_marks(graph, node),
        record=replace(wanted.record, gates=wanted.record.gates | kept, cordoned=record.cordoned),
        taints=node.taints | wanted.taints,
    )


def closes_a_gate(node: Node, wanted: Node) -> bool:
    """Whether admission should add to an update. All else can wait for the leader."""
    owes = any(isinstance(wanted.record.state(gate), Owed) for gate in node.news.arriving_at)
    return owes or wanted.record.held.keys() != node.record.held.keys()


def cleaned(node: Node, rules: Iterable[Rule]) -> Node:
    """The node without a trace of us. It keeps its alias, which people have come to know it by."""
    ours = node.record.held.keys() | gates_on(node, rules)
    return replace(
        node,
        labels=_labels(node, {}, NO_RECORD),
        marks={},
        record=NO_RECORD,
        taints={gate: taint for gate, taint in node.taints.items() if gate not in ours},
        unschedulable=node.cordoned_by_others,
    )


def around_refusals(node: Node, wanted: Node, refusals: Mapping[Gate, str], now: float) -> Node:
    """`wanted`, but still with the taints that the API server will not let us lift."""
    gates, troubles, old = dict(wanted.record.gates), dict(wanted.record.troubles), node.record
    for gate, text in refusals.items():
        found = Held(Hold(HoldCause.FAILURE, int(now), place=gate))
        gates[gate] = old.gates[gate] if gate in old.held else found
        troubles[gate] = Trouble(refusal=text[:_LONGEST_REFUSAL])
    return replace(
        wanted,
        labels={key: value for key, value in wanted.labels.items() if key != names.READY_LABEL},
        record=replace(wanted.record, gates=gates, troubles=troubles),
        taints=wanted.taints | {gate: node.taints[gate] for gate in refusals},
    )


def admission_missed(node: Node, wanted: Node) -> bool:
    """A kubelet reports a new machine in a write that we are not asked about."""
    added = wanted.taints.keys() - node.taints.keys() - node.record.gates.keys()
    holds = (hold for gate, hold in wanted.record.held.items() if gate in added)
    return any(hold.joining and not hold.place for hold in holds) and not node.reimaged


def is_ready(node: Node, verdicts: Verdicts) -> bool:
    """It is governed and Ready, and no gate is Held or Owed, or may come with late labels."""
    is_closing = node.awaits_labels or any(each.hold or each.debt for each in verdicts.values())
    return bool(verdicts) and node.ready and not is_closing


def gates_on(node: Node, rules: Iterable[Rule]) -> set[Gate]:
    """The taints that these rules answer for, even if we never got to record them."""
    return {
        rule.gate
        for rule in rules
        if not (rule.defects or rule.spec.dry_run) and rule.spec.node_selector.matches(node.labels)
    }


def _earned_marks(graph: Graph, node: Node) -> dict[str, str]:
    """A node that joins a gate again loses its pass there."""
    rules = (rule for gate in node.news.arriving_at for rule in graph.gates.get(gate, ()))
    lost = node.marks if node.reimaged else {mark for rule in rules for mark in rule.marks}
    return {mark: text for mark, text in node.marks.items() if mark not in lost}


def _marks(graph: Graph, node: Node, verdicts: Verdicts) -> dict[str, str]:
    # A rule can go before it has our finalizer. A mark by name, unlike ours, may await its rule.
    leaving = {mark for rule in graph.leaving.values() for mark in rule.marks}
    marks = {
        mark: text
        for mark, text in _earned_marks(graph, node).items()
        if mark in graph.known_marks or not (text.startswith("{") or mark in leaving)
    }
    for gate, verdict in verdicts.items():
        if verdict.reason in _REALLY_PASSED:
            for rule in graph.gates[gate]:
                if (
                    rule.bootstrap_only
                    and rule.marks.isdisjoint(marks)
                    # Another rule's signals never stand in for a test.
                    and (not rule.test.used or rule.signature == verdict.checked_by.signature)
                    and rule.spec.node_selector.matches(node.labels)
                ):
                    marks[rule.mark] = f'{{"rule-name":"{rule.name}"}}'
    return marks


def _labels(node: Node, verdicts: Verdicts, record: Record) -> dict[str, str]:
    labels = {
        key: value
        for key, value in node.labels.items()
        if not (key.startswith(names.GO_SIGNAL_PREFIX) or key in _OUR_LABELS)
    }
    for verdict in verdicts.values():
        if verdict.state is State.ACTIVE and verdict.rule.go_signal:
            labels[verdict.rule.go_signal] = "true"
        if verdict.overdue_in_its_turn:
            labels[names.OVERDUE_LABEL] = "true"
        if verdict.state is State.FAILED:
            labels[names.FAILED_LABEL] = "true"
    # A deleted rule's hold lingers with no verdict.
    if is_ready(node, verdicts) and not record.held:
        labels[names.READY_LABEL] = "true"
    if record.cordoned:
        labels[names.CORDONED_LABEL] = "true"
    return labels
