"""Every move between the five states of a gate. docs/architecture.md draws them.

`advance` first notes any check that has fallen due, as a debt. It then settles the state, in which
the first case that fits is taken. `Situation` answers the questions that the cases ask.
"""

import math

from msgspec.structs import replace

from webhook.gates import evidence
from webhook.gates.situation import Situation
from webhook.gates.verdict import Reason
from webhook.objects.states import (
    OPEN,
    Failed,
    Failure,
    GateState,
    Grace,
    Held,
    Hold,
    HoldCause,
    Open,
    Owed,
    failure_of,
)


def advance(state: GateState, here: Situation) -> tuple[GateState, Reason]:
    match state:
        case _ if here.reimaged:
            state = Owed(here.after_reboot(here.new_hold(HoldCause.JOINING)))
        case Open() | Grace() if here.joins(state):
            state = Owed(here.new_hold(HoldCause.JOINING))
        case Open() | Grace() if here.rebooted and here.is_rechecked(state):
            state = Owed(here.after_reboot(here.new_hold(HoldCause.RECHECK)))
        case Owed(hold) | Held(hold) if here.rebooted:
            state = replace(state, hold=here.after_reboot(hold))
    if here.upstream_fault and not isinstance(state, Held):
        hold = state.hold if isinstance(state, Owed) else here.new_hold(HoldCause.RECHECK)
        state = Owed(replace(hold, place=here.upstream_fault), must_close=True)
    return _settled(here.weighed(state), here)


def untested(hold: Hold, now: float) -> Held:
    """A Failed gate whose test is to run again. It keeps its place, and gets a new deadline."""
    known = evidence.anew(hold.evidence, hold.evidence.stale, now)
    return Held(replace(hold, turn=None, evidence=known))


def _settled(state: GateState, here: Situation) -> tuple[GateState, Reason]:
    match state:
        case _ if here.is_marked(state):
            return OPEN, Reason.MARKED

        case Open(released) if released is not None and (here.waived or not here.met):
            return state, Reason.RELEASED
        case Open() | Grace() if here.met:
            return OPEN, Reason.MET
        case Open() | Grace() if here.unopened:
            return _settled(here.weighed(Owed(here.new_hold(HoldCause.JOINING))), here)
        case Open() | Grace() if here.found_taint:
            return _settled(here.weighed(Owed(here.new_fault(int(here.now)))), here)
        case _ if here.is_skipped(state):
            return OPEN, Reason.SKIPPED
        case Open() | Grace() if here.lacks_source:
            # The pods of a DaemonSet that appears later get a whole grace period.
            return OPEN, Reason.MISSING_DAEMONSET
        case Open() | Grace() if here.spared_as_not_ready:
            return state, Reason.NOT_READY
        case Open():
            return _settled(Grace(math.ceil(here.now)), here)
        case Grace(since) if here.now < here.grace_ends(since):
            return state, Reason.GRACE_PERIOD
        case Grace(since, never_checked):
            hold = here.new_hold(HoldCause.JOINING) if never_checked else here.new_fault(since)
            return _settled(here.weighed(Owed(hold)), here)

        case Failed(hold, failure) if here.tests_again(failure):
            return _settled(here.weighed(untested(hold, here.now)), here)
        case Owed(hold, failure=Failure() as failure) if here.tests_again(failure):
            return _settled(here.weighed(Owed(untested(hold, here.now).hold)), here)
        case Held(hold) if here.failure and not isinstance(state, Failed):
            cause = HoldCause.FAILURE if hold.cause is HoldCause.SILENCE else hold.cause
            return _settled(Failed(replace(hold, cause=cause), here.failure), here)

        case Owed() if here.waived:
            return state, here.waived
        case Held(hold) if here.waived:
            return Owed(hold, failure=failure_of(state)), here.waived
        case Owed(hold) if (place := here.place_without_asking(hold)) is not None:
            return _settled(here.begun(state, place), here)
        case Owed(hold, must_close=False) if here.met:
            # A working node that meets the rule is not taken out merely to wait.
            if delay := here.delay(state):
                return state, delay
            return OPEN, Reason.MET
        case Owed(hold):
            if obstacle := here.obstacle(hold):
                return state, obstacle
            return _settled(here.begun(state, here.gate), here)

        case Held(hold) if here.met and not here.delay(state):
            return OPEN, Reason.MET
        case Held(hold) if not isinstance(state, Failed) and here.is_released(hold):
            return here.released(hold), Reason.RELEASED
        case Held(hold) if here.needs_leave_to_evict(hold):
            return _settled(Owed(hold, failure=failure_of(state)), here)
        case Failed():
            return state, Reason.FAILED
        case Held():
            return state, here.delay(state) or Reason.UNMET
