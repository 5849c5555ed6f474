"""One gate on one node at one moment: the questions that `transitions` asks, and their answers."""

import math

from msgspec.structs import replace

from webhook.gates import evidence
from webhook.gates.subject import Subject, Upstream
from webhook.gates.verdict import Reason
from webhook.objects.states import (
    FAULTS,
    OPEN,
    Evidence,
    Failed,
    Failure,
    GateState,
    Grace,
    Held,
    Hold,
    HoldCause,
    Open,
    Owed,
)
from webhook.objects.taints import Gate, evicts
from webhook.rules.rule import REBOOT, RECOVERY, Rule
from webhook.signals.node_test import FAILED
from webhook.signals.signal import Progress, Reading


class Situation:
    def __init__(
        self, rule: Rule, waived: Reason | None, subject: Subject, upstream: Upstream
    ) -> None:
        self.rule, self.gate, self.waived, self.now = rule, rule.gate, waived, subject.now
        self._subject, self._node, self._upstream = subject, subject.node, upstream
        self.reimaged, self.unopened = subject.reimaged, subject.unopened
        self.rebooted = subject.rebooted and REBOOT in rule.rechecks
        self.upstream_fault = upstream.fault_at if RECOVERY in rule.rechecks else ""
        self.reading: Reading | None = None
        """Of the state that was last `weighed`. None if no signal had to be read."""
        self._arrives = self.reimaged or rule.gate in subject.node.news.arriving_at
        self._marked = rule.is_marked_on(subject.node) and not self._arrives

    # Whether a check falls due.

    def joins(self, state: Open | Grace) -> bool:
        released = isinstance(state, Open) and state.released is not None
        is_new = not (released or self._marked or self.gate in self._node.record.passed)
        return self._arrives or (self.unopened and is_new)

    def is_rechecked(self, state: Open | Grace) -> bool:
        """After a reboot. Any other node is in service and unmet, and is treated as such."""
        released = isinstance(state, Open) and state.released is not None
        if released or self.is_proven or (self._marked and not self._skips):
            return True
        return self.rule.read(self._node, self._subject.seen).met

    @property
    def is_proven(self) -> bool:
        """Whether the node has met the rule's signals as they are now written."""
        record = self._node.record
        if self.gate in record.passed:
            return record.passed[self.gate] in (self.rule.signature, "")
        # An older release noted little of a working node that simply met a rule.
        unremarked = record.state(self.gate) == OPEN and not self.rule.skips_existing_nodes
        return record.inherited and (self._marked or unremarked)

    def new_hold(self, cause: HoldCause) -> Hold:
        leftovers = evidence.from_before_the_node(self.rule, self._subject)
        return Hold(cause, int(self.now), evidence=Evidence(leftovers))

    def new_fault(self, since: int) -> Hold:
        reported = self.reading and self.reading.reports
        return Hold(HoldCause.FAILURE if reported else HoldCause.SILENCE, since)

    def after_reboot(self, hold: Hold) -> Hold:
        stale = evidence.from_before_the_boot(self.rule, self._subject)
        return replace(hold, evidence=evidence.anew(hold.evidence, stale, self.now))

    def tests_again(self, failure: Failure) -> bool:
        """Whether something has changed that could give another verdict."""
        template, boot = self.rule.test.template(self._subject.seen), self._node.boot_id
        return bool(
            not self.rule.test.used
            or (template and template.spec_hash != failure.template)
            or (boot and failure.boot and boot != failure.boot)
            or self._upstream.held
        )

    # What the signals say.

    def weighed(self, state: GateState) -> GateState:
        """Read the signals, and give `state` with what they add to it."""
        rule, subject = self.rule, self._subject
        match state:
            case Failed() | Owed(failure=Failure()):
                self.reading = FAILED
            case Held(hold):
                self.reading, known = evidence.weigh(rule, subject, hold.evidence)
                if (known, turn := self._turn(hold)) != (hold.evidence, hold.turn):
                    return Held(replace(hold, evidence=known, turn=turn))
            case Owed(hold):
                self.reading, known = evidence.weigh(rule, subject, hold.evidence)
                # Until a hold begins, a fault is of the kind that the signals show now.
                is_fault = hold.cause in FAULTS and not (self.met or known.faults)
                fails = (
                    self._awaits_recovery(hold) and self.reading.reports and not rule.bootstrap_only
                )
                cause = self.new_fault(hold.since).cause if is_fault or fails else hold.cause
                return replace(state, hold=replace(hold, cause=cause, evidence=known))
            case Open(stale) if stale:
                reports = dict.fromkeys(subject.node.taints, "") | evidence.all_reports(
                    rule, subject
                )
                stale = frozendict(stale.items() & reports.items())
                self.reading = rule.read(subject.node, subject.seen, stale)
                return Open(stale)
            # Under a mark, the signals matter only for what they prove.
            case _ if not self.is_marked(state) or (REBOOT in rule.rechecks and not self.is_proven):
                self.reading = self.reading or rule.read(subject.node, subject.seen)
        return state

    @property
    def met(self) -> bool:
        return self.reading is not None and self.reading.met

    @property
    def failure(self) -> Failure | None:
        return self.reading.failure if self.reading else None

    @property
    def lacks_source(self) -> bool:
        return self.reading is not None and self.reading.lacks_source

    def is_marked(self, state: GateState) -> bool:
        """A mark is a pass, unless it is older than the check."""
        if not self._marked:
            return False
        if isinstance(state, Owed | Held):
            return not (self.waived or self.upstream_fault or state.hold.cause is HoldCause.RECHECK)
        return isinstance(state, Grace) or state.released is None

    @property
    def _skips(self) -> bool:
        """A pass of other signals at this gate is no reason to test a working node."""
        rule, passed = self.rule, self._node.record.passed.get(self.gate)
        is_untested = rule.test.used and passed != rule.signature and not self._marked
        return rule.skips_existing_nodes and (passed is None or is_untested)

    def is_skipped(self, state: GateState) -> bool:
        """Switching to `Skip` also frees the silent nodes that the rule had begun to check."""
        if not self._skips or self.met or self.upstream_fault:
            return False
        if isinstance(state, Owed | Held):
            is_ours = not (state.hold.adopted or self.found_taint)
            return state.hold.cause is HoldCause.SILENCE and is_ours
        return not (isinstance(state, Grace) and state.never_checked)

    def grace_ends(self, since: int) -> float:
        return since + self.rule.grace if self.rule.grace else 0

    # Whether a hold may begin.

    @property
    def found_taint(self) -> bool:
        """Someone else has put the gate's taint on the node."""
        held = isinstance(self._node.record.state(self.gate), Held)
        return self.gate in self._node.taints and not (held or self.waived)

    @property
    def spared_as_not_ready(self) -> bool:
        return self._node.not_ready and self.rule.spec.max_disrupted is None

    def place_without_asking(self, hold: Hold) -> Gate | None:
        """The place of a hold that begins whatever the budget says. None for any other."""
        if self.unopened and hold.cause not in FAULTS:
            return ""
        if not evicts(self.gate):
            if self._arrives and hold.joining:
                return ""
            if not self.lacks_source:
                if self.rebooted and self.is_proven and not self._node.has_worked_since_boot:
                    return self._upstream.out_at if self.upstream_fault else ""
                if self.upstream_fault and self._upstream.out_at:
                    return self._upstream.out_at
        return self.gate if self.gate in self._node.taints and not self.met else None

    def _awaits_recovery(self, hold: Hold) -> bool:
        """The upstream rule's budget keeps the node in service, and ours must not undo that."""
        upstream = self._upstream
        return hold.place not in ("", self.gate) and upstream.unready and not upstream.held

    def obstacle(self, hold: Hold) -> Reason | None:
        """Why the hold cannot begin. If there is none, the node has been given a place."""
        if self.lacks_source:
            return Reason.MISSING_DAEMONSET
        if self._awaits_recovery(hold) and (hold.cause is not HoldCause.FAILURE or self.met):
            return Reason.BLOCKED
        if hold.cause in FAULTS and self.spared_as_not_ready:
            return Reason.NOT_READY
        if self.gate in self._subject.seen.unsafe_gates:
            return Reason.UNSAFE
        has_room = self._subject.has_room(self.rule, hold.cause is HoldCause.SILENCE)
        return None if has_room else Reason.OVER_BUDGET

    def begun(self, debt: Owed, place: Gate) -> Held:
        cause, known, adopted = debt.hold.cause, debt.hold.evidence, self.found_taint
        is_sick = cause in FAULTS and place == self.gate and not self.met
        cordon = is_sick and self.rule.spec.cordon and (not adopted or self._node.cordoned_by_us)
        if debt.must_close:
            stale = evidence.all_reports(self.rule, self._subject)
            known = evidence.anew(known, stale, self.now)
            self.reading, known = evidence.weigh(self.rule, self._subject, known)
        hold = Hold(cause, int(self.now), None, place, cordon, adopted, known)
        hold = replace(hold, turn=self._turn(hold))
        return Failed(hold, debt.failure) if debt.failure else Held(hold)

    def needs_leave_to_evict(self, hold: Hold) -> bool:
        """Its taint is off, and the node may be running work that putting it on would evict."""
        if self.gate in self._node.taints or not evicts(self.gate) or self.unopened:
            return False
        return hold.place != self.gate or self.gate in self._subject.seen.unsafe_gates

    # Whether it ends.

    def _is_blocked(self, hold: Hold) -> bool:
        upstream = self._upstream
        if hold.cause is HoldCause.RECHECK or (hold.cause in FAULTS and not hold.place):
            # No budget limits these, so a mistake in another rule must not make them last.
            return upstream.held
        # A taint that merely turned up on a working node is a hold only while its rule is unmet.
        if hold.cause in FAULTS and hold.adopted and self.met:
            return False
        return upstream.unready or upstream.lacks_dependency

    def _turn(self, hold: Hold) -> int | None:
        return None if self._is_blocked(hold) or self.lacks_source else hold.turn or int(self.now)

    def delay(self, state: Owed | Held) -> Reason | None:
        """What it waits for, beside its own signals."""
        hold = state.hold
        if isinstance(state, Held):
            blocked = self._is_blocked(hold)
        else:
            blocked = self._upstream.held and hold.cause not in FAULTS
        if blocked:
            return Reason.BLOCKED
        return Reason.STABILIZING if self.now < self.stable_at(hold) else None

    def stable_at(self, hold: Hold) -> float:
        since = hold.evidence.met_since
        return (
            since + evidence.stable_seconds(self.rule, self.reading)
            if since and self.reading
            else 0
        )

    def overdue_at(self, hold: Hold) -> float:
        """Waiting for a rule that does not exist is the only waiting that can be overdue."""
        if self._is_blocked(hold) and not self._upstream.lacks_dependency:
            return math.inf
        if self.reading and self.reading.progress is Progress.RUNNING:
            # An attempt has the whole deadline to itself, and fails when that is over.
            return math.inf
        # Times are rounded down, so a whole second more makes sure that the deadline has passed.
        return (hold.turn or hold.since) + self.rule.spec.deadline_seconds + 1

    def is_released(self, hold: Hold) -> bool:
        may_be = self.rule.spec.on_deadline == "Release" and hold.cause not in FAULTS
        is_due = hold.turn is not None and self.now >= self.overdue_at(hold)
        awaits_a_test = self.reading is not None and self.reading.progress is Progress.DUE
        return may_be and is_due and not (awaits_a_test or hold.evidence.test_has_failed)

    def released(self, hold: Hold) -> Open:
        return Open(evidence.ignored(self._node, hold.evidence.stale, hold.evidence.first_taints))
