"""What `status` says of the rules, the nodes and the installation, as plain values."""

from webhook.fleet.counts import FleetCounts
from webhook.fleet.rule_status import node_counts, outlook
from webhook.fleet.snapshot import Snapshot
from webhook.fleet.soundness import soundness
from webhook.gates import backstop
from webhook.gates.verdict import State, Verdicts
from webhook.messages.fault import Cause
from webhook.objects.node import Node
from webhook.objects.wire import Wire
from webhook.reports.causes import EvaluatedNode, Place, places
from webhook.reports.checks import Check
from webhook.reports.root_causes import root_causes
from webhook.reports.rule_order import by_depth

_NODES_SHOWN = 10
_ABOUT_TO_OPEN = Cause("its rule is gone, and the taint is about to follow", "Wait.")


class RuleRow(Wire, frozen=True, omit_defaults=False):
    name: str
    depth: int
    ready: bool
    reason: str
    message: str
    nodes: dict[str, int]
    outlook: str
    places: list[Place]
    """While it waits for a place in a budget, the nodes that have them."""


class HeldNode(Wire, frozen=True, omit_defaults=False):
    name: str
    held_seconds: int
    overdue: bool
    at: list[str]
    """The rules that hold it and wait for no other."""


class CauseGroup(Wire, frozen=True, omit_defaults=False):
    cause: str
    next_step: str
    """For the first of `nodes`."""
    nodes: list[str]
    """The one held longest first."""
    held_seconds: int
    overdue: int


class FleetReport(Wire, frozen=True, omit_defaults=False):
    healthy: bool
    rules: list[RuleRow]
    nodes: int
    held: int
    held_longest: list[HeldNode]
    causes: list[CauseGroup]
    """Every held node, under its root cause. The largest group is first."""
    installation: list[Check]


def fleet_report(
    snapshot: Snapshot, checks: list[Check], now: float, policy: backstop.Policy
) -> FleetReport:
    graph, seen, counts = snapshot.graph, snapshot.observe(now), FleetCounts()
    held: list[tuple[HeldNode, Cause]] = []
    for node in snapshot.nodes.values():
        verdicts = counts.assess(graph, node, seen, grants=())
        # Count the taints that the node has, not those it should have: the server may be down.
        gates = node.taints.keys() & (verdicts.keys() | node.record.held.keys())
        if gates or policy.holds(graph, node):
            roots = root_causes(EvaluatedNode(snapshot, node, verdicts, seen), policy)
            held.append((_held_node(node, verdicts, now), roots[0] if roots else _ABOUT_TO_OPEN))
    held.sort(key=lambda each: (-each[0].held_seconds, each[0].name))
    rules = [
        RuleRow(
            rule.name,
            graph.depth(rule),
            *soundness(snapshot, rule),
            node_counts(rule, counts),
            outlook(snapshot, rule, counts),
            places(snapshot.nodes, counts.budgets.in_the_way(graph, rule.name)),
        )
        for rule in by_depth(graph)
    ]
    is_stuck = any(not row.ready or row.nodes["overdue"] or row.nodes["failed"] for row in rules)
    healthy = not is_stuck and all(check.healthy is not False for check in checks)
    longest = [node for node, _ in held[:_NODES_SHOWN]]
    return FleetReport(
        healthy, rules, len(snapshot.nodes), len(held), longest, _grouped(held), checks
    )


def _held_node(node: Node, verdicts: Verdicts, now: float) -> HeldNode:
    holding = [each for each in verdicts.values() if each.hold]
    at = [each for each in holding if each.state is not State.WAITING] or holding[:1]
    seconds = max((each.held_seconds(now) or 0 for each in holding), default=0)
    overdue = any(each.overdue for each in holding)
    return HeldNode(node.name, seconds, overdue, [each.rule.name for each in at])


def _grouped(held: list[tuple[HeldNode, Cause]]) -> list[CauseGroup]:
    members: dict[str, list[tuple[HeldNode, Cause]]] = {}
    for node, cause in held:
        members.setdefault(cause.in_general or cause.text, []).append((node, cause))
    groups = [
        CauseGroup(
            text,
            found[0][1].next_step,
            [node.name for node, _ in found],
            found[0][0].held_seconds,
            sum(node.overdue for node, _ in found),
        )
        for text, found in members.items()
    ]
    return sorted(groups, key=lambda each: -len(each.nodes))
