"""The NodeReadinessRule, with its defaults."""

import math
from collections.abc import Container
from datetime import datetime
from functools import cached_property
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.messages.fault import Fault
from webhook.objects import names, syntax
from webhook.objects.conditions import Reported
from webhook.objects.node import Node
from webhook.objects.selectors import Selector
from webhook.objects.taints import Gate, Taint
from webhook.objects.wire import Json, Meta, Wire, dig
from webhook.rules.allowance import Allowance
from webhook.signals import KINDS
from webhook.signals.conditions import Conditions
from webhook.signals.node_test import NodeTest
from webhook.signals.ready_pods import Listing, ReadyPods
from webhook.signals.signal import Observations, Reading, Signal, all_of

RUN_LAST = "*"
REBOOT, RECOVERY = "Reboot", "Recovery"
DEFAULT_BUDGET = "25%"


class Spec(Wire, frozen=True):
    """Without the fields that say when the rule is met, which each signal declares itself."""

    node_selector: Selector = msgspec.field(default_factory=Selector)
    taint: Taint = Taint()
    enforcement_mode: str = ""
    dry_run: bool = False
    depends_on: tuple[str, ...] = ()
    daemon_sets: tuple[Listing, ...] = ()
    priority: int = 0
    suspend: bool = False
    expires_at: datetime | None = None
    grace_period_seconds: int | None = None
    max_disrupted: int | str | None = None
    cordon: bool = False
    deadline_seconds: int = 600
    existing_nodes: str = ""
    stable_seconds: int = 0
    recheck_after: tuple[str, ...] | None = None
    prefetch_images: tuple[str, ...] = ()
    on_deadline: str = "Hold"
    on_failure: str = "Hold"


SIGNAL_FIELDS = frozenset(name for kind in KINDS for name in kind.__struct_encode_fields__)
NO_SIGNAL = Fault(
    "spec",
    "nothing says when the rule is met",
    "Add conditions or daemonSets, or allocatable, devices, csiDrivers, nodeLabels, absentTaints "
    "or a test.",
)


class _Document[Part](Struct):
    """Converting through this makes an error name its field as `spec.taint`, and not `taint`."""

    spec: Part


_SPEC_DOCUMENT = _Document[Spec]
_SIGNAL_DOCUMENTS: list[Any] = [_Document[kind] for kind in KINDS]  # type: ignore[valid-type]


class StoredStatus(Struct, frozen=True):
    """Just enough to tell whether a status needs writing. A whole one can be large."""

    digest: int = 0
    ready: Reported = Reported()
    fields: tuple[str, ...] = ()
    """Like the digest, these leave out the allowance, which has a writer of its own."""
    allowance: Allowance = Allowance()
    manages_daemon_sets: bool = True
    """Commands learn the chart's value from here, which takes no further right."""

    @classmethod
    def of(cls, status: Json | None) -> StoredStatus:
        conditions = msgspec.convert(dig(status, "conditions") or (), tuple[Reported, ...])
        ready = next((each for each in conditions if each.type == "Ready"), Reported())
        rest = dict(status or {})
        allowance = msgspec.convert(rest.pop("replacements", {}), Allowance)
        digest = hash(msgspec.json.encode(rest, order="sorted"))
        return cls(digest, ready, tuple(rest), allowance, rest.get("manageDaemonSets", True))


class Rule(Struct, frozen=True, dict=True):
    metadata: Meta
    spec: Spec
    signals: tuple[Signal, ...] = ()
    written_spec: Json = {}
    """The spec as it was written, with every field."""
    unreadable: Fault | None = None
    """Why the stored spec could not be decoded. Such a rule does nothing but say so."""
    status: StoredStatus = StoredStatus()
    tests_on_go_signal: bool = False
    """One of its DaemonSets runs only in its turn. `rules.listings` fills this in."""

    @classmethod
    def parse(cls, document: Json) -> Rule:
        metadata = replace(msgspec.convert(document.get("metadata", {}), Meta), annotations=None)
        written, status = (
            {"spec": document.get("spec", {})},
            StoredStatus.of(document.get("status")),
        )
        try:
            spec = msgspec.convert(written, _SPEC_DOCUMENT).spec
            signals = [msgspec.convert(written, each).spec for each in _SIGNAL_DOCUMENTS]
        except msgspec.ValidationError as error:
            fault = Fault("spec", str(error), "Correct that field.")
            return cls(metadata, Spec(), unreadable=fault, status=status)
        used = tuple(each for each in signals if each.used)
        return cls(metadata, spec, used, written["spec"], status=status)

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> Rule:
        return cls.parse(msgspec.json.decode(raw, type=Json))

    @property
    def key(self) -> str:
        return self.name

    @property
    def version(self) -> str:
        return self.metadata.resource_version

    def is_at(self, other: Meta) -> bool:
        """Whether `other` is of this rule, with at most its status or its labels changed."""
        own = self.metadata
        return (own.uid, own.generation, own.deletion_timestamp) == (
            other.uid,
            other.generation,
            other.deletion_timestamp,
        )

    def finalizer_patch(self, present: bool) -> Json:
        others = [each for each in self.metadata.finalizers if each != names.FINALIZER]
        finalizers = [*others, names.FINALIZER] if present else others
        return {"metadata": {"resourceVersion": self.version, "finalizers": finalizers}}

    def enforced(self) -> Rule:
        """This rule as it would be without `dryRun`."""
        return replace(self, spec=replace(self.spec, dry_run=False))

    @cached_property
    def without_grace(self) -> Rule:
        """For forecasts, which say what happens if nothing changes in the meantime."""
        return replace(self, spec=replace(self.spec, grace_period_seconds=0))

    @cached_property
    def name(self) -> str:
        return self.metadata.name

    @cached_property
    def gate(self) -> Gate:
        return self.spec.taint.gate

    @cached_property
    def taint(self) -> Taint:
        return replace(self.spec.taint, time_added=None)

    @cached_property
    def created(self) -> float:
        """A rule that is not stored yet is newer than everything."""
        created = self.metadata.creation_timestamp
        return created.timestamp() if created else math.inf

    @cached_property
    def expires(self) -> float:
        return self.spec.expires_at.timestamp() if self.spec.expires_at else math.inf

    @cached_property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @cached_property
    def let_go(self) -> bool:
        """It is deleted, and only someone else's finalizer can be keeping it."""
        return self.deleting and names.FINALIZER not in self.metadata.finalizers

    @cached_property
    def precedence(self) -> tuple[int, float, str]:
        """Sorts the rules of a gate so that the first one to select a node governs it."""
        return -self.spec.priority, self.created, self.name

    @cached_property
    def bootstrap_only(self) -> bool:
        return self.spec.enforcement_mode == "bootstrap-only"

    @cached_property
    def replaces(self) -> bool:
        return self.spec.on_failure == "Replace"

    @cached_property
    def allowance(self) -> Allowance:
        return self.status.allowance.at(self.metadata.generation)

    @cached_property
    def dependencies(self) -> tuple[str, ...]:
        return tuple(name for name in self.spec.depends_on if name != RUN_LAST)

    @cached_property
    def runs_last(self) -> bool:
        return RUN_LAST in self.spec.depends_on

    @cached_property
    def deciding_signals(self) -> tuple[Signal, ...]:
        return tuple(each for each in self.signals if each.decides)

    def _signal[Kind: Signal](self, kind: type[Kind]) -> Kind:
        return next((each for each in self.signals if isinstance(each, kind)), kind())

    @cached_property
    def conditions(self) -> Conditions:
        return self._signal(Conditions)

    @cached_property
    def test(self) -> NodeTest:
        return self._signal(NodeTest)

    @cached_property
    def pods(self) -> ReadyPods:
        return self._signal(ReadyPods)

    @cached_property
    def signature(self) -> str:
        """Changes when the signals that decide the rule are edited."""
        terms = sorted(msgspec.json.encode(e.terms, order="sorted") for e in self.deciding_signals)
        return f"{crc32(b''.join(terms)):x}"

    @cached_property
    def awaited_taint_keys(self) -> frozenset[str]:
        return frozenset(key for each in self.signals for key in each.never_tolerated)

    def read(
        self, node: Node, seen: Observations, stale: Container[str] = (), check: int = 0
    ) -> Reading:
        """A test comes after the other signals, and `check` says which run of it counts."""
        test = self.test
        reading = all_of(
            [e.read(node, seen, stale) for e in self.deciding_signals if e is not test]
        )
        if not test.used:
            return reading
        key = test.job_key(self.name, node, check)
        return test.after(reading, key, node, seen, self.spec.deadline_seconds)

    @cached_property
    def rechecks(self) -> tuple[str, ...]:
        """Nobody may report a condition twice, and a test may not fit beside running work."""
        if self.spec.recheck_after is not None:
            return self.spec.recheck_after
        return (
            () if self.conditions.used or self.test.used or self.tests_on_go_signal else (REBOOT,)
        )

    @cached_property
    def mark(self) -> str:
        return names.MARK_PREFIX + self.metadata.uid

    @cached_property
    def marks(self) -> frozenset[str]:
        """Older releases of node-readiness-controller wrote the name where the UID is now."""
        return frozenset([self.mark, names.MARK_PREFIX + self.name])

    def is_marked_on(self, node: Node) -> bool:
        return self.bootstrap_only and not self.marks.isdisjoint(node.marks)

    @cached_property
    def go_signal(self) -> str | None:
        return names.go_signal(self.name) if self.spec.depends_on else None

    @cached_property
    def grace(self) -> int:
        if self.spec.grace_period_seconds is not None:
            return self.spec.grace_period_seconds
        return max((each.default_grace for each in self.deciding_signals), default=0)

    @cached_property
    def max_disrupted(self) -> int | str:
        return DEFAULT_BUDGET if self.spec.max_disrupted is None else self.spec.max_disrupted

    @cached_property
    def protects(self) -> bool:
        """Whether it is one of the rules that together keep 75% of its nodes in service."""
        return self.spec.max_disrupted is None and not self.spec.suspend

    @property
    def budget_in_words(self) -> str:
        name = "the default budget" if self.spec.max_disrupted is None else "maxDisrupted"
        return f"{name} ({self.max_disrupted})"

    def budget(self, nodes: int) -> int:
        """How many of `nodes` the rule may have out of service at once."""
        if isinstance(self.max_disrupted, str):
            return math.ceil(nodes * int(self.max_disrupted.removesuffix("%")) / 100)
        return self.max_disrupted

    @cached_property
    def skips_existing_nodes(self) -> bool:
        return self.spec.existing_nodes == "Skip" if self.spec.existing_nodes else self.test.used

    @property
    def effective(self) -> Json:
        """The fields whose defaults depend on other fields, as they apply."""
        return {
            "gracePeriodSeconds": self.grace,
            "recheckAfter": list(self.rechecks),
            "existingNodes": "Skip" if self.skips_existing_nodes else "Check",
            "require": [
                {"daemonSet": str(each), "require": self.pods.require(each)}
                for each in self.pods.daemon_sets
            ],
        }

    @cached_property
    def defects(self) -> tuple[Fault, ...]:
        """What makes this rule impossible to enforce, were it stored anyway."""
        if self.unreadable:
            return (self.unreadable,)
        spec = self.spec
        found = [
            *syntax.taint_faults(spec.taint),
            *syntax.selector_faults("spec.nodeSelector", spec.node_selector),
            *syntax.budget_faults(spec.max_disrupted),
        ]
        if not self.deciding_signals:
            found.append(NO_SIGNAL)
        return tuple(found)
