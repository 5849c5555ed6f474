"""What `explain` says of one node, as plain values."""

import itertools
from collections.abc import Iterable

from msgspec.structs import replace

from webhook.fleet.counts import FleetCounts
from webhook.fleet.snapshot import Snapshot
from webhook.gates import backstop, plan
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.gates.verdict import Reason, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument
from webhook.objects.wire import Wire
from webhook.reports.causes import EvaluatedNode, causes, places
from webhook.reports.root_causes import kept_off, other_obstacles, root_causes
from webhook.rules.graph import Graph
from webhook.signals.signal import Observations

_MOST_KEPT_OFF = 3


class GateRow(Wire, frozen=True, omit_defaults=False):
    gate: str
    rule: str
    state: str
    reason: str
    cause: str | None
    """Why the hold began."""
    held_seconds: int | None
    overdue: bool
    under: str | None
    """The rule of the deepest gate upstream, under which a tree shows this one."""
    causes: list[str]


class FurtherCause(Wire, frozen=True):
    cause: str
    next_step: str


class Explanation(Wire, frozen=True, omit_defaults=False):
    node: str
    held: bool
    ready: bool
    gates: list[GateRow]
    other_obstacles: list[str]
    root_cause: str | None
    next_step: str | None
    further_causes: list[FurtherCause]
    """Those that would still hold the node once the root cause is mended."""

    @property
    def waits_for_a_place(self) -> bool:
        return any(row.reason == Reason.OVER_BUDGET for row in self.gates)


def explanation(
    snapshot: Snapshot,
    node: Node,
    policy: backstop.Policy,
    unbound: Iterable[PodDocument] = (),
    fleet: Snapshot | None = None,
) -> Explanation:
    """`snapshot` need have only this node. Without the `fleet`, no budget has room."""
    graph, seen = snapshot.graph, snapshot.observe(snapshot.graph.now)
    if fleet:
        evaluated = _within(fleet, snapshot, node, seen)
    else:
        evaluated = EvaluatedNode(snapshot, node, evaluate(graph, node, seen, no_room), seen)
    verdicts = evaluated.verdicts
    ordered = sorted(verdicts.values(), key=lambda each: (graph.depth(each.rule), each.rule.name))
    rows = [
        GateRow(
            each.rule.gate,
            each.rule.name,
            each.state,
            each.reason,
            each.hold.cause if each.hold else None,
            each.held_seconds(graph.now),
            each.overdue,
            _parent(graph, each, verdicts),
            [cause.text for cause in causes(evaluated, each)],
        )
        for each in ordered
    ]
    roots = root_causes(evaluated, policy)
    roots[1:1] = itertools.islice(kept_off(evaluated, unbound), _MOST_KEPT_OFF)
    behind_backstop = policy.holds(graph, node) is not None
    return Explanation(
        node.name,
        behind_backstop or any(each.hold for each in ordered),
        plan.is_ready(node, verdicts) and not roots,
        rows,
        [each.text for each in other_obstacles(node, verdicts)],
        roots[0].text if roots else None,
        roots[0].next_step if roots else None,
        [FurtherCause(each.text, each.next_step) for each in roots[1:]],
    )


def _within(fleet: Snapshot, snapshot: Snapshot, node: Node, seen: Observations) -> EvaluatedNode:
    graph, counts = snapshot.graph, FleetCounts.of(fleet, seen.now)
    # A NoExecute gate that would evict an agent on some other node cannot close here either.
    seen = replace(seen, unsafe_gates=fleet.at_risk)
    verdicts = counts.assess(graph, node, seen, graph.gates)
    nodes = {**fleet.nodes, node.name: node}
    in_the_way = {
        each.rule.name: places(nodes, counts.budgets.in_the_way(graph, each.rule.name, node.name))
        for each in verdicts.values()
    }
    return EvaluatedNode(snapshot, node, verdicts, seen, in_the_way)


def _parent(graph: Graph, verdict: Verdict, verdicts: Verdicts) -> str | None:
    upstream = graph.members(graph.upstream(verdict.rule))
    rules = [verdicts[gate].rule for gate in upstream if gate in verdicts]
    return min(rules, key=lambda rule: (-graph.depth(rule), rule.name)).name if rules else None
