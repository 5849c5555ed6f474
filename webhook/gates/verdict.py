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
    """Set when the taint is on."""
    overdue: bool = False
    unmet_since: float | None = None

    def held_seconds(self, now: float) -> int | None:
        return max(0, int(now) - self.hold.since) if self.hold else None

    @property
    def changes_at(self) -> float:
        """When time alone gives another verdict."""
        soonest = self.reading.changes_at if self.reading else math.inf
        if self.hold and not self.overdue:
            return min(soonest, self.hold.since + self.rule.spec.deadline_seconds + 1)
        if self.reason is Reason.GRACE_PERIOD and self.unmet_since is not None:
            return min(soonest, self.unmet_since + self.rule.grace)
        return soonest


Verdicts = dict[Gate, Verdict]
