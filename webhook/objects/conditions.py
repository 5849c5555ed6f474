"""A node's conditions, kept small: a node can have hundreds, and a fleet thousands of nodes."""

from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from msgspec import Struct

from webhook.objects.wire import Condition, seconds_of


class Reported(Condition, frozen=True, gc=False):
    message: str = ""
    last_heartbeat_time: str | None = None


class Finding(NamedTuple):
    """What a condition says, without its times. Most nodes say the same, and share one."""

    status: str
    reason: str = ""
    message: str = ""


class NodeConditions(Struct, frozen=True, gc=False):
    positions: dict[str, int] = {}
    """By type. Nodes with the same types share this too."""
    findings: tuple[Finding, ...] = ()
    times: bytes = b""
    """For each, when it last changed and when it was last reported, by its reporter's clock."""

    @classmethod
    def of(cls, conditions: Sequence[Reported], with_messages: bool) -> NodeConditions:
        times = array("q")
        for each in conditions:
            changed = _seconds(each.last_transition_time)
            times.extend((changed, max(changed, _seconds(each.last_heartbeat_time))))
        return cls(
            _positions(tuple(each.type for each in conditions)),
            tuple(
                _finding(each.status, each.reason, each.message if with_messages else "")
                for each in conditions
            ),
            times.tobytes(),
        )

    def __contains__(self, kind: str) -> bool:
        return kind in self.positions

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __getitem__(self, kind: str) -> Finding:
        return self.findings[self.positions[kind]]

    def get(self, kind: str) -> Finding | None:
        position = self.positions.get(kind)
        return None if position is None else self.findings[position]

    def changed_at(self, kind: str) -> int:
        """0 if its reporter gave no time."""
        return memoryview(self.times).cast("q")[2 * self.positions[kind]]

    def reported_at(self, kind: str) -> int:
        return memoryview(self.times).cast("q")[2 * self.positions[kind] + 1]


_finding = lru_cache(maxsize=2048)(Finding)


@lru_cache(maxsize=256)
def _positions(kinds: tuple[str, ...]) -> dict[str, int]:
    return {intern(kind): position for position, kind in enumerate(kinds)}


@lru_cache(maxsize=256)
def _seconds(text: str | None) -> int:
    return int(seconds_of(text) or 0)
