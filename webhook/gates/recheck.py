"""Closing a gate again, and not believing what was reported before."""

import math

from msgspec.structs import replace

from webhook.gates.subject import Subject, Upstream
from webhook.objects.record import Hold, HoldCause
from webhook.objects.taints import evicts
from webhook.rules.rule import REBOOT, RECOVERY, Rule

KUBELET_SECONDS = 30
"""By this long after it is up, a kubelet has corrected the status of every pod on its node."""


def begun(rule: Rule, subject: Subject, upstream: Upstream) -> Hold | None:
    """The hold with which a reboot or an upstream fault closes the gate now, if one does."""
    hold, now = subject.node.record.held.get(rule.gate), int(subject.now)
    if subject.rebooted and REBOOT in rule.rechecks:
        # A hold that has given up its place could end for lack of room, which a recheck must not.
        if hold is None or (hold.gave_up_place and not evicts(rule.gate)):
            hold = Hold(now, cause=HoldCause.RECHECK, reports=hold.reports if hold else ())
    elif upstream.out_of_service_at and RECOVERY in rule.rechecks and hold is None:
        hold = Hold(now, cause=HoldCause.RECHECK, after=upstream.out_of_service_at)
    else:
        return None
    if rule.read(subject.node, subject.seen).lacks_source:
        return None
    return replace(hold, stale=evidence(rule, subject), stale_since=None, met_since=None)


def evidence(rule: Rule, subject: Subject) -> dict[str, str]:
    found: dict[str, str] = {}
    for signal in rule.deciding_signals:
        found.update(signal.evidence(subject.node, subject.seen))
    return found


def leftovers(rule: Rule, subject: Subject) -> dict[str, str]:
    found: dict[str, str] = {}
    for signal in rule.deciding_signals:
        found.update(signal.leftovers(subject.node, subject.seen))
    return found


def without_renewed(rule: Rule, subject: Subject, hold: Hold) -> Hold:
    """`hold`, with only the old evidence that has not been reported again or corrected."""
    node, now = subject.node, subject.now
    up_since = (hold.stale_since or math.ceil(now)) if node.ready else None
    corrected = up_since is not None and now >= up_since + KUBELET_SECONDS
    stale = {
        name: token
        for signal in rule.deciding_signals
        if not (corrected and signal.corrected_by_kubelet)
        for name, token in signal.evidence(node, subject.seen).items()
        if hold.stale.get(name) == token
    }
    return replace(hold, stale=stale, stale_since=up_since if stale else None)
