"""Where a node stands at one gate, and why."""

import math
from enum import StrEnum

from msgspec import Struct

from webhook.objects.states import GateState, Held, Hold, HoldCause, Owed
from webhook.objects.taints import Gate
from webhook.rules.rule import Rule
from webhook.signals.signal import Reading


class State(StrEnum):
    """What users see."""

    WAITING = "Waiting"
    ACTIVE = "Active"
    READY = "Ready"
    DEFERRED = "Deferred"
    FAILED = "Failed"


class Reason(StrEnum):
    BLOCKED = "Blocked"
    UNMET = "Unmet"
    FAILED = "TestFailed"
    MET = "Met"
    MARKED = "Bootstrapped"
    SUSPENDED = "Suspended"
    EXEMPT = "Exempt"
    SKIPPED = "Skipped"
    RELEASED = "ReleasedAtDeadline"
    STABILIZING = "Stabilizing"
    GRACE_PERIOD = "GracePeriod"
    OVER_BUDGET = "OverBudget"
    NOT_READY = "NodeNotReady"
    MISSING_DAEMONSET = "MissingDaemonSet"
    UNSAFE = "AwaitingTolerations"


class Verdict(Struct, frozen=True, gc=False):
    rule: Rule
    checked_by: Rule
    """Where `rule` is a waiver, the rule behind it. Otherwise the same."""
    gate_state: GateState
    state: State
    reason: Reason
    reading: Reading | None
    """None if the gate is open whatever the signals say."""
    tainted: bool = False
    """Whether the taint belongs on the node now. A hold can have to wait to add it."""
    overdue: bool = False
    changes_at: float = math.inf
    """When time alone gives another verdict."""

    @property
    def hold(self) -> Hold | None:
        return self.gate_state.hold if isinstance(self.gate_state, Held) else None

    @property
    def debt(self) -> Hold | None:
        return self.gate_state.hold if isinstance(self.gate_state, Owed) else None

    @property
    def silent(self) -> bool:
        """Whether the hold that it owes is for silence."""
        return self.debt is not None and self.debt.cause is HoldCause.SILENCE

    @property
    def proves(self) -> bool:
        """Whether the node passes on what its signals say now."""
        met = self.reading is not None and self.reading.met
        return met and self.reason in (Reason.MET, Reason.MARKED)

    @property
    def overdue_in_its_turn(self) -> bool:
        """The node is not at fault if it waits for what does not exist, or a test took the time."""
        is_excused = self.reading and (self.reading.progress or self.reading.no_room)
        return bool(self.overdue and self.hold and self.hold.turn and not is_excused)

    def held_seconds(self, now: float) -> int | None:
        return max(0, int(now) - self.hold.since) if self.hold else None


type Verdicts = dict[Gate, Verdict]
