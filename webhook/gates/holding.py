"""The course of a hold: whether it ends, whose turn it is, its deadline and its taint."""

import math

from msgspec.structs import replace

from webhook.gates import recheck
from webhook.gates.subject import Subject, Upstream
from webhook.gates.verdict import Reason, State, Verdict
from webhook.objects.record import Hold, HoldCause
from webhook.objects.taints import evicts
from webhook.rules.rule import Rule


def while_held(rule: Rule, subject: Subject, upstream: Upstream, hold: Hold) -> Verdict:
    now = subject.now
    if hold.stale:
        hold = recheck.without_renewed(rule, subject, hold)
    reading = rule.read(subject.node, subject.seen, hold.stale)
    met = reading.met and not (hold.reports and set(reading.assumed).intersection(hold.reports))
    blocked = _is_blocked(upstream, hold, met)
    stable = max(rule.spec.stable_seconds, reading.min_stable) if met else 0
    met_since = (hold.met_since or math.ceil(now)) if stable else None
    stable_at = met_since + stable if met_since else now
    if met and not blocked and now >= stable_at:
        return Verdict(rule, State.READY, Reason.MET, reading, changes_at=reading.changes_at)

    # Waiting for a rule that does not exist is the only waiting that can be overdue.
    waits = blocked and not upstream.lacks_dependency
    before_its_turn = blocked or reading.lacks_source
    turn = int(now) if hold.blocked and not before_its_turn else hold.turn
    # Times are rounded down, so a whole second more makes sure that the deadline has passed.
    overdue_at = math.inf if waits else (turn or hold.since) + rule.spec.deadline_seconds + 1
    if now >= overdue_at and not before_its_turn and _releases(rule, hold):
        return Verdict(rule, State.READY, Reason.RELEASED, reading, stale=hold.stale)
    if (placed := _with_place(rule, subject, hold)) is None:
        silent = hold.cause == HoldCause.SILENCE
        return Verdict(rule, State.DEFERRED, Reason.OVER_BUDGET, reading, silent=silent)
    hold = placed
    ask_again_at = now + 1 if hold.gave_up_place and not subject.node.not_ready else math.inf

    hideable = rule.conditions.with_defaults.intersection(reading.reports)
    reports = tuple(sorted(hideable.union(hold.reports))) if hideable else hold.reports
    updated = replace(
        hold, reports=reports, met_since=met_since, blocked=before_its_turn, turn=turn, refusal=""
    )
    # The verdict is kept beside the record, and an equal copy would double a hold's memory.
    hold = hold if updated == hold else updated
    corrected_at = (hold.stale_since or math.inf) + recheck.KUBELET_SECONDS
    changes_at = subject.soonest(
        reading.changes_at, stable_at, overdue_at, corrected_at, ask_again_at, hold.may_put_back_at
    )
    hold, tainted, deferral = _with_taint(rule, subject, hold)
    if deferral:
        state, reason = State.DEFERRED, deferral
    elif blocked:
        state, reason = State.WAITING, Reason.BLOCKED
    else:
        state, reason = State.ACTIVE, Reason.STABILIZING if met else Reason.UNMET
    overdue = now >= overdue_at and not deferral
    return Verdict(rule, state, reason, reading, hold, tainted, overdue, changes_at=changes_at)


def _is_blocked(upstream: Upstream, hold: Hold, met: bool) -> bool:
    if hold.cause == HoldCause.RECHECK:
        # No budget limits a recheck, so a mistake in another rule must not make it last.
        return upstream.held
    # A taint that merely turned up on a working node is a hold only while its own rule is unmet.
    if met and hold.adopted and hold.cause:
        return False
    return upstream.unready or upstream.lacks_dependency


def _releases(rule: Rule, hold: Hold) -> bool:
    return rule.spec.on_deadline == "Release" and hold.why in (HoldCause.JOINING, HoldCause.RECHECK)


def _with_place(rule: Rule, subject: Subject, hold: Hold) -> Hold | None:
    """None if the node is back from NotReady, and its place in the budget has gone to another.

    Were it to stay held, each such return would add to the working nodes that are out.
    """
    ours = hold.cause in (HoldCause.FAILURE, HoldCause.SILENCE) and not hold.adopted
    if ours and rule.spec.max_disrupted is None:
        if subject.node.not_ready:
            return replace(hold, gave_up_place=True)
        room = (
            subject.has_room(rule, hold.cause == HoldCause.SILENCE) if hold.gave_up_place else True
        )
        if not room:
            return hold if room is None else None
    return replace(hold, gave_up_place=False) if hold.gave_up_place else hold


def _with_taint(rule: Rule, subject: Subject, hold: Hold) -> tuple[Hold, bool, Reason | None]:
    """The hold as it goes on record, whether its taint belongs on now, and why it is deferred."""
    node, gate, now = subject.node, rule.gate, subject.now
    if gate in node.taints:
        return hold, True, None
    # Whatever the cause, a node that has been open may be running work that this would evict.
    if evicts(gate) and not subject.unopened:
        if gate in subject.seen.unsafe_gates:
            return hold, False, Reason.UNSAFE
        if not hold.takes_a_place:
            if not subject.has_room(rule, False):
                return hold, False, Reason.OVER_BUDGET
            return replace(hold, budgeted=True), True, None
    if gate not in node.record.held:
        return hold, True, None
    if now < hold.may_put_back_at:
        return hold, False, None
    return replace(hold, put_back=hold.recent_put_backs(now) + 1, put_back_at=int(now)), True, None
