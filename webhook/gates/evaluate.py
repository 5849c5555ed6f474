"""The one function that says where a node stands at each gate, and why."""

import math
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from webhook.gates.evidence import KUBELET_SECONDS
from webhook.gates.situation import Situation
from webhook.gates.subject import ALL_CLEAR, HasRoom, Subject, Upstream
from webhook.gates.transitions import advance
from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import NO_TROUBLE
from webhook.objects.states import FAULTS, OPEN, GateState, Grace, Held, Owed
from webhook.objects.taints import Gate, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.rules.steps import Step
from webhook.signals.signal import Observations

NOTE_AFTER_SECONDS = 2
"""That an open gate is unmet is recorded only after this long, so that a blip costs no write."""

_OPEN_FOR = (Reason.MET, Reason.MARKED, Reason.SKIPPED, Reason.RELEASED)
_SHOWN_WHILE_HELD = {Reason.BLOCKED: State.WAITING, Reason.FAILED: State.FAILED}
_KEPT_IN_SERVICE = (Reason.OVER_BUDGET, Reason.UNSAFE)


def evaluate(
    graph: Graph,
    node: Node,
    seen: Observations,
    has_room: HasRoom,
    previous: Mapping[Gate, Verdict] = {},
    steps: Iterable[Step] | None = None,
) -> Verdicts:
    """A verdict for each gate that is governed on `node`, or for each of `steps`, upstream first.

    `previous` has the last verdicts, which date a grace period until the record does.
    """
    subject, verdicts, exempt = Subject(node, seen, has_room), {}, node.exempt
    unready = held = out = faulty = 0
    for rule, checked_by, bit, before, lacks in (
        graph.governing(node.labels) if steps is None else steps
    ):
        gate, upstream = rule.gate, ALL_CLEAR
        if lacks or before & unready:
            out_at = next(graph.members(before & out), "")
            fault_at = out_at or next(graph.members(before & faulty), "")
            upstream = Upstream(
                lacks, bool(before & unready), bool(before & held), out_at, fault_at
            )
        state = node.record.state(gate)
        if gate in previous and state == OPEN:
            state = _unrecorded(previous[gate])
        waived = Reason.SUSPENDED if rule.spec.suspend else Reason.EXEMPT if exempt else None
        here = Situation(checked_by, waived, subject, upstream)
        verdict = verdicts[gate] = _verdict(rule, node, here, *advance(state, here))
        if verdict.state is not State.READY:
            unready |= bit
            if hold := verdict.hold:
                held |= bit
                out |= bit if hold.place == gate and repels(gate) else 0
            elif verdict.reason in _KEPT_IN_SERVICE and unmet_since(verdict.gate_state):
                faulty |= bit if repels(gate) else 0
    if subject.unopened and seen.unsafe_gates and node.created is not None:
        _spare_running_agents(subject, verdicts)
    return verdicts


def unmet_since(state: GateState) -> int | None:
    """For a node in service whose fault has yet to be met with a hold."""
    if isinstance(state, Owed) and state.hold.cause in FAULTS:
        return state.hold.since
    return state.since if isinstance(state, Grace) else None


def _unrecorded(previous: Verdict) -> GateState:
    """The grace period that a verdict was in or past, whose write has not been made."""
    if previous.hold and previous.hold.cause in FAULTS:
        return Grace(previous.hold.since - previous.checked_by.grace)
    return Grace(since) if (since := unmet_since(previous.gate_state)) else OPEN


def _verdict(rule: Rule, node: Node, here: Situation, state: GateState, reason: Reason) -> Verdict:
    now, reading, tainted, overdue = here.now, here.reading, False, False
    times = [reading.changes_at] if reading else []
    shown = State.READY if here.waived or reason in _OPEN_FOR else State.DEFERRED
    if since := unmet_since(state):
        times += (since + NOTE_AFTER_SECONDS, here.grace_ends(since))
    if isinstance(state, Owed | Held):
        corrected_at = (state.hold.evidence.stale_since or math.inf) + KUBELET_SECONDS
        times += (corrected_at, here.stable_at(state.hold))
    if isinstance(state, Held):
        shown = _SHOWN_WHILE_HELD.get(reason, State.ACTIVE)
        put_back_at = node.record.troubles.get(rule.gate, NO_TROUBLE).may_put_back_at
        overdue_at = math.inf if shown is State.FAILED else here.overdue_at(state.hold)
        tainted, overdue = rule.gate in node.taints or now >= put_back_at, now >= overdue_at
        times += (put_back_at, overdue_at)
    changes_at = math.inf
    for each in times:
        if now < each < changes_at:
            changes_at = each
    reason = here.waived or reason
    return Verdict(rule, here.rule, state, shown, reason, reading, tainted, overdue, changes_at)


def _spare_running_agents(subject: Subject, verdicts: Verdicts) -> None:
    """On a joining node, an unsafe taint can wait for as long as another keeps the node closed."""
    taints = subject.node.taints
    if any(each.tainted and gate in taints and repels(gate) for gate, each in verdicts.items()):
        for gate, verdict in verdicts.items():
            if gate not in taints and gate in subject.seen.unsafe_gates:
                verdicts[gate] = replace(verdict, tainted=False)
