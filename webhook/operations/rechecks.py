"""Asking the leader to close a gate again on some nodes."""

from collections.abc import Iterable

from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.objects.node import Node
from webhook.objects.taints import Gate
from webhook.operations.writes import node_change, run_all
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


def can_be_rechecked(graph: Graph, rule: Rule, node: Node) -> bool:
    """Only a node that is through the gate, and that `rule` itself governs there."""
    governor = graph.governor(rule.gate, node.labels)
    if governor is None or governor.name != rule.name or rule.spec.suspend:
        return False
    return not (node.exempt or node.unopened or rule.gate in node.record.held)


async def request(client: Client, gate: Gate, nodes: Iterable[Node]) -> list[str]:
    """Returns the nodes that could not be asked, and why."""

    def asking(node: Node) -> Node:
        requested = tuple(dict.fromkeys((*node.record.requested, gate)))
        return replace(node, record=replace(node.record, requested=requested))

    return await run_all((f"node {each.name}", node_change(client, each, asking)) for each in nodes)
