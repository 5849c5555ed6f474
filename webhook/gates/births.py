"""Admitting new nodes. Most nodes of a pool are born alike, and those are judged only once."""

from collections.abc import Hashable

from msgspec.structs import replace

from webhook.gates import plan
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.objects.node import Node
from webhook.objects.record import Record
from webhook.rules.graph import Graph
from webhook.signals.signal import Observations


def judged(graph: Graph, node: Node, seen: Observations) -> Node:
    """`node` as admission leaves it."""
    return plan.admitted(graph, node, evaluate(graph, node, seen, no_room), seen.now)


class Births:
    """It remembers one second of one graph, since a record's times are whole seconds."""

    def __init__(self) -> None:
        self._moment: object = None
        self._firsts: dict[Hashable, Node] = {}

    def judged(self, graph: Graph, node: Node, seen: Observations) -> Node:
        second = int(seen.now)
        if node.record != Record(born=second):
            return judged(graph, node, seen)
        if self._moment != (graph, second):
            self._moment, self._firsts = (graph, second), {}
        if (first := self._firsts.get(likeness := _likeness(graph, node, seen))) is None:
            first = self._firsts[likeness] = judged(graph, node, seen)
        record = first.record
        own = replace(
            record, machine=record.machine and node.machine, boot=record.boot and node.boot_id
        )
        return replace(node, record=own, taints=first.taints)


def _likeness(graph: Graph, node: Node, seen: Observations) -> Hashable:
    """All that the verdicts on a node with no past can depend on."""
    said: list[object] = [node.exempt, node.ready_since, not node.boot_id, *node.taints.values()]
    for step in graph.governing(node.labels):
        said += step.rule.name, step.checked_by.name
        for signal in step.checked_by.deciding_signals:
            said += signal.read(node, seen, ()), *signal.leftovers(node, seen).items()
    return tuple(said)
