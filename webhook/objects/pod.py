"""The little that we keep of a pod."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from sys import intern
from zlib import crc32

import msgspec
from msgspec import Struct, field

from webhook.objects import names
from webhook.objects.conditions import Reported
from webhook.objects.pod_spec import PodSpec, SchedulingGate
from webhook.objects.taints import Toleration
from webhook.objects.wire import Json, Meta, Wire

HASH_LABEL = "controller-revision-hash"
GENERATION_LABEL = "pod-template-generation"


class _Cause(Wire, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: str | None = None


class ContainerState(Wire, frozen=True):
    waiting: _Cause | None = None
    running: _Cause | None = None
    terminated: _Cause | None = None


class _Container(Wire, frozen=True):
    name: str = ""
    container_id: str = field(name="containerID", default="")
    image_id: str = field(name="imageID", default="")
    ready: bool = False
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class _PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    conditions: tuple[Reported, ...] = ()
    init_container_statuses: tuple[_Container, ...] = ()
    container_statuses: tuple[_Container, ...] = ()


class PodDocument(Wire, frozen=True):
    metadata: Meta
    spec: PodSpec
    status: _PodStatus = _PodStatus()

    @property
    def node(self) -> str:
        """Until it is bound, a DaemonSet's pod names its node only in its affinity."""
        fields = (each for term in self.spec.terms for each in term.match_fields)
        pinned = (each.values[0] for each in fields if each.operator == "In" and each.values)
        return self.spec.node_name or next(pinned, "")

    @property
    def daemon_set(self) -> str:
        for owner in self.metadata.owner_references:
            if owner.controller and owner.kind == "DaemonSet":
                return f"{self.metadata.namespace}/{owner.name}"
        return ""

    @property
    def gated(self) -> bool:
        return SchedulingGate(names.SCHEDULING_GATE) in self.spec.scheduling_gates

    @property
    def ready(self) -> bool:
        return not self.metadata.deletion_timestamp and any(
            each.type == "Ready" and each.status == "True" for each in self.status.conditions
        )

    @property
    def unschedulable(self) -> bool:
        conditions = self.status.conditions
        return any(
            each.type == "PodScheduled" and each.reason == "Unschedulable" for each in conditions
        )

    @property
    def is_work(self) -> bool:
        """It runs, or is about to, and is not one of the pods that every node has."""
        meta = self.metadata
        is_fixture = self.daemon_set or "kubernetes.io/config.mirror" in (meta.annotations or {})
        is_over = self.status.phase in ("Failed", "Succeeded")
        is_ours = {names.TEST_LABEL, names.PREFETCH_LABEL}.intersection(meta.labels or ())
        return not (is_fixture or is_over or is_ours)

    @property
    def has_images(self) -> bool:
        statuses = self.status.init_container_statuses + self.status.container_statuses
        return bool(statuses) and all(each.image_id for each in statuses)

    @property
    def run(self) -> int:
        """Changes when the kubelet reports new containers, or a new spell of readiness."""
        status = self.status
        ready = (each.last_transition_time for each in status.conditions if each.type == "Ready")
        parts = (
            self.metadata.uid,
            *ready,
            *(each.container_id for each in status.container_statuses),
        )
        return crc32(repr(parts).encode())

    @property
    def trouble(self) -> str:
        """Why the pod is not Ready, in words."""
        status = self.status
        if self.ready:
            return ""
        if self.metadata.deletion_timestamp:
            return "is terminating"
        if self.spec.scheduling_gates:
            return f"waits behind scheduling gate {self.spec.scheduling_gates[0].name}"
        if not self.spec.node_name:
            return "is not scheduled yet"
        for container in status.init_container_statuses + status.container_statuses:
            if not container.ready:
                cause = container.state.waiting or container.state.terminated
                detail = cause.reason if cause else "running"
                return f"is {status.phase} but not Ready (container {container.name}: {detail})"
        return f"is {status.phase} but not Ready"

    @property
    def details(self) -> str:
        """What the scheduler or an unready container has to say."""
        status = self.status
        for each in status.conditions:
            if each.type == "PodScheduled" and each.reason == "Unschedulable":
                return each.message
        for container in status.init_container_statuses + status.container_statuses:
            if not container.ready:
                if ended := container.state.terminated or container.last_state.terminated:
                    return ": ".join(
                        filter(None, [f"exit code {ended.exit_code}", ended.message.strip()])
                    )
                return container.state.waiting.message if container.state.waiting else ""
        return ""


decode_pod = msgspec.json.Decoder(PodDocument).decode

UNGATE: Json = {
    "metadata": {"labels": {names.GATED_LABEL: None}},
    "spec": {"schedulingGates": [{"name": names.SCHEDULING_GATE, "$patch": "delete"}]},
}
"""The strategic merge patch that takes our scheduling gate off a pod, and leaves any other."""


@lru_cache(maxsize=256)
def shared(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """The pods of a DaemonSet have the same tolerations, and need only one copy of them."""
    return tolerations


class Pod(Struct, frozen=True, gc=False):
    key: str
    version: str
    node: str
    daemon_set: str
    tolerations: tuple[Toleration, ...] = ()
    ready: bool = False
    started: bool = False
    """It is on its node and is not terminating, so its readiness says something of the node."""
    gated: bool = False
    trouble: str = ""
    created: float = 0
    run: int = 0
    details: str = ""
    """Only for a report on one node, as these can be long."""
    revision: str = ""
    """The hash of the template that the DaemonSet controller takes it to run."""
    live: bool = True
    """It is neither terminating nor finished."""
    carried_from: str | None = None
    """With the label `carried`: the generation that it had before an earlier release added one."""
    unschedulable: bool = False
    has_images: bool = False

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> Pod:
        return cls.of(decode_pod(raw))

    @classmethod
    def of(cls, pod: PodDocument, with_details: bool = False) -> Pod:
        meta, labels = pod.metadata, pod.metadata.labels or {}
        return cls(
            f"{meta.namespace}/{meta.name}",
            meta.resource_version,
            intern(pod.node),
            intern(pod.daemon_set),
            shared(pod.spec.tolerations),
            pod.ready,
            bool(pod.spec.node_name) and not meta.deletion_timestamp,
            pod.gated,
            intern(pod.trouble),
            meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0,
            pod.run,
            pod.details[:300] if with_details else "",
            intern(labels.get(HASH_LABEL, "")),
            not meta.deletion_timestamp and pod.status.phase not in ("Failed", "Succeeded"),
            _one_less(labels.get(GENERATION_LABEL, "")) if names.CARRIED_LABEL in labels else None,
            pod.unschedulable,
            pod.has_images,
        )


def _one_less(number: str) -> str:
    return str(int(number) - 1) if number.isdecimal() else ""


class DaemonSetPods:
    """The pods of one DaemonSet."""

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self.by_node: dict[str, tuple[Pod, ...]] = {}
        self.tolerations: Counter[tuple[Toleration, ...]] = Counter()
        """Each distinct list of tolerations, and how many pods have it."""
        for pod in pods:
            self.add(pod)

    def __iter__(self) -> Iterator[Pod]:
        return (pod for pods in self.by_node.values() for pod in pods)

    def on(self, node: str) -> tuple[Pod, ...]:
        return self.by_node.get(node, ())

    def add(self, pod: Pod) -> None:
        self.by_node[pod.node] = (*self.on(pod.node), pod)
        self.tolerations[pod.tolerations] += 1

    def remove(self, pod: Pod) -> None:
        self.by_node[pod.node] = tuple(each for each in self.on(pod.node) if each.key != pod.key)
        if not self.by_node[pod.node]:
            del self.by_node[pod.node]
        self.tolerations[pod.tolerations] -= 1
        if not self.tolerations[pod.tolerations]:
            del self.tolerations[pod.tolerations]


def by_daemon_set(keys: Iterable[str], pods: Iterable[Pod]) -> dict[str, DaemonSetPods]:
    found = {key: DaemonSetPods() for key in keys}
    for pod in pods:
        if pod.daemon_set in found:
            found[pod.daemon_set].add(pod)
    return found
