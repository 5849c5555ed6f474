"""The NodeReadinessRule, with its defaults."""

import math
from datetime import datetime
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from webhook.rules import names, syntax
from webhook.rules.selectors import Selector
from webhook.rules.taints import Gate, Taint, evicts
from webhook.rules.wire import Condition, Json, Meta, Wire, dig

RUN_LAST = "*"
POD_GRACE_SECONDS = 300
DISRUPTIVE_BUDGET = "25%"


class Requirement(Wire, frozen=True):
    type: str = ""
    required_status: str = ""
    default_status: str = ""


class Listing(Wire, frozen=True, dict=True):
    namespace: str = ""
    name: str = ""
    inject_tolerations: bool = True

    @cached_property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Spec(Wire, frozen=True):
    node_selector: Selector = msgspec.field(default_factory=Selector)
    taint: Taint = Taint()
    enforcement_mode: str = ""
    conditions: tuple[Requirement, ...] = ()
    condition_policy: str = "allOf"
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


class StoredStatus(Struct, frozen=True):
    """Just enough to tell whether a status needs writing. A whole one can be large."""

    digest: int = 0
    ready: Condition = Condition()

    @classmethod
    def of(cls, status: Json | None) -> "StoredStatus":
        conditions = msgspec.convert(dig(status, "conditions") or (), tuple[Condition, ...])
        ready = next((each for each in conditions if each.type == "Ready"), Condition())
        return cls(hash(msgspec.json.encode(status, order="sorted")), ready)


class Rule(Struct, frozen=True, dict=True):
    metadata: Meta
    spec: Spec
    unreadable: str = ""
    """Why the stored spec could not be decoded. Such a rule does nothing but say so."""
    status: StoredStatus = StoredStatus()

    @classmethod
    def parse(cls, document: Json) -> "Rule":
        metadata = replace(msgspec.convert(document.get("metadata", {}), Meta), annotations=None)
        try:
            spec = msgspec.convert(document.get("spec", {}), Spec)
            return cls(metadata, spec, status=StoredStatus.of(document.get("status")))
        except msgspec.ValidationError as error:
            cause = str(error).replace("`$", "`spec")
            return cls(metadata, Spec(), cause, StoredStatus.of(document.get("status")))

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> "Rule":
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

    def enforced(self) -> "Rule":
        """This rule as it would be without `dryRun`."""
        return replace(self, spec=replace(self.spec, dry_run=False))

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
    def precedence(self) -> tuple[int, float, str]:
        """Sorts the rules of a gate so that the first one to select a node governs it."""
        return -self.spec.priority, self.created, self.name

    @cached_property
    def bootstrap_only(self) -> bool:
        return self.spec.enforcement_mode == "bootstrap-only"

    @cached_property
    def dependencies(self) -> tuple[str, ...]:
        return tuple(name for name in self.spec.depends_on if name != RUN_LAST)

    @cached_property
    def runs_last(self) -> bool:
        return RUN_LAST in self.spec.depends_on

    @cached_property
    def deciding_daemon_sets(self) -> tuple[str, ...]:
        """The DaemonSets whose pods say whether the rule is met. Conditions come first."""
        return () if self.spec.conditions else tuple(each.key for each in self.spec.daemon_sets)

    @cached_property
    def mark(self) -> str:
        return names.MARK_PREFIX + self.metadata.uid

    @cached_property
    def marks(self) -> frozenset[str]:
        """Older releases of node-readiness-controller wrote the name where the UID is now."""
        return frozenset([self.mark, names.MARK_PREFIX + self.name])

    @cached_property
    def go_signal(self) -> str | None:
        return names.go_signal(self.name) if self.spec.depends_on else None

    @cached_property
    def grace(self) -> int:
        if self.spec.grace_period_seconds is not None:
            return self.spec.grace_period_seconds
        return 0 if self.spec.conditions else POD_GRACE_SECONDS

    @cached_property
    def max_disrupted(self) -> int | str | None:
        if self.spec.max_disrupted is None and (self.spec.cordon or evicts(self.gate)):
            return DISRUPTIVE_BUDGET
        return self.spec.max_disrupted

    def budget(self, nodes: int) -> int:
        """How many of `nodes` the rule may have out of service at once."""
        if isinstance(self.max_disrupted, str):
            return math.ceil(nodes * int(self.max_disrupted.removesuffix("%")) / 100)
        return nodes if self.max_disrupted is None else self.max_disrupted

    @cached_property
    def defects(self) -> tuple[str, ...]:
        """What makes this rule impossible to enforce, were it stored anyway."""
        if self.unreadable:
            return (f"{self.unreadable}. Correct that field.",)
        spec = self.spec
        found = [
            *syntax.taint_faults(spec.taint),
            *syntax.selector_faults("spec.nodeSelector", spec.node_selector),
            *syntax.budget_faults(spec.max_disrupted),
        ]
        if not (spec.conditions or spec.daemon_sets):
            found.append("spec: nothing says when the rule is met. Add conditions or daemonSets.")
        return tuple(found)
