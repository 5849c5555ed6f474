"""What one node counts as under each rule."""

from collections.abc import Hashable
from functools import lru_cache

from webhook.gates import forecast
from webhook.gates.budget import Claim, Tally, place_taken
from webhook.gates.plan import gates_on
from webhook.gates.subject import Subject, no_room
from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import Hold, HoldCause
from webhook.objects.taints import Gate, evicts, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

TRACES = "traces"
"""The node still has something of a rule that is being deleted."""

Tallies = dict[str, tuple[Hashable, ...]]
"""By rule name: a `State`, and any `Tally`, `Claim` or `Effect`."""


def is_out(node: Node, verdicts: Verdicts) -> bool:
    """A place is taken as soon as a hold is planned, and given back once the node is seen free."""
    return any(
        (hold.takes_a_place or hold.after)
        and not hold.gave_up_place
        and (repels(gate) or hold.cordon)
        for gate, hold in _holds(node, verdicts)
    )


def _holds(node: Node, verdicts: Verdicts) -> list[tuple[Gate, Hold]]:
    planned = ((gate, each.hold) for gate, each in verdicts.items() if each.hold)
    return [*node.record.held.items(), *planned]


def tallies(graph: Graph, node: Node, verdicts: Verdicts, seen: Observations) -> Tallies:
    out, found = is_out(node, verdicts), {}
    recovering = {hold.after for _, hold in _holds(node, verdicts)} if out else set()
    whole_node: tuple[Hashable, ...] = (Tally.SELECTED,)
    if out and not node.not_ready:
        whole_node += (Tally.OUT_BY_ANY_RULE,)
    if unopened := node.unopened:
        whole_node += (Tally.JOINING,)

    passing = _shared((*whole_node, State.READY))

    def at_gate(verdict: Verdict) -> tuple[Hashable, ...]:
        gate = verdict.rule.gate
        if verdict.state is State.READY and gate not in node.record.held and gate not in recovering:
            return passing
        counted: list[Hashable] = [*whole_node, verdict.state]
        hold = verdict.hold or node.record.held.get(gate)
        if hold and hold.takes_a_place:
            counted += place_taken(
                node.not_ready or hold.gave_up_place, hold.cause == HoldCause.SILENCE
            )
        elif gate in recovering:
            counted += place_taken(node.not_ready, silent=False)
        elif hold and hold.joining and not (unopened or evicts(gate)):
            counted.append(Tally.JOINING)
        if verdict.overdue:
            counted.append(Tally.OVERDUE)
        if verdict.reason is Reason.GRACE_PERIOD:
            counted.append(Tally.IN_GRACE)
        if verdict.reason is Reason.OVER_BUDGET:
            counted.append(Claim(node.not_ready, not out, verdict.silent))
        return _shared(tuple(counted))

    for verdict in verdicts.values():
        found[verdict.rule.name] = at_gate(verdict)
    for name, rule in graph.leaving.items():
        if _has_traces(graph, rule, node, verdicts):
            found[name] = (TRACES,)
    on_trial = Subject(node, seen, no_room)
    for name, rule in graph.dry_runs.items():
        if rule.spec.node_selector.matches(node.labels):
            trial = forecast.trial_verdict(graph, rule, on_trial, verdicts)
            effects = forecast.effects(rule, node, trial)
            found[name] = _shared((*effects, *(at_gate(trial) if trial else ())))
    return found


@lru_cache(maxsize=1024)
def _shared(counted: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    return counted


def _has_traces(graph: Graph, rule: Rule, node: Node, verdicts: Verdicts) -> bool:
    """A recorded hold is none: it lingers, and we can lift it without the rule."""
    gate, record = rule.gate, node.record
    if not rule.marks.isdisjoint(node.marks):
        return True
    if gate in verdicts or gate in record.held:
        return False
    return (record.mentions(gate) and gate not in graph.known_gates) or (
        gate in node.taints.keys() & gates_on(node, [rule])
    )
