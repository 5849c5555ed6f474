"""The one function that says where a node stands at each gate, and why."""

from collections.abc import Mapping

from msgspec.structs import replace

from webhook.gates import recheck
from webhook.gates.holding import while_held
from webhook.gates.subject import ALL_CLEAR, HasRoom, Subject, Upstream
from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import Hold, HoldCause
from webhook.objects.taints import Gate, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations, Reading

NOTE_AFTER_SECONDS = 2
"""The start of a grace period is recorded only after this long, so that a blip costs no write."""


def evaluate(
    graph: Graph,
    node: Node,
    seen: Observations,
    has_room: HasRoom,
    previous: Mapping[Gate, Verdict] = {},
) -> Verdicts:
    """A verdict for each gate that is governed on `node`, upstream first."""
    subject, verdicts = Subject(node, seen, has_room, previous), {}
    unready = held = out_of_service = 0
    for rule, bit, before, lacks_dependency in graph.governing(node.labels):
        upstream = ALL_CLEAR
        if lacks_dependency or before & unready:
            at = next(graph.members(sick)) if (sick := before & out_of_service) else ""
            upstream = Upstream(lacks_dependency, bool(before & unready), bool(before & held), at)
        verdict = verdicts[rule.gate] = judge(rule, subject, upstream)
        if verdict.state is not State.READY:
            unready |= bit
            if verdict.hold and verdict.holds:
                held |= bit
                out_of_service |= bit if verdict.hold.takes_a_place and repels(rule.gate) else 0
    if subject.unopened and seen.unsafe_gates and node.created is not None:
        _spare_running_agents(subject, verdicts)
    return verdicts


def _spare_running_agents(subject: Subject, verdicts: Verdicts) -> None:
    """On a joining node, an unsafe taint can wait for as long as another keeps the node closed."""
    taints = subject.node.taints
    if any(each.tainted and gate in taints and repels(gate) for gate, each in verdicts.items()):
        for gate, verdict in verdicts.items():
            if verdict.hold and gate not in taints and gate in subject.seen.unsafe_gates:
                hold = replace(verdict.hold, put_back=0, put_back_at=0)
                verdicts[gate] = replace(verdict, hold=hold, tainted=False)


def judge(rule: Rule, subject: Subject, upstream: Upstream) -> Verdict:
    """The verdict at one gate, which `rule` governs."""
    node, gate, record = subject.node, rule.gate, subject.node.record
    if rule.spec.suspend:
        return Verdict(rule, State.READY, Reason.SUSPENDED)
    if subject.exempt:
        return Verdict(rule, State.READY, Reason.EXEMPT)
    if (subject.rebooted or upstream.out_of_service_at) and (
        hold := recheck.begun(rule, subject, upstream)
    ):
        return while_held(rule, subject, upstream, hold)

    hold = record.held.get(gate)
    if hold is None and gate in record.requested and not subject.unopened:
        stale = recheck.evidence(rule, subject)
        wanted = Hold(int(subject.now), cause=HoldCause.RECHECK, budgeted=True, stale=stale)
        return _take_out(rule, subject, upstream, wanted, rule.read(node, subject.seen), grace=0)
    rechecked = (hold and hold.cause == HoldCause.RECHECK) or gate in record.released
    if rule.bootstrap_only and not rechecked and not rule.marks.isdisjoint(node.marks):
        return Verdict(rule, State.READY, Reason.MARKED)
    if hold and not _is_skipped(rule, node, hold):
        return while_held(rule, subject, upstream, hold)
    return _without_a_hold(rule, subject, upstream)


def _without_a_hold(rule: Rule, subject: Subject, upstream: Upstream) -> Verdict:
    node, gate, now = subject.node, rule.gate, int(subject.now)
    joins, released = subject.unopened or gate in node.arriving_at, gate in node.record.released
    if joins and not (released or gate in node.record.passed):
        return _join(rule, subject, upstream)
    stale = node.record.released.get(gate)
    if stale:
        stale = dict(stale.items() & recheck.evidence(rule, subject).items())
    reading, tainted = rule.read(node, subject.seen, stale or ()), gate in node.taints
    if reading.met:
        return Verdict(rule, State.READY, Reason.MET, reading, changes_at=reading.changes_at)
    if released:
        return Verdict(rule, State.READY, Reason.RELEASED, reading, stale=stale)
    if joins:
        return _join(rule, subject, upstream)

    cause = HoldCause.FAILURE if reading.reports else HoldCause.SILENCE
    if tainted and gate not in node.record.held:
        hold = Hold(now, adopted=True, cordon=rule.spec.cordon and node.cordoned_by_us, cause=cause)
        return while_held(rule, subject, upstream, hold)
    if _skips(rule, node):
        return Verdict(rule, State.READY, Reason.SKIPPED, reading)
    wanted = Hold(now, cordon=rule.spec.cordon, cause=cause)
    return _take_out(rule, subject, upstream, wanted, reading, rule.grace)


def _join(rule: Rule, subject: Subject, upstream: Upstream) -> Verdict:
    adopted, stale = rule.gate in subject.node.taints, recheck.leftovers(rule, subject)
    hold = Hold(int(subject.now), joining=True, adopted=adopted, stale=stale)
    return while_held(rule, subject, upstream, hold)


def _skips(rule: Rule, node: Node) -> bool:
    record = node.record
    return rule.skips_existing_nodes and not (
        rule.gate in record.passed or rule.gate in record.owed
    )


def _is_skipped(rule: Rule, node: Node, hold: Hold) -> bool:
    """So that switching to `Skip` frees the nodes that the rule had begun to check."""
    return hold.cause == HoldCause.SILENCE and not hold.adopted and _skips(rule, node)


def _take_out(
    rule: Rule, subject: Subject, upstream: Upstream, wanted: Hold, reading: Reading, grace: int
) -> Verdict:
    """Take a node out of service with the hold `wanted`, unless something defers that."""
    if reading.lacks_source:
        # No grace period runs yet: the pods of a DaemonSet that appears are owed a whole one.
        return Verdict(rule, State.DEFERRED, Reason.MISSING_DAEMONSET, reading)
    gate, now, silent = rule.gate, subject.now, wanted.cause == HoldCause.SILENCE
    before = subject.previous.get(gate)
    since = subject.node.record.unmet.get(gate) or (before and before.unmet_since) or now
    if grace and now < since + grace:
        reason = Reason.GRACE_PERIOD
    elif gate in subject.seen.unsafe_gates:
        reason = Reason.UNSAFE
    elif not subject.has_room(rule, silent):
        reason = Reason.OVER_BUDGET
    else:
        return replace(while_held(rule, subject, upstream, wanted), unmet_since=since)
    times = (since + NOTE_AFTER_SECONDS, since + grace) if grace else ()
    changes_at = subject.soonest(reading.changes_at, *times)
    return Verdict(
        rule,
        State.DEFERRED,
        reason,
        reading,
        unmet_since=since if grace else None,
        changes_at=changes_at,
        silent=silent,
    )
