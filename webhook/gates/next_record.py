"""What we must remember of a node, given its verdicts."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from webhook.gates.evaluate import NOTE_AFTER_SECONDS
from webhook.gates.verdict import Reason, State, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import NO_RECORD, Record
from webhook.objects.taints import Gate, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import REBOOT

_WAIVED = (Reason.SUSPENDED, Reason.EXEMPT)


def next_record(
    graph: Graph, node: Node, verdicts: Verdicts, now: float, base: Record, marks: Mapping[str, str]
) -> Record:
    """`base` has the holds and the cordon."""
    old, unopened, at_birth = node.record, node.unopened, node.has_birth_taint
    passed = dict.fromkeys(gate for gate in old.passed if gate in graph.known_gates)
    turns = {gate: times for gate, times in old.turns.items() if gate in graph.known_gates}
    owed: dict[Gate, None] = {}
    seen, released, requested, unmet, boot = [], [], [], {}, ""
    for gate, verdict in verdicts.items():
        rule, reason, was = verdict.rule, verdict.reason, old.held.get(gate)
        # A working node that simply meets a new rule costs no write, unless `Skip` must know.
        if reason is Reason.MET and (
            unopened
            or was
            or gate in node.arriving_at
            or gate in old.released
            or gate in old.owed
            or rule.skips_existing_nodes
        ):
            passed[gate] = None
        if was and was.joining and reason in (Reason.MET, Reason.RELEASED):
            turns[gate] = (int(now) if was.blocked else was.turn_began, int(now))
        if REBOOT in rule.rechecks and reason not in _WAIVED:
            boot = node.boot_id or old.boot
        waived = (reason is Reason.SUSPENDED and unopened) or (
            reason in _WAIVED and was and was.joining
        )
        if (waived or gate in old.owed) and gate not in passed and reason is not Reason.MARKED:
            owed[gate] = None
        if verdict.hold:
            continue
        if reason is Reason.RELEASED:
            released.append(gate)
        elif (
            (at_birth or gate in old.seen)
            and gate not in passed
            and gate not in owed
            and reason is not Reason.EXEMPT
        ):
            seen.append(gate)
        if gate in old.requested and verdict.state is State.DEFERRED:
            requested.append(gate)
        if verdict.unmet_since and now >= verdict.unmet_since + NOTE_AFTER_SECONDS:
            unmet[gate] = math.ceil(verdict.unmet_since)
    record = Record(
        base.held,
        tuple(passed),
        base.cordoned,
        tuple(seen),
        unmet,
        boot=boot,
        released=tuple(released),
        owed=tuple(owed),
        requested=tuple(requested),
        turns=turns,
    )
    if record == NO_RECORD and not marks:
        return record
    # The two fields that are left are no reason for a write of their own.
    if replace(record, born=old.born, machine=old.machine) == old and marks == node.marks:
        return old
    closed = node.registering or any(hold.joining and repels(g) for g, hold in base.held.items())
    born = (old.born or int(now)) if unopened and closed else None
    return replace(record, born=born, machine=node.machine)
