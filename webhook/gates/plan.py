"""From verdicts to the node as it should be."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from webhook.gates.next_record import next_record
from webhook.gates.size_limit import fitted
from webhook.gates.verdict import Reason, State, Verdicts
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.record import NO_RECORD, Hold, Record
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_REALLY_PASSED = (Reason.MET, Reason.MARKED)
_LONGEST_REFUSAL = 300


def reconciled(graph: Graph, node: Node, verdicts: Verdicts, now: float) -> Node:
    held = {gate: verdict.hold for gate, verdict in verdicts.items() if verdict.hold}
    held |= {
        gate: hold
        for gate, hold in node.record.held.items()
        if gate in graph.lingering and gate not in verdicts
    }
    ours = verdicts.keys() | node.record.held.keys() | gates_on(node, graph.leaving.values())
    taints = {gate: each for gate, each in node.taints.items() if gate in held or gate not in ours}
    for gate, verdict in verdicts.items():
        if verdict.tainted:
            taints.setdefault(gate, verdict.rule.taint)

    cordoned_by_others = node.unschedulable and not node.cordoned_by_us
    cordon = not cordoned_by_others and any(
        hold.cordon and (gate not in verdicts or verdicts[gate].rule.spec.cordon)
        for gate, hold in held.items()
    )
    marks = _marks(graph, node, verdicts)
    record = next_record(graph, node, verdicts, now, Record(held, cordoned=cordon), marks)
    if (record, marks) != (node.record, node.marks):
        record, marks = fitted(record, marks)
    return replace(
        node,
        labels=_labels(node, verdicts, cordon),
        marks=marks,
        record=record,
        taints=taints,
        unschedulable=cordon or cordoned_by_others,
    )


def admitted(graph: Graph, node: Node, verdicts: Verdicts, now: float) -> Node:
    """What admission may do, which is to add taints and write the record.

    NodeRestriction judges the mutated object, and would refuse a kubelet's node over a label.
    """
    wanted, record = reconciled(graph, node, verdicts, now), node.record
    held = record.held | wanted.record.held
    return replace(
        node,
        record=replace(wanted.record, held=held, cordoned=record.cordoned),
        taints=node.taints | wanted.taints,
    )


def cleaned(node: Node, rules: Iterable[Rule]) -> Node:
    """The node without a trace of us. It keeps its alias, which people have come to know it by."""
    ours = node.record.held.keys() | gates_on(node, rules)
    return replace(
        node,
        labels=_labels(node, {}, cordoned=False),
        marks={},
        record=NO_RECORD,
        taints={gate: taint for gate, taint in node.taints.items() if gate not in ours},
        unschedulable=node.unschedulable and not node.cordoned_by_us,
    )


def around_refusals(node: Node, wanted: Node, refusals: Mapping[Gate, str], now: float) -> Node:
    """`wanted`, but still with the taints that the API server will not let us lift."""
    stuck = {
        gate: replace(node.record.held.get(gate) or Hold(int(now)), refusal=text[:_LONGEST_REFUSAL])
        for gate, text in refusals.items()
    }
    return replace(
        wanted,
        record=replace(wanted.record, held=wanted.record.held | stuck),
        taints=wanted.taints | {gate: node.taints[gate] for gate in stuck},
    )


def admission_missed(node: Node, wanted: Node) -> bool:
    return any(
        hold.joining
        and not hold.budgeted
        and gate not in node.record.held
        and gate in wanted.taints.keys() - node.taints.keys()
        for gate, hold in wanted.record.held.items()
    )


def gates_on(node: Node, rules: Iterable[Rule]) -> set[Gate]:
    """The taints that these rules answer for, even if we never got to record them."""
    return {
        rule.gate
        for rule in rules
        if not (rule.defects or rule.spec.dry_run) and rule.spec.node_selector.matches(node.labels)
    }


def _marks(graph: Graph, node: Node, verdicts: Verdicts) -> dict[str, str]:
    marks = dict(node.marks)
    for rule in graph.leaving.values():
        for mark in rule.marks:
            marks.pop(mark, None)
    for gate, verdict in verdicts.items():
        if verdict.reason in _REALLY_PASSED:
            for rule in graph.gates[gate]:
                if (
                    rule.bootstrap_only
                    and rule.marks.isdisjoint(marks)
                    and rule.spec.node_selector.matches(node.labels)
                ):
                    marks[rule.mark] = f'{{"rule-name":"{rule.name}"}}'
    return marks


def _labels(node: Node, verdicts: Verdicts, cordoned: bool) -> dict[str, str]:
    labels = {
        key: value
        for key, value in node.labels.items()
        if not key.startswith((names.GO_SIGNAL_PREFIX, names.CORDONED_LABEL, names.OVERDUE_LABEL))
    }
    for verdict in verdicts.values():
        if verdict.state is State.ACTIVE and verdict.rule.go_signal:
            labels[verdict.rule.go_signal] = "true"
        if verdict.overdue and verdict.overdue_in_its_turn:
            labels[names.OVERDUE_LABEL] = "true"
    if cordoned:
        labels[names.CORDONED_LABEL] = "true"
    return labels
