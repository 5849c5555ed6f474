"""Asking the leader to close a gate again on some nodes, and calling that off."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.objects.node import Node
from webhook.objects.states import Held, HoldCause, Open, Owed
from webhook.objects.stored_record import REQUESTED
from webhook.operations.writes import node_change, run_all
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

type Change = Callable[[Graph, Rule, Node], Node]
"""It gives back the same node if that is not one for it."""


def requested(graph: Graph, rule: Rule, node: Node) -> Node:
    """Only a node that is through the gate, and that `rule` itself governs there."""
    governor, state = graph.governor(rule.gate, node.labels), node.record.state(rule.gate)
    if governor is None or governor.name != rule.name or rule.spec.suspend:
        return node
    if node.exempt or node.unopened or isinstance(state, Held):
        return node
    debt = replace(state, must_close=True) if isinstance(state, Owed) else REQUESTED
    return replace(node, record=replace(node.record, gates=node.record.gates | {rule.gate: debt}))


def cancelled(graph: Graph, rule: Rule, node: Node) -> Node:
    """The taint goes in the same write, or the leader would adopt it."""
    state, gates = node.record.state(rule.gate), dict(node.record.gates)
    if isinstance(state, Owed | Held) and state.hold.cause is HoldCause.RECHECK:
        del gates[rule.gate]
        has_passed = rule.gate in node.record.passed or rule.is_marked_on(node)
        if rule.spec.on_deadline == "Release" and not has_passed:
            # A deadline had let it through, and that stands.
            gates[rule.gate] = Open(state.hold.evidence.stale)
    elif isinstance(state, Owed) and state.must_close:
        gates[rule.gate] = replace(state, must_close=False)
    else:
        return node
    return replace(node.without_taint(rule.gate), record=replace(node.record, gates=gates))


async def write(
    graph: Graph, rule: Rule, change: Change, nodes: Iterable[Node], client: Client
) -> list[str]:
    """Returns the nodes that could not be changed, and why."""
    return await run_all(
        (f"node {each.name}", node_change(client, each, lambda node: change(graph, rule, node)))
        for each in nodes
    )
