"""The little that we keep of a Node."""

from functools import lru_cache
from sys import intern
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.objects import names
from webhook.objects.record import NO_RECORD, Record, read_record
from webhook.objects.taints import Gate, Taint
from webhook.objects.wire import Condition, Meta, Wire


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
            read_record(record) if record else NO_RECORD,
            {taint.gate: taint for taint in spec.taints},
            spec.unschedulable,
            {condition.type: condition for condition in document.status.conditions},
        )

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> "Node":
        """Nodes repeat each other's strings and conditions. Sharing those halves the cache."""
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
