"""What every kind of signal must be able to say."""

import math
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol

from msgspec import Raw, Struct

from webhook.messages.fault import Cause, Fault
from webhook.objects.daemonset import DaemonSet
from webhook.objects.jobs import TestNamespace
from webhook.objects.node import Node
from webhook.objects.pod import DaemonSetPods
from webhook.objects.states import Failure
from webhook.objects.taints import Gate
from webhook.objects.wire import Wire


class Observations(Struct, frozen=True, gc=False):
    """Everything beyond the rules and the node that a verdict depends on.

    `Snapshot.observe` is the one place that makes these.
    """

    now: float
    daemon_sets: Mapping[str, DaemonSet]
    pods: Mapping[str, DaemonSetPods]
    """A DaemonSet is in here only once all of its pods are known."""
    unsafe_gates: Collection[Gate]
    """NoExecute gates whose taint would still evict a pod that is meant to tolerate it."""
    node_objects: Mapping[str, ByNode | None]
    """By the path of each `NodeObjects` that is wholly known. None if it is not served."""
    tests: Mapping[str, TestNamespace] = {}
    """The namespaces that are wholly known."""


class NodeObject(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def node(self) -> str: ...
    @property
    def node_uid(self) -> str: ...


class ByNode(dict[str, tuple[NodeObject, ...]]):
    def changed(self, old: NodeObject | None, new: NodeObject | None) -> None:
        if old and (others := tuple(each for each in self.pop(old.node, ()) if each is not old)):
            self[old.node] = others
        if new and new.node:
            self[new.node] = (*self.get(new.node, ()), new)


class NodeObjects(NamedTuple):
    """A collection of objects that belong to nodes. It is watched only while a rule needs it."""

    path: str
    node_field: str
    """What to select on for the objects of one node."""
    decode: Callable[[Raw], NodeObject]

    def is_known(self, seen: Observations) -> bool:
        return seen.node_objects.get(self.path) is not None

    def unserved(self, seen: Observations) -> Cause | None:
        if self.is_known(seen) or self.path not in seen.node_objects:
            return None
        text = f"this cluster does not serve {self.path.removeprefix('/apis/')}"
        return Cause(text, "Upgrade Kubernetes, or have the rule wait for something else.")

    def on(self, node: Node, seen: Observations) -> list[Any]:
        """An object can outlive its Node, and says nothing of the next one of that name."""
        by_node = seen.node_objects.get(self.path) or ByNode()
        return [each for each in by_node.get(node.name, ()) if each.node_uid in ("", node.uid)]


class RuleFacts(NamedTuple):
    bootstrap_only: bool
    taint_key: str


class Progress(Enum):
    """How far a test has come that has not failed."""

    DUE = auto()
    """The rule's other signals are met, and no attempt is running."""
    RUNNING = auto()
    PASSED = auto()


class Reading(Struct, frozen=True, gc=False):
    met: bool
    reports: tuple[str, ...] = ()
    """What said that it is unmet, such as a condition's type. Unmet with none is silence."""
    assumed: tuple[str, ...] = ()
    """What counts as met only by default, with no report."""
    min_stable: int = 0
    """Seconds that it must stay met before a hold ends."""
    changes_at: float = math.inf
    """When time alone gives another reading."""
    lacks_source: bool = False
    """What should report does not exist in the cluster, which is no fault of the node's."""
    no_room: bool = False
    """The scheduler finds no place on the node for a test's pod."""
    progress: Progress | None = None
    failure: Failure | None = None


MET = Reading(True)
SILENCE = Reading(False)


class Signal(Wire, frozen=True, dict=True):
    """A subclass declares the fields that it reads from a rule's spec."""

    default_grace: ClassVar[int] = 300
    """For a rule that sets no grace period. It rides out a rollout, or a kubelet's restart."""
    watches: ClassVar[NodeObjects | None] = None
    corrected_by_kubelet: ClassVar[bool] = False
    """Whether a kubelet that has been up for a while would have put old evidence right."""

    @property
    def used(self) -> bool:
        """Whether the rule has this signal."""
        raise NotImplementedError

    @property
    def decides(self) -> bool:
        """Whether it can hold a node."""
        return self.used

    @property
    def never_tolerated(self) -> Iterable[str]:
        """The keys of taints that the rule's DaemonSets must not get a toleration for."""
        return ()

    @property
    def terms(self) -> object:
        """What it asks of a node. Nodes store a hash of this, so its JSON must stay as it is."""
        return self

    def faults(self, rule: RuleFacts) -> Iterable[Fault]:
        """What the CRD's schema cannot refuse by itself."""
        return ()

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterable[Cause]:
        """Signs of a mistake in the rule, from the nodes in service that it selects."""
        return ()

    def summary(self) -> Iterable[str]:
        """What it waits for, in a few words each."""
        return ()

    def evidence(self, node: Node, seen: Observations) -> Mapping[str, str]:
        """The reports that a recheck must not believe, by name. A new report has a new token."""
        return {}

    def leftovers(self, node: Node, seen: Observations) -> Mapping[str, str]:
        """The part of `evidence` that is older than the Node, and so may be another machine's."""
        return {}

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        """The reports named in `stale` count as silence, and the taints there excuse no agent."""
        raise NotImplementedError

    def causes(self, node: Node, seen: Observations) -> Iterable[Cause]:
        """Why it is unmet on `node`, in words."""
        raise NotImplementedError


def all_of(readings: Sequence[Reading]) -> Reading:
    """What several signals say together."""
    if len(readings) == 1:
        return readings[0]
    unmet = [each for each in readings if not each.met]
    return Reading(
        not unmet,
        tuple(report for each in unmet for report in each.reports),
        tuple(name for each in readings for name in each.assumed),
        max((each.min_stable for each in readings), default=0),
        min((each.changes_at for each in readings), default=math.inf),
        any(each.lacks_source for each in unmet),
        any(each.no_room for each in unmet),
    )
