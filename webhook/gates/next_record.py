"""What we must remember of a node, given its verdicts."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from webhook.gates.evaluate import NOTE_AFTER_SECONDS
from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import NO_RECORD, Record
from webhook.objects.taints import evicts, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import REBOOT, Rule

_WAIVED = (Reason.SUSPENDED, Reason.EXEMPT)


def next_record(
    graph: Graph, node: Node, verdicts: Verdicts, now: float, base: Record, marks: Mapping[str, str]
) -> Record:
    """`base` has the holds and the cordon."""
    old, unopened, at_birth = node.record, node.unopened, node.has_birth_taint
    passed = dict.fromkeys(gate for gate in old.passed if gate in graph.known_gates)
    turns = {gate: times for gate, times in old.turns.items() if gate in graph.known_gates}
    seen, owed, requested, released, unmet, boot = [], [], [], {}, {}, ""
    for gate, verdict in verdicts.items():
        reason, was = verdict.reason, old.held.get(gate)
        if reason is Reason.MET and (
            gate in passed or unopened or _pass_matters(verdict.rule, node)
        ):
            passed[gate] = None
        elif gate not in passed and _is_owed(verdict, node):
            owed.append(gate)
        elif reason is not Reason.EXEMPT and not (verdict.hold or gate in passed):
            seen += [gate] if at_birth or gate in old.seen else []
        if was and was.joining and not was.refusal and reason in (Reason.MET, Reason.RELEASED):
            turns[gate] = (int(now) if was.blocked else was.turn_began, int(now))
        if REBOOT in verdict.rule.rechecks and reason not in _WAIVED:
            boot = node.boot_id or old.boot
        if reason is Reason.RELEASED:
            released[gate] = verdict.stale or {}
        if verdict.state is State.DEFERRED and not verdict.hold:
            requested += [gate] if gate in old.requested else []
            since = verdict.unmet_since
            if since and (gate in old.unmet or now >= since + NOTE_AFTER_SECONDS):
                unmet[gate] = math.ceil(since)
    record = Record(
        base.held,
        tuple(passed),
        base.cordoned,
        tuple(seen),
        unmet,
        boot=boot,
        released=released,
        owed=tuple(owed),
        requested=tuple(requested),
        turns=turns,
    )
    # Where a gate evicts, even a node with nothing to record must be known again after a restore.
    if record == NO_RECORD and not marks and (node.exempt or not any(map(evicts, verdicts))):
        return record
    # A change in these two is no reason for a write of its own.
    if (
        replace(record, born=old.born, machine=old.machine or node.machine) == old
        and marks == node.marks
    ):
        return old
    closed = node.registering or any(hold.joining and repels(g) for g, hold in base.held.items())
    born = (old.born or int(now)) if unopened and closed else None
    return replace(record, born=born, machine=node.machine)


def _pass_matters(rule: Rule, node: Node) -> bool:
    """A working node that simply meets a new rule costs no write, unless `Skip` must know."""
    record = node.record
    lists = (record.held, record.released, record.owed, node.arriving_at)
    return rule.skips_existing_nodes or any(rule.gate in each for each in lists)


def _is_owed(verdict: Verdict, node: Node) -> bool:
    gate, was = verdict.rule.gate, node.record.held.get(verdict.rule.gate)
    if gate in node.record.owed:
        return verdict.reason is not Reason.MARKED
    if was and was.joining:
        return verdict.reason in _WAIVED
    return verdict.reason is Reason.SUSPENDED and node.unopened
