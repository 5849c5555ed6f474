"""Asking the leader to close a gate again on some nodes, and calling that off."""

import math
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.gates.transitions import untested
from webhook.objects.node import Node
from webhook.objects.states import Failed, Held, HoldCause, Open, Owed, failure_of
from webhook.objects.stored_record import REQUESTED
from webhook.operations.writes import node_change, run_all
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

type Change = Callable[[Graph, Rule, Node], Node]
"""It gives back the same node if that is not one for it."""


def requested(graph: Graph, rule: Rule, node: Node) -> Node:
    """Only a node that is through the gate or Failed, and that `rule` itself governs there."""
    governor, state = graph.governor(rule.gate, node.labels), node.record.state(rule.gate)
    if governor is None or governor.name != rule.name or rule.spec.suspend or node.exempt:
        return node
    if isinstance(state, Failed):
        state = untested(state.hold, graph.now)
    elif node.unopened or isinstance(state, Held):
        return node
    else:
        state = (
            replace(state, must_close=True, failure=None) if isinstance(state, Owed) else REQUESTED
        )
    return replace(node, record=replace(node.record, gates=node.record.gates | {rule.gate: state}))


def last_verdict(rule: Rule, node: Node) -> float:
    """A failure never grows old, or a flaky machine would be tested until it passed."""
    record, gate = node.record, rule.gate
    if failure_of(record.state(gate)):
        return math.inf
    joined = record.turns[gate][1] if gate in record.turns and gate in record.passed else -math.inf
    return record.repassed.get(gate, joined)


def cancelled(graph: Graph, rule: Rule, node: Node) -> Node:
    """The taint goes in the same write, or the leader would adopt it. A failure stands."""
    state, gates = node.record.state(rule.gate), dict(node.record.gates)
    if isinstance(state, Owed | Held) and state.hold.evidence.test_has_failed:
        return node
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
