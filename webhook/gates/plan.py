"""From verdicts to the node as it should be, and to the one patch that makes it so."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from webhook.gates.evaluate import is_joining
from webhook.gates.verdict import Reason, State, Verdicts
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.record import NO_RECORD, Record
from webhook.objects.taints import Gate, Taint
from webhook.objects.wire import Json
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

_REQUEST_SECONDS = 60
_REALLY_PASSED = (Reason.MET, Reason.MARKED)
_OPEN_WITHOUT_A_PASS = (Reason.SUSPENDED, Reason.MARKED)


def reconciled(graph: Graph, node: Node, verdicts: Verdicts, seen: Observations) -> Node:
    held = {gate: verdict.hold for gate, verdict in verdicts.items() if verdict.hold}
    ours = verdicts.keys() | node.record.held.keys() | gates_on(node, graph.leaving.values())
    taints = {gate: each for gate, each in node.taints.items() if gate in held or gate not in ours}
    taints.update(_lacking(node, verdicts, held, seen))

    cordon = any(hold.cordon and verdicts[gate].rule.spec.cordon for gate, hold in held.items())
    cordoned_by_others = node.unschedulable and not node.record.cordoned
    passed = tuple(gate for gate in _passed(node, verdicts, seen.now) if gate in graph.known_gates)
    return replace(
        node,
        labels=_with_go_signals(node, verdicts),
        marks=_marks(graph, node, verdicts),
        record=Record(held, passed, cordon and not cordoned_by_others, _waived(node, verdicts)),
        taints=taints,
        unschedulable=cordon or cordoned_by_others,
    )


def newborn(node: Node, now: float) -> Node:
    """A record on a new node is some other node's, unless we wrote it in this very request."""
    held = {
        gate: hold
        for gate, hold in node.record.held.items()
        if hold.joining and gate in node.taints and 0 <= now - hold.since < _REQUEST_SECONDS
    }
    return replace(node, created=None, record=Record(held))


def admitted(node: Node, verdicts: Verdicts, seen: Observations) -> Node:
    """What admission may do, which is to add the holds of a joining node and nothing else.

    NodeRestriction judges the mutated object, and would refuse a kubelet's node over a label.
    """
    held = {gate: each.hold for gate, each in verdicts.items() if each.hold and each.hold.joining}
    record = node.record
    passed = _passed(node, verdicts, seen.now) if node.created is None else record.passed
    waived = _waived(node, verdicts) if node.created is None else record.waived
    return replace(
        node,
        record=Record(record.held | held, passed, record.cordoned, waived),
        taints=node.taints | _lacking(node, verdicts, held, seen),
    )


def cleaned(node: Node, rules: Iterable[Rule]) -> Node:
    """The node without a trace of us."""
    ours = node.record.held.keys() | gates_on(node, rules)
    labels = _with_go_signals(node, {})
    return replace(
        node,
        labels={key: value for key, value in labels.items() if key != names.ALIAS_LABEL},
        marks={},
        record=NO_RECORD,
        taints={gate: taint for gate, taint in node.taints.items() if gate not in ours},
        unschedulable=node.unschedulable and not node.record.cordoned,
    )


def admission_missed(node: Node, wanted: Node) -> bool:
    return any(
        hold.joining and gate not in node.record.held and gate not in node.taints
        for gate, hold in wanted.record.held.items()
    )


def merge_patch(node: Node, wanted: Node) -> Json:
    """Taints can only be written as a whole list, so the version guards everyone else's."""
    metadata: Json = {"resourceVersion": node.version}
    annotations = _difference(node.marks, wanted.marks)
    if wanted.record != node.record:
        annotations[names.RECORD] = wanted.record.encode()
    if annotations:
        metadata["annotations"] = annotations
    if wanted.labels != node.labels:
        metadata["labels"] = _difference(node.labels, wanted.labels)
    spec: Json = {}
    if wanted.taints != node.taints:
        spec["taints"] = msgspec.to_builtins(list(wanted.taints.values()))
    if wanted.unschedulable != node.unschedulable:
        spec["unschedulable"] = wanted.unschedulable
    return {"metadata": metadata, "spec": spec}


def _difference(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    changed = {key: value for key, value in after.items() if before.get(key) != value}
    return {**dict.fromkeys(before.keys() - after.keys()), **changed}


def gates_on(node: Node, rules: Iterable[Rule]) -> set[Gate]:
    """The taints that these rules answer for, even if we never got to record them."""
    return {
        rule.gate
        for rule in rules
        if not (rule.defects or rule.spec.dry_run) and rule.spec.node_selector.matches(node.labels)
    }


def _lacking(
    node: Node, verdicts: Verdicts, held: Iterable[Gate], seen: Observations
) -> dict[Gate, Taint]:
    """A node that was never open gets even a taint that could evict an agent, as at its birth."""
    return {
        gate: verdicts[gate].rule.taint
        for gate in held
        if gate not in node.taints and (gate not in seen.unsafe_gates or node.never_opened)
    }


def _waived(node: Node, verdicts: Verdicts) -> tuple[Gate, ...]:
    """A node that has opened keeps the ones that it has, since dropping them would cost a write."""
    new = node.never_opened
    return tuple(
        gate
        for gate, verdict in verdicts.items()
        if verdict.reason in _OPEN_WITHOUT_A_PASS and (new or gate in node.record.waived)
    )


def _passed(node: Node, verdicts: Verdicts, now: float) -> tuple[Gate, ...]:
    """Without this, a young node that fell sick would count as joining and escape the budget."""
    return node.record.passed + tuple(
        gate
        for gate, verdict in verdicts.items()
        if verdict.reason is Reason.MET
        and gate not in node.record.passed
        and (gate in node.record.held or is_joining(verdict.rule, node, now))
    )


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


def _with_go_signals(node: Node, verdicts: Verdicts) -> dict[str, str]:
    prefix, active = names.GO_SIGNAL_PREFIX, State.ACTIVE
    labels = {key: value for key, value in node.labels.items() if not key.startswith(prefix)}
    for verdict in verdicts.values():
        if verdict.state is active and verdict.rule.go_signal:
            labels[verdict.rule.go_signal] = "true"
    return labels
