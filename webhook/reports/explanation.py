"""What `explain` says of one node, as plain values."""

from collections.abc import Iterable

from webhook.fleet.snapshot import Snapshot
from webhook.gates import backstop, plan
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import HasRoom
from webhook.gates.verdict import Verdict, Verdicts
from webhook.messages.fault import Cause
from webhook.objects.node import Node
from webhook.objects.taints import is_ours
from webhook.objects.wire import Wire
from webhook.reports.causes import Scene, causes, taint_troubles
from webhook.rules.graph import Graph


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


class Explanation(Wire, frozen=True, omit_defaults=False):
    node: str
    held: bool
    gates: list[GateRow]
    other_obstacles: list[str]
    root_cause: str | None
    next_step: str | None


def explanation(
    snapshot: Snapshot, node: Node, has_room: HasRoom, backstop_on: bool
) -> Explanation:
    graph, seen = snapshot.graph, snapshot.observe(snapshot.graph.now)
    verdicts = evaluate(graph, node, seen, has_room)
    scene = Scene(graph, node, verdicts, seen)
    ordered = sorted(verdicts.values(), key=lambda each: (graph.depth(each.rule), each.rule.name))
    found = {each.rule.gate: list(causes(scene, each)) for each in ordered}
    rows = [
        GateRow(
            each.rule.gate,
            each.rule.name,
            each.state,
            each.reason,
            each.hold.why if each.hold else None,
            each.held_seconds(graph.now),
            each.overdue,
            _parent(graph, each, verdicts),
            [cause.text for cause in found[each.rule.gate]],
        )
        for each in ordered
    ]
    wanted = plan.reconciled(graph, node, verdicts, seen.now)
    others = list(_other_obstacles(wanted, verdicts))
    roots = [
        Cause(f"{each.rule.name}: {cause.text}", cause.next_step)
        for each in sorted(ordered, key=lambda each: not each.holds)
        for cause in found[each.rule.gate]
        if cause.next_step
    ] + others
    if behind := sorted(node.taints.keys() ^ wanted.taints.keys()):
        verb = "remove" if behind[0] in node.taints else "add"
        text = f"the reconciler has yet to {verb} {behind[0]}"
        roots.insert(0, Cause(text, "If this lasts, run: kubectl readiness status"))
    roots[:0] = taint_troubles(node, seen.now)
    behind_backstop = backstop_on and bool(backstop.awaited(graph, node))
    if behind_backstop:
        text = "the backstop keeps the node closed, as the server has not seen it since it started"
        roots.insert(0, Cause(text, backstop.WAYS_OUT))
    root_cause, next_step = roots[0] if roots else (None, None)
    held = behind_backstop or any(each.holds for each in ordered)
    return Explanation(node.name, held, rows, [each.text for each in others], root_cause, next_step)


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
    if node.unschedulable and not node.cordoned_by_us:
        yield Cause("someone else cordoned the node", f"kubectl uncordon {node.name}")
