"""The little that we keep of a Node."""

import math
from functools import lru_cache
from sys import intern
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from webhook.objects import names
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.record import NO_RECORD, Record
from webhook.objects.states import Held
from webhook.objects.stored_record import LAST_TIME, read_record
from webhook.objects.taints import Gate, Taint, is_passing, repels
from webhook.objects.wire import Meta, Wire

REQUEST_SECONDS = 60
"""The longest that a request to create a Node can take."""


class _Spec(Wire, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _NodeInfo(Wire, frozen=True):
    machine_id: str = field(name="machineID", default="")
    boot_id: str = field(name="bootID", default="")


class _Status(Wire, frozen=True):
    conditions: tuple[Reported, ...] = ()
    allocatable: dict[str, str | int | float] = {}
    capacity: dict[str, str | int | float] = {}
    node_info: _NodeInfo = _NodeInfo()


class NodeDocument(Wire, frozen=True):
    metadata: Meta
    spec: _Spec | None = None
    status: _Status = _Status()


_decode = msgspec.json.Decoder(NodeDocument).decode


@lru_cache(maxsize=1024)
def _shared_taint(taint: Taint) -> Taint:
    return taint


@lru_cache(maxsize=256)
def _shared_map(items: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    return dict(items)


def _is_birth_taint(taint: Taint) -> bool:
    """Every node is born not-ready. Kubernetes gives a time to each such taint that comes later."""
    return taint.key == names.NOT_READY and taint.effect == "NoSchedule" and not taint.time_added


class News(Struct, frozen=True, gc=False):
    """What only someone who saw a Node change can know of it."""

    arriving_at: frozenset[Gate] = frozenset()
    """The gates that the change brought it under, or whose agent it brought to it."""
    rebooted: bool = False
    reimaged: bool = False
    was_ready_since: int = 0
    """Before either of those."""


NO_NEWS = News()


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
    conditions: NodeConditions = NodeConditions()
    allocatable: dict[str, str | int | float] = {}
    machine_id: str = ""
    boot_id: str = ""
    registering: bool = False
    """It has a taint that only a new node has: not-ready from birth, or one that awaits labels."""
    news: News = NO_NEWS
    capacity: dict[str, str | int | float] = {}
    """Only of extended resources, which are those with a slash."""

    @classmethod
    def of(cls, document: NodeDocument, with_messages: bool = False) -> Node:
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
            NodeConditions.of(document.status.conditions, with_messages),
            document.status.allocatable,
            document.status.node_info.machine_id,
            document.status.node_info.boot_id,
            any(_is_birth_taint(each) or each.key in names.AWAITING_LABELS for each in spec.taints),
            capacity={name: has for name, has in document.status.capacity.items() if "/" in name},
        )

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw, with_messages: bool = False) -> Node:
        """Nodes repeat much of each other. Sharing those parts halves the cache."""
        node = cls.of(_decode(raw), with_messages)
        return replace(
            node,
            labels={intern(key): intern(value) for key, value in node.labels.items()},
            marks=_shared_map(tuple(node.marks.items())),
            taints={intern(gate): _shared_taint(taint) for gate, taint in node.taints.items()},
            allocatable=_shared_map(tuple(node.allocatable.items())),
            capacity=_shared_map(tuple(node.capacity.items())),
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
    def not_ready(self) -> bool:
        """A node that has yet to report is neither this nor `ready`."""
        return "Ready" in self.conditions and not self.ready

    @property
    def ready_since(self) -> int:
        """By the kubelet's clock, or 0."""
        return min(max(self.conditions.changed_at("Ready"), 0), LAST_TIME) if self.ready else 0

    @property
    def awaits_labels(self) -> bool:
        return any(taint.key in names.AWAITING_LABELS for taint in self.taints.values())

    @property
    def lasting_taints(self) -> tuple[Gate, ...]:
        """Those that can keep a DaemonSet off the node for good."""
        return tuple(g for g, taint in self.taints.items() if repels(g) and not is_passing(taint))

    @property
    def has_birth_taint(self) -> bool:
        taint = self.taints.get(names.NOT_READY_GATE)
        return taint is not None and _is_birth_taint(taint)

    @property
    def unopened(self) -> bool:
        """Whether it has surely never been open for work. When in doubt, it has been."""
        record = self.record
        if self.has_copied_record:
            return self.registering
        if record.born is None:
            return self.registering and record == NO_RECORD
        joining = [g for g, s in record.gates.items() if isinstance(s, Held) and s.hold.joining]
        # A Node that is much younger than its record was restored, and is not new to work.
        is_the_first = record.born > (self.created or 0) - REQUEST_SECONDS or bool(joining)
        return (self.registering and is_the_first) or any(
            gate in self.taints and repels(gate) for gate in joining
        )

    @property
    def replacement_requested(self) -> bool:
        """By us. With any other reason, the condition is someone else's."""
        found = self.conditions.get(names.REPLACEMENT_REQUESTED)
        return found is not None and found.reason in (names.TEST_FAILED, names.OVERDUE)

    @property
    def rebooted(self) -> bool:
        """A boot ID that we see for the first time is no reboot."""
        return bool(self.record.boot and self.boot_id) and self.record.boot != self.boot_id

    @property
    def reimaged(self) -> bool:
        """Another machine has taken over the Node, or the record is a copy of another Node's."""
        if self.has_copied_record and (self.registering or not self.record.inherited):
            return True
        record, known = self.record, self.record.machine.partition("/")[2]
        if known and self.machine_id and not record.inherited:
            return known != self.machine_id
        return self.news.reimaged

    @property
    def booted_by(self) -> float:
        """After a reboot, a time that is surely in the new boot: when the node turned Ready again.

        A quick reboot leaves that time as it was.
        """
        earlier = (0, self.record.ready_since, self.news.was_ready_since)
        return math.inf if self.ready_since in earlier else self.ready_since

    @property
    def is_unavailable(self) -> bool:
        """Kubernetes' own taint keeps work off, as after a reboot that it noticed."""
        return any(
            f"{key}:NoSchedule" in self.taints for key in (names.NOT_READY, names.UNREACHABLE)
        )

    @property
    def has_worked_since_boot(self) -> bool:
        """It rebooted while we were away, and nothing kept it closed for us."""
        return self.ready and not (self.news.rebooted or self.is_unavailable)

    @property
    def cordoned_by_others(self) -> bool:
        return self.unschedulable and not self.cordoned_by_us

    @property
    def cordoned_by_us(self) -> bool:
        """The label says so too, since a cordon must not outlast a record that gets lost."""
        return self.unschedulable and (self.record.cordoned or names.CORDONED_LABEL in self.labels)

    @property
    def machine(self) -> str:
        return f"{self.name}/{self.machine_id}"

    @property
    def has_copied_record(self) -> bool:
        return self.record.machine.partition("/")[0] not in ("", self.name)

    @property
    def owns_its_record(self) -> bool:
        """A backup can leave out the status, and with it the machine's ID."""
        name, slash, machine_id = self.record.machine.partition("/")
        same_id = machine_id == self.machine_id or not (machine_id and self.machine_id)
        return bool(slash) and name == self.name and same_id

    def without_taint(self, *gates: Gate) -> Node:
        return replace(self, taints={g: each for g, each in self.taints.items() if g not in gates})

    def same_as(self, other: Node) -> bool:
        """True across a heartbeat, or any change to what we do not keep."""
        conditions = replace(self.conditions, times=other.conditions.times)
        return replace(self, version=other.version, conditions=conditions) == other
