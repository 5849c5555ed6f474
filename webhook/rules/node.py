"""The little that we keep of a Node, and the record that we keep on it."""

from functools import lru_cache
from sys import intern
from typing import Annotated, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.rules import names
from webhook.rules.taints import Gate, Taint, is_ours
from webhook.rules.wire import Condition, Meta, Wire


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
def _read_record(text: str) -> Record:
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


class _Spec(Wire, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class NodeDocument(Wire, frozen=True):
    metadata: Meta
    spec: _Spec | None = None
    status: _Status = _Status()


_decode = msgspec.json.Decoder(NodeDocument).decode
_Value = TypeVar("_Value", Taint, Condition)


def _identity(value: _Value) -> _Value:
    return value


_shared = lru_cache(maxsize=1024)(_identity)


class Node(Struct, frozen=True, gc=False):
    name: str
    uid: str = ""
    version: str = ""
    created: float | None = None
    """None while the node is being admitted."""
    labels: dict[str, str] = {}
    marks: dict[str, str] = {}
    record: Record = NO_RECORD
    taints: dict[Gate, Taint] = {}
    unschedulable: bool = False
    conditions: dict[str, Condition] = {}

    @classmethod
    def of(cls, document: NodeDocument) -> "Node":
        meta, spec = document.metadata, document.spec or _Spec()
        annotations = meta.annotations or {}
        record = annotations.get(names.RECORD)
        return cls(
            meta.name,
            meta.uid,
            meta.resource_version,
            meta.creation_timestamp.timestamp() if meta.creation_timestamp else None,
            meta.labels or {},
            {key: text for key, text in annotations.items() if key.startswith(names.MARK_PREFIX)},
            _read_record(record) if record else NO_RECORD,
            {taint.gate: taint for taint in spec.taints},
            spec.unschedulable,
            {condition.type: condition for condition in document.status.conditions},
        )

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> "Node":
        """For keeping. Nodes repeat each other's strings, and sharing them halves the cache."""
        node = cls.of(_decode(raw))
        return replace(
            node,
            labels={intern(key): intern(value) for key, value in node.labels.items()},
            marks={intern(key): intern(value) for key, value in node.marks.items()},
            taints={intern(gate): _shared(taint) for gate, taint in node.taints.items()},
            conditions={intern(key): _shared(each) for key, each in node.conditions.items()},
        )

    @property
    def key(self) -> str:
        return self.name

    @property
    def exempt(self) -> bool:
        return self.labels.get(names.EXEMPT_LABEL) == "true"

    @property
    def ready(self) -> bool:
        return "Ready" in self.conditions and self.conditions["Ready"].status == "True"

    @property
    def never_opened(self) -> bool:
        """Whether it still has the not-ready taint of its birth. Any later one carries a time."""
        taint = self.taints.get(names.NOT_READY_GATE)
        return taint is not None and taint.time_added is None

    def same_as(self, other: "Node") -> bool:
        """True across a heartbeat, or any other change that no rule can see."""
        return replace(self, version=other.version) == other
