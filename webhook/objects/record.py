"""The record that we keep on a node, as an annotation."""

from functools import lru_cache
from sys import intern
from typing import Annotated

import msgspec
from msgspec import Struct

from webhook.objects.taints import Gate, is_ours


class Hold(Struct, frozen=True, omit_defaults=True, gc=False):
    since: Annotated[int, msgspec.Meta(ge=0, le=2**33)]
    joining: bool = False
    adopted: bool = False
    """The taint was there before we were."""
    cordon: bool = False
    """The rule asked for a cordon when it took the node out of service."""


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """A stored format: see docs/architecture.md before changing it."""

    held: dict[Gate, Hold] = {}
    passed: tuple[Gate, ...] = ()
    cordoned: bool = False
    """The node's cordon is ours to undo."""
    waived: tuple[Gate, ...] = ()
    """The gates that were open to the new node with no pass. They tell the backstop so."""

    def mentions(self, gate: Gate) -> bool:
        return gate in self.held or gate in self.passed or gate in self.waived

    def encode(self) -> str | None:
        return None if self == NO_RECORD else msgspec.json.encode(self).decode()


NO_RECORD = Record()


@lru_cache(maxsize=256)
def read_record(text: str) -> Record:
    """A kubelet can write anything here, so believe nothing about taints that are not ours."""
    try:
        record = msgspec.json.decode(text, type=Record)
    except (msgspec.DecodeError, RecursionError):
        return NO_RECORD
    return Record(
        {intern(gate): hold for gate, hold in record.held.items() if is_ours(gate)},
        tuple(map(intern, record.passed)),
        record.cordoned,
        tuple(map(intern, record.waived)),
    )
