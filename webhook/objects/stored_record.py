"""The record as the annotation readiness.k8s.io/record holds it, in JSON.

Times are Unix seconds, and false and empty fields are left out. One that does not parse is empty.
The backstop looks in its text for "boot":, for "machine": and for each gate's name.

It only ever gains fields. The release before this one shares the cluster with us in an upgrade,
and returns in a rollback. It acts on the fields that it knows, and drops the rest if it writes.
"""

from functools import lru_cache
from itertools import chain, repeat
from sys import intern
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.objects.record import NO_RECORD, NO_TROUBLE, Record, Trouble
from webhook.objects.states import (
    FAULTS,
    OPEN,
    Evidence,
    Failed,
    Failure,
    GateState,
    Grace,
    Held,
    Hold,
    HoldCause,
    Open,
    Owed,
    failure_of,
)
from webhook.objects.taints import Gate, is_ours

FORMAT_VERSION = 3
LAST_TIME = 2**33
_Time = Annotated[int, msgspec.Meta(ge=0, le=LAST_TIME)]
_CAUSES = {each.value: each for each in HoldCause}


class _Hold(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """`states.Hold` with its `Evidence` and its `Trouble`, which explain the fields they share."""

    since: _Time
    joining: bool = False
    adopted: bool = False
    cordon: bool = False
    cause: str = ""
    budgeted: bool = False
    """It has a place in the budget, although its cause needs none."""
    reports: tuple[str, ...] = ()
    """`Evidence.faults`."""
    met_since: _Time | None = None
    put_back: Annotated[int, msgspec.Meta(ge=0)] = 0
    put_back_at: _Time = 0
    blocked: bool = False
    """Its turn has not begun."""
    turn: _Time | None = None
    stale: frozendict[str, str] | None = None
    stale_since: _Time | None = None
    after: Gate = ""
    """The upstream gate whose place in the budget it uses."""
    refusal: str = ""
    unbudgeted: bool = False
    """It has no place, although its cause needs one."""
    first_taints: tuple[Gate, ...] | None = None
    must_close: bool = False
    check: _Time = 0
    failure: Failure | None = None


class _Record(Struct, omit_defaults=True, rename="camel", gc=False):
    """`record.Record` explains the fields that they share."""

    held: dict[Gate, _Hold] = {}
    """The gates that are Held or Failed."""
    passed: list[Gate] = []
    cordoned: bool = False
    seen: list[Gate] = []
    """Open gates that are not passed, named so that the backstop counts them as seen."""
    unmet: dict[Gate, _Time] = {}
    """The gates in Grace, and when that began."""
    born: _Time | None = None
    machine: str = ""
    """The node's name, a slash and its machine ID."""
    boot: str = ""
    released: dict[Gate, frozendict[str, str]] = {}
    """The gates that `onDeadline` opened, each with its old evidence."""
    owed: list[Gate] = []
    requested: list[Gate] = []
    """These two have the gates that are Owed for joining, and for a recheck."""
    turns: dict[Gate, tuple[_Time, _Time]] = {}
    debts: dict[Gate, _Hold] = {}
    """The gates that are Owed, where there is more to say."""
    signatures: list[str] = []
    """In the order of `passed`. A pass without one counts for the signals that we find."""
    ready_since: _Time = 0
    repassed: dict[Gate, _Time] = {}
    format: int = 0
    """Versions 1 and 2 have none."""


_decode = msgspec.json.Decoder(_Record).decode

WAIVED_AT_BIRTH = Owed(Hold(HoldCause.JOINING, 0))
REQUESTED = Owed(Hold(HoldCause.RECHECK, 0), must_close=True)
"""What `owed` and `requested` stand for where `debts` has no more to say."""


def read_record(text: str) -> Record:
    """A kubelet can write anything here, so believe nothing about taints that are not ours."""
    try:
        stored = _decode(text)
    except msgspec.DecodeError, RecursionError:
        return NO_RECORD
    passed = dict(zip(stored.passed, chain(stored.signatures, repeat("")), strict=False))
    # Older formats can name a gate in several fields. The later one here has the last word.
    gates: dict[Gate, GateState] = {gate: OPEN for gate in stored.seen if gate not in passed}
    gates |= dict.fromkeys(stored.owed, WAIVED_AT_BIRTH)
    gates |= {gate: Open(stale) for gate, stale in stored.released.items()}
    gates |= {gate: Grace(since, gate in stored.owed) for gate, since in stored.unmet.items()}
    gates |= dict.fromkeys(stored.requested, REQUESTED)
    for gate, each in stored.debts.items():
        gates[gate] = Owed(_hold(gate, each), each.must_close, each.failure)
    troubles = {}
    for gate, each in stored.held.items():
        # `Skip` ends a hold for silence, but did not in format version 2 if the gate was owed.
        if each.cause == HoldCause.SILENCE and gate in stored.owed:
            each = replace(each, cause=HoldCause.FAILURE)
        gates[gate] = _held(gate, each)
        if each.put_back or each.refusal:
            troubles[gate] = Trouble(each.put_back, each.put_back_at, each.refusal)
    record = Record(
        {intern(gate): state for gate, state in gates.items() if is_ours(gate)},
        {intern(gate): intern(signature) for gate, signature in passed.items()},
        troubles,
        {intern(gate): times for gate, times in stored.turns.items()},
        stored.cordoned,
        stored.born,
        stored.machine,
        stored.boot,
        stored.ready_since,
        stored.repassed,
    )
    inherited = stored.format < FORMAT_VERSION and record != NO_RECORD
    return replace(record, inherited=True) if inherited else record


def write_record(record: Record) -> str | None:
    if record == NO_RECORD:
        return None
    stored = replace(
        _with_states(tuple(record.gates.items()), tuple(record.troubles.items())),
        passed=list(record.passed),
        cordoned=record.cordoned,
        born=record.born,
        machine=record.machine,
        boot=record.boot,
        turns=record.turns,
        signatures=list(record.passed.values()) if any(record.passed.values()) else [],
        ready_since=record.ready_since,
        repassed=record.repassed,
        format=0 if record.inherited else FORMAT_VERSION,
    )
    return msgspec.json.encode(stored).decode()


@lru_cache(maxsize=16)
def _with_states(
    states: tuple[tuple[Gate, GateState], ...], troubled: tuple[tuple[Gate, Trouble], ...]
) -> _Record:
    """Nodes that are written one after another are mostly in the same states."""
    stored, troubles = _Record(), dict(troubled)
    for gate, state in states:
        match state:
            case Held(hold):
                held = _stored(gate, hold, troubles.get(gate, NO_TROUBLE))
                stored.held[gate] = replace(held, failure=failure_of(state))
            case Owed(hold, must_close, failure):
                if hold.joining:
                    stored.owed.append(gate)
                elif hold.cause is HoldCause.RECHECK and not hold.place:
                    stored.requested.append(gate)
                if state not in (WAIVED_AT_BIRTH, REQUESTED):
                    debt = _stored(gate, hold, NO_TROUBLE)
                    stored.debts[gate] = replace(debt, must_close=must_close, failure=failure)
            case Grace(since, never_checked):
                stored.unmet[gate] = since
                stored.owed += [gate] if never_checked else []
            case Open(None):
                stored.seen.append(gate)
            case Open(frozendict() as stale):
                stored.released[gate] = stale
    return stored


@lru_cache(maxsize=1024)
def _held(gate: Gate, stored: _Hold) -> Held:
    """Nodes that join together have equal holds, and can share them."""
    hold = _hold(gate, stored)
    return Failed(hold, stored.failure) if stored.failure else Held(hold)


def _hold(gate: Gate, stored: _Hold) -> Hold:
    # Format version 1 recorded no cause but joining.
    cause = HoldCause.JOINING if stored.joining else _CAUSES.get(stored.cause, HoldCause.FAILURE)
    has_own_place = stored.budgeted or (cause in FAULTS and not (stored.unbudgeted or stored.after))
    return Hold(
        cause,
        stored.since,
        None if stored.blocked else stored.turn or stored.since,
        gate if has_own_place else stored.after,
        stored.cordon,
        stored.adopted,
        Evidence(
            stored.stale or frozendict(),
            stored.stale_since,
            stored.reports,
            stored.first_taints,
            stored.met_since,
            stored.check,
        ),
    )


def _stored(gate: Gate, hold: Hold, trouble: Trouble) -> _Hold:
    evidence, is_fault = hold.evidence, hold.cause in FAULTS
    return _Hold(
        since=hold.since,
        joining=hold.joining,
        cause="" if hold.joining else hold.cause,
        blocked=hold.turn is None,
        turn=None if hold.turn == hold.since else hold.turn,
        budgeted=hold.place == gate and not is_fault,
        unbudgeted=is_fault and not hold.place,
        after="" if hold.place == gate else hold.place,
        cordon=hold.cordon,
        adopted=hold.adopted,
        stale=evidence.stale or None,
        stale_since=evidence.stale_since,
        reports=evidence.faults,
        first_taints=evidence.first_taints,
        met_since=evidence.met_since,
        check=evidence.check,
        put_back=trouble.put_back,
        put_back_at=trouble.put_back_at,
        refusal=trouble.refusal,
    )
