"""Which nodes are new to a gate. A change to a rule never makes a working node one of them."""

from msgspec.structs import replace

from webhook.objects.node import REQUEST_SECONDS, Node
from webhook.objects.record import Record
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph

_YOUNG_SECONDS = 600


def as_created(node: Node, now: float) -> Node:
    """A Node that is being created, with only as much of its past as is really its own."""
    record = node.record
    # The API server can call us twice for one request.
    just_admitted = record.born is not None and 0 <= now - record.born < REQUEST_SECONDS
    if not (node.owns_its_record and (node.name or just_admitted)):
        record = Record(cordoned=node.cordoned_by_us, born=int(now))
        return replace(node, record=record, marks={}, registering=True)
    # It is restored from a backup, and its machine may be running work.
    still_joining = just_admitted or any(hold.joining for hold in record.held.values())
    born = record.born if still_joining else None
    return replace(node, record=replace(record, born=born), registering=True)


def arrivals(graph: Graph, old: Node, new: Node, now: float) -> frozenset[Gate]:
    """The gates that a young node comes under by changing from `old` to `new`."""
    if now - (old.created or 0) > _YOUNG_SECONDS:
        return frozenset()
    if old.unopened and not new.unopened:
        before: set[Gate] = set()
    elif old.labels != new.labels:
        before = _gates(graph, old)
    else:
        return frozenset()
    return frozenset(gate for gate in _gates(graph, new) - before if not new.record.mentions(gate))


def as_updated(graph: Graph, old: Node, new: Node, now: float) -> Node:
    """A Node whose update is being admitted, and can still get its taints in the same write."""
    if old.unopened:
        return replace(new, registering=True)
    return replace(new, arriving_at=arrivals(graph, old, new, now))


def _gates(graph: Graph, node: Node) -> set[Gate]:
    return set() if node.exempt else {step.rule.gate for step in graph.governing(node.labels)}
