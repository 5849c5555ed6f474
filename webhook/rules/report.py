"""What `status` and `explain` say, as plain values."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from webhook.rules import backstop, plan, tolerations
from webhook.rules.agents import DaemonSet, Pod
from webhook.rules.diagnosis import Cause, Scene, causes
from webhook.rules.graph import Graph
from webhook.rules.ledger import Ledger
from webhook.rules.names import NOT_READY_GATE
from webhook.rules.node import Node
from webhook.rules.outline import by_depth
from webhook.rules.state import State, Verdict, Verdicts, World, evaluate
from webhook.rules.status import node_counts, soundness
from webhook.rules.taints import is_ours
from webhook.rules.wire import Json, Wire
from webhook.rules.wording import counted, listing

NODES_SHOWN = 10


class Fleet(NamedTuple):
    graph: Graph
    nodes: Mapping[str, Node]
    daemon_sets: Mapping[str, DaemonSet]
    ready_pods: Mapping[str, Container[str]]

    def ledger(self, now: float) -> Ledger:
        """Budgets stay closed: a node that the leader has not taken out is shown in service."""
        unprotected = tolerations.unprotected(self.graph, self.daemon_sets)
        world, ledger = World(now, self.ready_pods, unprotected=unprotected), Ledger()
        for node in self.nodes.values():
            ledger.assess(self.graph, node, world, complete=False)
        return ledger


class Check(Wire, frozen=True, omit_defaults=False):
    name: str
    healthy: bool | None
    """None if it could not be made."""
    detail: str


class RuleRow(Wire, frozen=True, omit_defaults=False):
    name: str
    depth: int
    ready: bool
    reason: str
    message: str
    nodes: dict[str, int]


class HeldNode(Wire, frozen=True, omit_defaults=False):
    name: str
    held_seconds: int
    overdue: bool
    at: list[str]
    """The rules that hold it and wait for no other."""


class FleetReport(Wire, frozen=True, omit_defaults=False):
    healthy: bool
    rules: list[RuleRow]
    nodes: int
    held: int
    held_longest: list[HeldNode]
    installation: list[Check]


def fleet_report(fleet: Fleet, checks: list[Check], now: float) -> FleetReport:
    graph, ledger = fleet.graph, fleet.ledger(now)
    rules = [
        RuleRow(
            rule.name,
            graph.depth(rule),
            *soundness(graph, rule, fleet.daemon_sets),
            node_counts(rule, ledger),
        )
        for rule in by_depth(graph)
    ]
    held = []
    for name, entry in ledger.entries.items():
        if holding := [each for each in entry.verdicts.values() if each.hold]:
            at = [each for each in holding if each.state is State.ACTIVE] or holding[:1]
            seconds = max(_held_seconds(each, now) or 0 for each in holding)
            overdue = any(each.overdue for each in holding)
            held.append(HeldNode(name, seconds, overdue, [each.rule.name for each in at]))
    held.sort(key=lambda each: (-each.held_seconds, each.name))
    healthy = all(row.ready and not row.nodes["overdue"] for row in rules) and all(
        check.healthy is not False for check in checks
    )
    return FleetReport(healthy, rules, len(fleet.nodes), len(held), held[:NODES_SHOWN], checks)


def rollout_check(daemon_sets: Mapping[str, DaemonSet], gated: Iterable[Pod]) -> Check:
    stalled = {
        pod.daemon_set: pod.node
        for pod in gated
        if pod.daemon_set in daemon_sets and daemon_sets[pod.daemon_set].rolling
    }
    if not stalled:
        return Check("rollouts", True, "none waits on a gated pod")
    where = listing(f"{key} (node {node})" for key, node in sorted(stalled.items()))
    detail = f"a gated pod counts against maxUnavailable of {where}. Free or delete that node."
    return Check("rollouts", False, detail)


def backstop_check(fleet: Fleet, policy_spec: Json | None) -> Check:
    """`policy_spec` is None if the policy or its binding does not exist."""
    if policy_spec is None:
        return Check("backstop", True, "off, so a node that joins while we are down can take work")
    nodes = fleet.nodes.values()
    if held := sorted(node.name for node in nodes if backstop.awaited(fleet.graph, node)):
        detail = f"holds {counted(len(held), 'node')} that the server has not seen"
        return Check("backstop", False, f"{detail}: {listing(held)}. {backstop.WAYS_OUT}")
    if not backstop.is_current(policy_spec, fleet.graph):
        return Check("backstop", None, "has yet to catch up with the rules")
    return Check("backstop", True, "on, and holds no node")


class GateRow(Wire, frozen=True, omit_defaults=False):
    gate: str
    rule: str
    state: str
    reason: str
    held_seconds: int | None
    overdue: bool
    under: str | None
    """The rule of the deepest gate upstream, under which a tree shows this one."""
    causes: list[str]


class Explanation(Wire, frozen=True, omit_defaults=False):
    node: str
    held: bool
    gates: list[GateRow]
    other_obstacles: list[str]
    root_cause: str | None
    next_step: str | None


def explanation(
    graph: Graph,
    node: Node,
    daemon_sets: Mapping[str, DaemonSet],
    pods: Sequence[Pod],
    with_budget: Container[str] = (),
    backstop_on: bool = False,
) -> Explanation:
    """`with_budget` names the rules whose `maxDisrupted` is known to have room."""
    ready = {key: {pod.node for pod in pods if pod.serves(key)} for key in daemon_sets}
    unprotected = tolerations.unprotected(graph, daemon_sets)
    world = World(graph.now, ready, lambda rule: rule.name in with_budget, unprotected)
    verdicts = evaluate(graph, node, world)
    scene = Scene(graph, node, verdicts, daemon_sets, pods)
    ordered = sorted(verdicts.values(), key=lambda each: (graph.depth(each.rule), each.rule.name))
    found = {each.rule.gate: list(causes(scene, each)) for each in ordered}
    rows = [
        GateRow(
            each.rule.gate,
            each.rule.name,
            each.state,
            each.reason,
            _held_seconds(each, graph.now),
            each.overdue,
            _parent(graph, each, verdicts),
            [cause.text for cause in found[each.rule.gate]],
        )
        for each in ordered
    ]
    wanted = plan.reconciled(graph, node, verdicts, world)
    others = list(_other_obstacles(wanted, verdicts))
    roots = [
        Cause(f"{each.rule.name}: {cause.text}", cause.next_step)
        for each in sorted(ordered, key=lambda each: each.hold is None)
        for cause in found[each.rule.gate]
        if cause.next_step
    ] + others
    if behind := sorted(node.taints.keys() ^ wanted.taints.keys()):
        verb = "remove" if behind[0] in node.taints else "add"
        text = f"the reconciler has yet to {verb} {behind[0]}"
        roots.insert(0, Cause(text, "If this lasts, run: kubectl readiness status"))
    behind_backstop = backstop_on and bool(backstop.awaited(graph, node))
    if behind_backstop:
        text = f"the backstop keeps {NOT_READY_GATE} on, as the server has not seen this node"
        roots.insert(0, Cause(text, backstop.WAYS_OUT))
    root_cause, next_step = roots[0] if roots else (None, None)
    held = behind_backstop or any(each.hold for each in ordered)
    return Explanation(node.name, held, rows, [each.text for each in others], root_cause, next_step)


def _held_seconds(verdict: Verdict, now: float) -> int | None:
    return max(0, int(now) - verdict.hold.since) if verdict.hold else None


def _parent(graph: Graph, verdict: Verdict, verdicts: Verdicts) -> str | None:
    upstream = graph.members(graph.position[verdict.rule.name].upstream)
    rules = [verdicts[gate].rule for gate in upstream if gate in verdicts]
    return min(rules, key=lambda rule: (-graph.depth(rule), rule.name)).name if rules else None


def _other_obstacles(node: Node, verdicts: Verdicts) -> Iterable[Cause]:
    """What keeps pods away and is not our doing, since that is as likely to be the answer."""
    for gate, taint in node.taints.items():
        if gate in verdicts or taint.key == "node.kubernetes.io/unschedulable":
            continue
        if is_ours(gate):
            advice = f"Make a rule select the node, or run: kubectl taint node {node.name} {gate}-"
            yield Cause(f"no rule governs taint {gate} on this node", advice)
        elif taint.effect != "PreferNoSchedule":
            yield Cause(f"taint {gate} is not a gate", f"kubectl describe node {node.name}")
    if node.unschedulable and not node.record.cordoned:
        yield Cause("someone else cordoned the node", f"kubectl uncordon {node.name}")
