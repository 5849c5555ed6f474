"""The one function that says where a node stands at each gate, and why."""

import math
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import Hold, HoldCause
from webhook.objects.taints import Gate, evicts
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations, Reading

HasRoom = Callable[[Rule, bool], bool]
"""Whether a rule may take the node that is being judged out of service, for silence or not."""

NOTE_AFTER_SECONDS = 2
"""The start of a grace period is recorded only after this long, so that a blip costs no write."""


def no_room(rule: Rule, silent: bool) -> bool:
    """For everyone but the leader, who alone has the counts that a budget needs."""
    return False


def evaluate(
    graph: Graph,
    node: Node,
    seen: Observations,
    has_room: HasRoom,
    previous: Mapping[Gate, Verdict] = {},
) -> Verdicts:
    """A verdict for each gate that is governed on `node`, upstream first.

    `previous` is the last result for this node. It dates a grace period until the record does.
    """
    verdicts = {}
    closed = 0
    judge = Judge(node, seen, has_room, previous)
    for rule, bit, upstream, lacks_dependency in graph.governing(node.labels):
        verdict = judge.at_gate(rule, blocked=lacks_dependency or upstream & closed != 0)
        if verdict.state is not State.READY:
            closed |= bit
        verdicts[rule.gate] = verdict
    return verdicts


class Judge:
    """Judges one node at one moment."""

    def __init__(
        self,
        node: Node,
        seen: Observations,
        has_room: HasRoom,
        previous: Mapping[Gate, Verdict] = {},
    ) -> None:
        self._node, self._seen, self._has_room, self._previous = node, seen, has_room, previous
        self._unopened, self._exempt = node.unopened, node.exempt

    def at_gate(self, rule: Rule, blocked: bool) -> Verdict:
        """The verdict at one gate, which `rule` governs."""
        node = self._node
        if rule.spec.suspend:
            return Verdict(rule, State.READY, Reason.SUSPENDED)
        if self._exempt:
            return Verdict(rule, State.READY, Reason.EXEMPT)
        if rule.bootstrap_only and not rule.marks.isdisjoint(node.marks):
            return Verdict(rule, State.READY, Reason.MARKED)
        reading = rule.read(node, self._seen)
        if hold := self._hold_without_budget(rule, reading):
            return self._while_held(rule, reading, hold, blocked)
        if reading.met:
            return Verdict(rule, State.READY, Reason.MET, reading, changes_at=reading.changes_at)
        return self._unmet_in_service(rule, reading, blocked)

    def _hold_without_budget(self, rule: Rule, reading: Reading) -> Hold | None:
        node, gate, now = self._node, rule.gate, int(self._seen.now)
        hold, tainted = node.record.held.get(gate), gate in node.taints
        # A node that has been open may be running work, which only a budget may evict.
        needs_budget = evicts(gate) and not tainted and not self._unopened
        if hold:
            return hold if hold.takes_a_place or not needs_budget else None
        if self._unopened and not (reading.met and gate in node.record.passed):
            return Hold(now, joining=True, adopted=tainted)
        if gate in node.arriving_at and not needs_budget:
            return Hold(now, joining=True, adopted=tainted)
        if tainted and not reading.met:
            cordon = rule.spec.cordon and node.cordoned_by_us
            return Hold(now, adopted=True, cordon=cordon, cause=_cause(reading))
        return None

    def _unmet_in_service(self, rule: Rule, reading: Reading, blocked: bool) -> Verdict:
        node, gate, now = self._node, rule.gate, self._seen.now
        if gate in node.arriving_at or gate in node.record.held:
            wanted = replace(
                node.record.held.get(gate) or Hold(int(now), joining=True), budgeted=True
            )
            since, grace = now, 0
        elif rule.skips_existing_nodes and gate not in node.record.passed:
            return Verdict(rule, State.READY, Reason.SKIPPED, reading)
        else:
            wanted = Hold(int(now), cordon=rule.spec.cordon, cause=_cause(reading))
            before = self._previous.get(gate)
            since = node.record.unmet.get(gate) or (before and before.unmet_since) or now
            grace = rule.grace

        silent = wanted.cause == HoldCause.SILENCE
        if reading.lacks_source:
            # No grace period runs yet: the pods of a DaemonSet that appears are owed a whole one.
            return Verdict(rule, State.DEFERRED, Reason.MISSING_DAEMONSET, reading)
        if now < since + grace:
            reason = Reason.GRACE_PERIOD
        elif gate in self._seen.unsafe_gates:
            reason = Reason.UNSAFE
        elif not self._has_room(rule, silent):
            reason = Reason.OVER_BUDGET
        else:
            return replace(self._while_held(rule, reading, wanted, blocked), unmet_since=since)
        times = (since + NOTE_AFTER_SECONDS, since + grace) if grace else ()
        changes_at = _soonest(now, reading.changes_at, *times)
        return Verdict(
            rule,
            State.DEFERRED,
            reason,
            reading,
            unmet_since=since,
            changes_at=changes_at,
            silent=silent,
        )

    def _while_held(self, rule: Rule, reading: Reading, hold: Hold, blocked: bool) -> Verdict:
        now = self._seen.now
        if self._is_skipped(rule, hold) and not reading.met:
            return Verdict(rule, State.READY, Reason.SKIPPED, reading)
        met = reading.met and not any(each in hold.reports for each in reading.assumed)
        # A taint that merely turned up on a working node does not wait for other gates.
        blocked = blocked and not (met and hold.adopted and hold.cause)
        met_since, stable_at = None, math.inf
        if met:
            met_since = (hold.met_since or math.ceil(now)) if reading.min_stable else None
            stable_at = met_since + reading.min_stable if met_since else now
            if now >= stable_at and not blocked:
                return Verdict(
                    rule, State.READY, Reason.MET, reading, changes_at=reading.changes_at
                )

        hideable = rule.conditions.with_defaults.intersection(reading.reports)
        reports = tuple(sorted(hideable.union(hold.reports))) if hideable else hold.reports
        hold, tainted = self._with_taint(
            rule, replace(hold, reports=reports, met_since=met_since, refusal="")
        )
        # `since` is rounded down, so a whole second more makes sure that the deadline has passed.
        overdue_at = hold.since + rule.spec.deadline_seconds + 1
        changes_at = _soonest(now, reading.changes_at, stable_at, overdue_at, hold.may_put_back_at)
        state = State.WAITING if blocked else State.ACTIVE
        reason = Reason.BLOCKED if blocked else Reason.STABILIZING if met else Reason.UNMET
        return Verdict(
            rule, state, reason, reading, hold, tainted, now >= overdue_at, None, changes_at
        )

    def _is_skipped(self, rule: Rule, hold: Hold) -> bool:
        """So that switching to `Skip` frees the nodes that the rule had begun to check."""
        return (
            rule.skips_existing_nodes
            and hold.cause == HoldCause.SILENCE
            and not hold.adopted
            and rule.gate not in self._node.record.passed
        )

    def _with_taint(self, rule: Rule, hold: Hold) -> tuple[Hold, bool]:
        """Whether the taint belongs on now, and the hold with any putting back counted."""
        node, gate, now = self._node, rule.gate, self._seen.now
        if gate in node.taints or gate not in node.record.held:
            return hold, True
        if now < hold.may_put_back_at or (gate in self._seen.unsafe_gates and not self._unopened):
            return hold, False
        return replace(hold, put_back=hold.recent_put_backs(now) + 1, put_back_at=int(now)), True


def _cause(reading: Reading) -> HoldCause:
    return HoldCause.FAILURE if reading.reports else HoldCause.SILENCE


def _soonest(now: float, *times: float) -> float:
    return min((each for each in times if each > now), default=math.inf)
