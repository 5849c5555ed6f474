"""The record that we keep on a node. It is a stored format: see docs/architecture.md."""

from enum import StrEnum
from itertools import groupby
from sys import intern
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.messages.fault import Cause
from webhook.objects.taints import Gate, is_ours

Time = Annotated[int, msgspec.Meta(ge=0, le=2**33)]
"""Unix seconds, by the API server's clock."""

_PUT_BACK_AT_ONCE = 3
_LONGEST_BACKOFF_SECONDS = 300


class HoldCause(StrEnum):
    JOINING = "Joining"
    RECHECK = "Recheck"
    FAILURE = "Failure"
    """A node in service reported that it is unmet."""
    SILENCE = "Silence"
    """A node in service reported nothing."""


class Hold(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    since: Time
    joining: bool = False
    adopted: bool = False
    """The taint was there before we were."""
    cordon: bool = False
    """The rule asked for a cordon when it took the node out of service."""
    cause: str = ""
    """For a hold that is not `joining`. Format version 1 did not record it."""
    budgeted: bool = False
    """It takes a place in the budget although its cause needs none, because its taint evicts."""
    reports: tuple[str, ...] = ()
    """The conditions that reported a fault, which `defaultStatus` would hide if they vanished."""
    met_since: Time | None = None
    put_back: Annotated[int, msgspec.Meta(ge=0)] = 0
    """How many times in a row someone else removed the taint and we added it again."""
    put_back_at: Time = 0
    blocked: bool = False
    """It waits for another gate, or for a DaemonSet to exist, so its turn has yet to begin."""
    turn: Time | None = None
    """When it ceased to wait, if it had to."""
    stale: dict[str, str] = {}
    """What reported before the recheck or the registration, each with a token for that report."""
    stale_since: Time | None = None
    """Since when the kubelet has been up to correct any of it."""
    after: Gate = ""
    """The gate whose fault began this recheck. The node keeps its place in that budget."""
    gave_up_place: bool = False
    """The node has been NotReady, so it needs a place in the budget again when it returns."""
    refusal: str = ""
    """What the API server said when it would not let us lift the taint."""

    @property
    def why(self) -> str:
        return HoldCause.JOINING if self.joining else self.cause or HoldCause.FAILURE

    @property
    def turn_began(self) -> int:
        return self.turn or self.since

    @property
    def takes_a_place(self) -> bool:
        return self.budgeted or not (self.joining or self.cause == HoldCause.RECHECK)

    @property
    def may_put_back_at(self) -> float:
        """Fighting another controller at full speed would only load the API server."""
        if self.put_back < _PUT_BACK_AT_ONCE:
            return 0
        wait: int = 2 ** min(self.put_back - _PUT_BACK_AT_ONCE + 1, 10)
        return self.put_back_at + min(wait, _LONGEST_BACKOFF_SECONDS)

    def contested(self, now: float) -> bool:
        return self.recent_put_backs(now) >= _PUT_BACK_AT_ONCE

    def recent_put_backs(self, now: float) -> int:
        return self.put_back if now - self.put_back_at < 2 * _LONGEST_BACKOFF_SECONDS else 0


class Record(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    held: dict[Gate, Hold] = {}
    passed: tuple[Gate, ...] = ()
    cordoned: bool = False
    """The node's cordon is ours to undo."""
    seen: tuple[Gate, ...] = ()
    """The gates that the backstop would wait for, and that are neither held nor passed."""
    unmet: dict[Gate, Time] = {}
    """When each grace period began."""
    born: Time | None = None
    """When we first saw the node, for as long as it has never been open for work."""
    machine: str = ""
    """Whose record this is, which tells a restored Node from a copy."""
    boot: str = ""
    """The boot in which we last saw the node, if a rule rechecks it after a reboot."""
    released: dict[Gate, dict[str, str]] = {}
    """The gates that `onDeadline` opened without a pass, each with its hold's `stale`."""
    owed: tuple[Gate, ...] = ()
    """The gates that were waived while the node was joining. `Skip` does not excuse these."""
    requested: tuple[Gate, ...] = ()
    """The gates that the `recheck` command asked to close, and that wait for the budget."""
    turns: dict[Gate, tuple[Time, Time]] = {}
    """When each gate's turn began and ended while the node was joining."""

    def mentions(self, gate: Gate) -> bool:
        lists = (self.held, self.passed, self.seen, self.released, self.owed)
        return any(gate in each for each in lists)

    def encode(self) -> str | None:
        return None if self == NO_RECORD else msgspec.json.encode(self).decode()


NO_RECORD = Record()


def read_record(text: str) -> Record:
    """A kubelet can write anything here, so believe nothing about taints that are not ours."""
    try:
        record = msgspec.json.decode(text, type=Record)
    except msgspec.DecodeError, RecursionError:
        return NO_RECORD
    # A joining node's holds are mostly equal, and one object can stand for each run of them.
    runs = groupby(filter(is_ours, record.held), key=record.held.__getitem__)
    return replace(
        record,
        held={intern(gate): hold for hold, gates in runs for gate in gates},
        passed=tuple(map(intern, record.passed)),
        seen=tuple(map(intern, record.seen)),
        turns={intern(gate): times for gate, times in record.turns.items()},
    )


def contested_cause(gate: Gate) -> Cause:
    return Cause(
        f"something keeps removing taint {gate}, so we wait ever longer to put it back",
        "Find it in the node's managedFields or the audit log, and stop it.",
    )
