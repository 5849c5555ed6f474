"""The one function that says where a node stands at each gate, and why."""

from collections.abc import Callable

from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import Hold
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations, Reading

HasRoom = Callable[[Rule], bool]
"""Whether a rule may take the node that is being judged out of service."""


def no_room(rule: Rule) -> bool:
    """For everyone but the leader, who alone has the counts that a budget needs."""
    return False


def ample_room(rule: Rule) -> bool:
    """For a forecast, which counts the candidates first and applies the budget afterwards."""
    return True


def evaluate(
    graph: Graph,
    node: Node,
    seen: Observations,
    has_room: HasRoom,
    previous: Verdicts | None = None,
) -> Verdicts:
    """A verdict for each gate that is governed on `node`, upstream first.

    `previous` is the last result for this node, which is where a grace period is counted from.
    """
    verdicts = {}
    closed = 0
    for rule, bit, upstream, lacks_dependency in graph.governing(node.labels):
        blocked = lacks_dependency or upstream & closed != 0
        verdict = judge(rule, node, seen, has_room, blocked, previous)
        if verdict.state is not State.READY:
            closed |= bit
        verdicts[rule.gate] = verdict
    return verdicts


def judge(
    rule: Rule,
    node: Node,
    seen: Observations,
    has_room: HasRoom,
    blocked: bool,
    previous: Verdicts | None = None,
) -> Verdict:
    """The verdict at one gate, which `rule` governs."""
    if rule.spec.suspend:
        return Verdict(rule, State.READY, Reason.SUSPENDED)
    if node.exempt:
        return Verdict(rule, State.READY, Reason.EXEMPT)
    if rule.bootstrap_only and not rule.marks.isdisjoint(node.marks):
        return Verdict(rule, State.READY, Reason.MARKED)

    now, gate, reading = seen.now, rule.gate, rule.read(node, seen)
    hold = node.record.held.get(gate)
    if hold is None:
        joining, tainted = is_joining(rule, node, now), gate in node.taints
        if joining or tainted:
            hold = Hold(int(now), joining, tainted)
    if reading.met and not (hold and blocked):
        return Verdict(rule, State.READY, Reason.MET, reading)

    since = None
    if hold is None:
        since = _unmet_since(rule, reading, now, previous)
        if reason := _reason_to_defer(rule, reading, seen, has_room, since):
            return Verdict(rule, State.DEFERRED, reason, reading, unmet_since=since)
        hold = Hold(int(now), cordon=rule.spec.cordon)
    # `since` is rounded down, so a whole second more makes sure that the deadline has passed.
    overdue = now >= hold.since + rule.spec.deadline_seconds + 1
    if blocked:
        return Verdict(rule, State.WAITING, Reason.BLOCKED, reading, hold, overdue, since)
    return Verdict(rule, State.ACTIVE, Reason.UNMET, reading, hold, overdue, since)


def is_joining(rule: Rule, node: Node, now: float) -> bool:
    """For a node with no hold on record. Once it has one, the record says."""
    if node.created is None:
        return True
    young = rule.created <= node.created and now - node.created <= rule.spec.deadline_seconds
    return (young or node.never_opened) and rule.gate not in node.record.passed


def _unmet_since(rule: Rule, reading: Reading, now: float, previous: Verdicts | None) -> float:
    """Our own clock where we saw it happen. A reporter's timestamps only bridge a restart."""
    if previous is not None:
        before = previous.get(rule.gate)
        # The pods of a DaemonSet that has only just appeared are owed a whole grace period.
        if before is None or before.reason is Reason.MISSING_DAEMONSET:
            return now
        return before.unmet_since or now
    return min(now, max(rule.created, reading.since or now))


def _reason_to_defer(
    rule: Rule, reading: Reading, seen: Observations, has_room: HasRoom, unmet_since: float
) -> Reason | None:
    if reading.lacks_source:
        return Reason.MISSING_DAEMONSET
    if seen.now < unmet_since + rule.grace:
        return Reason.GRACE_PERIOD
    if rule.gate in seen.unsafe_gates:
        return Reason.UNSAFE
    if rule.max_disrupted is not None and not has_room(rule):
        return Reason.OVER_BUDGET
    return None
