"""Where a node stands at one gate, and why."""

import math
from enum import StrEnum

from msgspec import Struct

from webhook.objects.record import Hold
from webhook.objects.taints import Gate
from webhook.rules.rule import Rule
from webhook.signals.signal import Reading


class State(StrEnum):
    WAITING = "Waiting"
    ACTIVE = "Active"
    READY = "Ready"
    DEFERRED = "Deferred"


class Reason(StrEnum):
    BLOCKED = "Blocked"
    UNMET = "Unmet"
    MET = "Met"
    MARKED = "Bootstrapped"
    SUSPENDED = "Suspended"
    EXEMPT = "Exempt"
    SKIPPED = "Skipped"
    RELEASED = "ReleasedAtDeadline"
    STABILIZING = "Stabilizing"
    GRACE_PERIOD = "GracePeriod"
    OVER_BUDGET = "OverBudget"
    MISSING_DAEMONSET = "MissingDaemonSet"
    UNSAFE = "AwaitingTolerations"


class Verdict(Struct, frozen=True, gc=False):
    rule: Rule
    state: State
    reason: Reason
    reading: Reading | None = None
    """None if the gate is open whatever the signals say."""
    hold: Hold | None = None
    tainted: bool = False
    """Whether the taint belongs on the node now. A hold can have to wait to add it."""
    overdue: bool = False
    unmet_since: float | None = None
    changes_at: float = math.inf
    """When time alone gives another verdict."""
    stale: dict[str, str] | None = None
    """For a gate that its deadline opened: the old evidence that still must not pass it."""
    silent: bool = False
    """For a node that waits for a place in the budget: whether it wants one for silence."""

    @property
    def holds(self) -> bool:
        return self.state in (State.WAITING, State.ACTIVE)

    @property
    def overdue_in_its_turn(self) -> bool:
        """If it waits for a rule or a DaemonSet that does not exist, the node is not at fault."""
        return (
            self.overdue
            and self.state is State.ACTIVE
            and not (self.reading and self.reading.lacks_source)
        )

    def held_seconds(self, now: float) -> int | None:
        return max(0, int(now) - self.hold.since) if self.hold and self.holds else None


Verdicts = dict[Gate, Verdict]
