"""What we must remember of a node, given its verdicts."""

from msgspec.structs import replace

from webhook.gates.evaluate import NOTE_AFTER_SECONDS, unmet_since
from webhook.gates.verdict import Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.record import NO_RECORD, NO_TROUBLE, Record, Trouble
from webhook.objects.states import OPEN, GateState, Held, Open, Owed
from webhook.objects.taints import Gate, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import REBOOT


def next_record(graph: Graph, node: Node, verdicts: Verdicts, now: float, marked: bool) -> Record:
    """`marked` says whether the node is to have any bootstrap mark."""
    old, unopened = node.record, node.unopened
    remembered = frozenset() if node.reimaged else graph.known_gates - node.news.arriving_at
    passed = {gate: signature for gate, signature in old.passed.items() if gate in remembered}
    turns = {gate: times for gate, times in old.turns.items() if gate in remembered}
    repassed = {gate: time for gate, time in old.repassed.items() if gate in remembered}
    gates: dict[Gate, GateState] = {
        gate: state
        for gate, state in old.gates.items()
        if gate in graph.lingering and gate not in verdicts and isinstance(state, Owed | Held)
    }
    troubles = {gate: each for gate, each in old.troubles.items() if gate in gates}
    boot, ready_since = "", 0
    for gate, verdict in verdicts.items():
        rule, was, state = verdict.checked_by, old.state(gate), verdict.gate_state
        if _has_passed(verdict, node, passed.get(gate), unopened):
            passed[gate] = rule.signature
        if was == OPEN and _may_be_a_blip(state, now):
            state = OPEN
        if state != OPEN or (gate not in passed and (node.has_birth_taint or gate in old.gates)):
            gates[gate] = state
        if verdict.hold and (trouble := _trouble(verdict, node, now)) != NO_TROUBLE:
            troubles[gate] = trouble
        # A turn ends once, however often we try to lift a taint that the API server guards.
        ends = isinstance(state, Open) and not old.troubles.get(gate, NO_TROUBLE).refusal
        if ends and isinstance(was, Owed | Held) and was.hold.joining:
            turns[gate] = (was.hold.turn or int(now), int(now))
        elif ends and isinstance(was, Held) and verdict.proves:
            repassed[gate] = int(now)
        if REBOOT in rule.rechecks:
            boot = node.boot_id or old.boot
            if rule.conditions.used:
                ready_since = node.ready_since or old.ready_since
    cordoned = not node.cordoned_by_others and any(
        isinstance(state, Held)
        and state.hold.cordon
        and (gate not in verdicts or verdicts[gate].rule.spec.cordon)
        for gate, state in gates.items()
    )
    record = Record(gates, passed, troubles, turns, cordoned, None, "", boot, ready_since, repassed)
    # Even a node with nothing else to record must be known again after a restore.
    if record == NO_RECORD and not marked and not verdicts:
        return record
    # A backup can leave out the machine's ID, and the name can still be empty in admission.
    machine = old.machine if node.owns_its_record and not node.machine_id else node.machine
    # That the node has now been open is no reason for a write of its own.
    if replace(record, born=old.born, machine=machine) == old:
        return old
    closed = node.registering or any(each.joining and repels(g) for g, each in record.held.items())
    born = (old.born or int(now)) if unopened and closed else None
    return replace(record, born=born, machine=machine)


def _has_passed(verdict: Verdict, node: Node, signature: str | None, unopened: bool) -> bool:
    """Whether to record that the node has met the rule's signals as they are now written."""
    rule, old = verdict.checked_by, node.record
    inherits_a_mark = old.inherited and not node.reimaged and rule.is_marked_on(node)
    if signature == "" or (signature is None and inherits_a_mark):
        return True
    # A working node that simply meets a new rule costs no write, unless a verdict must know.
    return verdict.proves and (
        unopened
        or REBOOT in rule.rechecks
        or (signature is None and rule.skips_existing_nodes)
        or old.state(rule.gate) != OPEN
        or rule.gate in node.news.arriving_at
    )


def _may_be_a_blip(state: GateState, now: float) -> bool:
    since = unmet_since(state)
    owes_a_test = isinstance(state, Owed) and state.must_close
    return since is not None and now < since + NOTE_AFTER_SECONDS and not owes_a_test


def _trouble(verdict: Verdict, node: Node, now: float) -> Trouble:
    gate = verdict.rule.gate
    old = node.record.troubles.get(gate, NO_TROUBLE)
    if verdict.tainted and gate not in node.taints and isinstance(node.record.state(gate), Held):
        return Trouble(old.recent_put_backs(now) + 1, int(now))
    return Trouble(old.put_back, old.put_back_at)
