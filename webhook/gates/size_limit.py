"""Keeping our annotations well inside the 256 KiB that all of a node's annotations may take."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from webhook.objects.record import Hold, Record

_ROOMY = 64 * 1024
_LIMIT = 216 * 1024


def fitted(record: Record, marks: dict[str, str]) -> tuple[Record, dict[str, str]]:
    """It takes hundreds of rules with long names on one node for this to leave anything out."""
    if _size(record, marks) <= _ROOMY:
        return record, marks
    # A mark counts by its key. The timeline and the messages decide nothing.
    marks = dict.fromkeys(marks, "{}")
    held = {gate: replace(hold, refusal="") for gate, hold in record.held.items()}
    record = replace(record, held=held, turns={})
    if _size(record, marks) > _LIMIT:
        # Each gate is then named once. That we hold it is all that must not be lost.
        held = {
            gate: Hold(
                hold.since,
                hold.joining,
                cordon=hold.cordon,
                cause=hold.cause,
                budgeted=hold.budgeted,
                met_since=hold.met_since,
            )
            for gate, hold in record.held.items()
        }
        passed = tuple(gate for gate in record.passed if gate not in held)
        record = replace(
            record,
            held=held,
            passed=passed,
            owed=tuple(gate for gate in record.owed if gate not in held),
            unmet={},
            requested=(),
            released={gate: {} for gate in record.released},
        )
    return record, marks


def _size(record: Record, marks: Mapping[str, str]) -> int:
    return len(msgspec.json.encode(record)) + sum(map(len, (*marks, *marks.values())))
