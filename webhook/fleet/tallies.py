"""What one node counts as in each rule's status."""

from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache

from webhook.gates.plan import gates_on
from webhook.gates.verdict import Reason, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.states import FAULTS, Held, Owed
from webhook.objects.taints import repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

TRACES = "traces"
"""The node still has something of a rule that is being deleted."""


class Tally(StrEnum):
    """What a node can count as, beside its `State`."""

    OVERDUE = "overdue"
    IN_GRACE = "in its grace period"
    TAKEN_OUT = "taken out of service for a fault"
    AFFECTED = "selected by a dry run"
    RISKY = "lacks a condition of a dry run"
    TO_HOLD = "to hold"
    TO_LIFT = "to lift"


type Tallies = dict[str, tuple[str, ...]]
"""By rule name."""


def tallies(
    graph: Graph, node: Node, verdicts: Verdicts, trials: dict[str, Verdict | None]
) -> Tallies:
    found = {
        each.rule.name: _at_gate(
            each.state, each.overdue, each.reason is Reason.GRACE_PERIOD, _is_taken_out(each)
        )
        for each in verdicts.values()
    }
    for name, rule in graph.leaving.items():
        if _has_traces(graph, rule, node, verdicts):
            found[name] = (TRACES,)
    for name, verdict in trials.items():
        found[name] = tuple(_on_trial(graph.rules[name], node, verdict))
    return found


@lru_cache
def _at_gate(state: str, overdue: bool, in_grace: bool, out: bool) -> tuple[str, ...]:
    return (
        state,
        *[Tally.OVERDUE] * overdue,
        *[Tally.IN_GRACE] * in_grace,
        *[Tally.TAKEN_OUT] * out,
    )


def _is_taken_out(verdict: Verdict) -> bool:
    """A test that has yet to run is silent, but is no fault. If it fails, the node is Failed."""
    state, rule = verdict.gate_state, verdict.rule
    if not (isinstance(state, Held) and state.hold.cause in FAULTS):
        return False
    return (repels(rule.gate) or state.hold.cordon) and not rule.test.used


def _on_trial(rule: Rule, node: Node, verdict: Verdict | None) -> Iterator[Tally]:
    yield Tally.AFFECTED
    if any(each.type not in node.conditions for each in rule.conditions.conditions):
        yield Tally.RISKY
    if verdict and verdict.tainted != (rule.gate in node.taints):
        yield Tally.TO_HOLD if verdict.tainted else Tally.TO_LIFT


def _has_traces(graph: Graph, rule: Rule, node: Node, verdicts: Verdicts) -> bool:
    """A recorded hold or debt is none: it lingers, and we can end it without the rule."""
    gate, record = rule.gate, node.record
    if not rule.marks.isdisjoint(node.marks):
        return True
    if gate in verdicts or isinstance(record.state(gate), Held | Owed):
        return False
    return (record.mentions(gate) and gate not in graph.known_gates) or (
        gate in node.taints.keys() & gates_on(node, [rule])
    )
