"""Keeping our annotations well inside the 256 KiB that all of a node's annotations may take."""

from collections.abc import Mapping

from msgspec.structs import replace

from webhook.objects.record import Record
from webhook.objects.states import FAULTS, TEST, GateState, Held, Open, Owed
from webhook.objects.stored_record import REQUESTED, WAIVED_AT_BIRTH, write_record

_ROOMY = 64 * 1024
_LIMIT = 216 * 1024


def fitted(record: Record, marks: dict[str, str]) -> tuple[Record, dict[str, str]]:
    """It takes hundreds of rules with long names on one node for this to leave anything out."""
    if _size(record, marks) <= _ROOMY:
        return record, marks
    # A mark counts by its key. The timeline and the messages decide nothing.
    marks = dict.fromkeys(marks, "{}")
    troubles = {gate: replace(t, refusal="") for gate, t in record.troubles.items() if t.put_back}
    record = replace(record, troubles=troubles, turns={}, repassed={})
    if _size(record, marks) > _LIMIT:
        # Each gate is then named once. Its state is all that must not be lost.
        gates = {gate: _bare(state) for gate, state in record.gates.items()}
        passed = {gate: each for gate, each in record.passed.items() if gate not in gates}
        record = replace(record, gates=gates, passed=passed, troubles={})
    return record, marks


def _bare(state: GateState) -> GateState:
    match state:
        case Owed(hold, failure=None) if hold.cause not in FAULTS:
            return WAIVED_AT_BIRTH if hold.joining else REQUESTED
        case Owed(hold) | Held(hold):
            known = replace(hold.evidence, stale=frozendict(), stale_since=None, first_taints=None)
            known = replace(known, faults=(TEST,) * known.test_has_failed)
            return replace(
                state, hold=replace(hold, turn=hold.since, adopted=False, evidence=known)
            )
        case Open(stale) if stale:
            return Open(frozendict())
    return state


def _size(record: Record, marks: Mapping[str, str]) -> int:
    return len(write_record(record) or "") + sum(map(len, (*marks, *marks.values())))
