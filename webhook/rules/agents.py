"""The little that we keep of DaemonSets and their pods."""

from collections.abc import Mapping
from sys import intern

import msgspec
from msgspec import Struct, field

from webhook.rules import names
from webhook.rules.selectors import OPERATORS, Expression, Selector
from webhook.rules.taints import Toleration, is_ours
from webhook.rules.wire import Condition, Json, Meta, Wire


class Term(Wire, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class _Terms(Wire, frozen=True):
    node_selector_terms: tuple[Term, ...] = ()


class _NodeAffinity(Wire, frozen=True):
    required: _Terms = field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=_Terms()
    )


class _PodAntiAffinity(Wire, frozen=True):
    required: tuple[Wire, ...] = field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=()
    )


class _Affinity(Wire, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()
    pod_anti_affinity: _PodAntiAffinity = _PodAntiAffinity()


class SchedulingGate(Wire, frozen=True):
    name: str = ""


class PodSpec(Wire, frozen=True):
    node_name: str = ""
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    affinity: _Affinity = _Affinity()
    tolerations: tuple[Toleration, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.affinity.node_affinity.required.node_selector_terms

    @property
    def needs_a_node_to_itself(self) -> bool:
        return self.host_network or bool(self.affinity.pod_anti_affinity.required)

    def lacking_labels(self, labels: Mapping[str, str]) -> str:
        """What a node with these labels lacks for the pod to run there, or nothing."""
        required = Selector(self.node_selector or {}).expressions
        if unmet := [str(each) for each in required if not each.holds(labels)]:
            return " and ".join(unmet)
        # Terms are alternatives. Gt and Lt are taken to hold, so they are never blamed wrongly.
        terms = [
            " and ".join(
                str(each)
                for each in term.match_expressions
                if each.operator in OPERATORS and not each.holds(labels)
            )
            for term in self.terms
        ]
        return " or ".join(terms) if all(terms) else ""


class _Cause(Wire, frozen=True):
    reason: str = ""


class _ContainerState(Wire, frozen=True):
    waiting: _Cause | None = None
    terminated: _Cause | None = None


class _Container(Wire, frozen=True):
    name: str = ""
    ready: bool = False
    state: _ContainerState = _ContainerState()


class _PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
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
    def trouble(self) -> str:
        """Why the pod does not count as Ready, or nothing if it does."""
        status = self.status
        if self.metadata.deletion_timestamp:
            return "is terminating"
        if any(each.type == "Ready" and each.status == "True" for each in status.conditions):
            return ""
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


decode_pod = msgspec.json.Decoder(PodDocument).decode

UNGATE: Json = {
    "metadata": {"labels": {names.GATED_LABEL: None}},
    "spec": {"schedulingGates": [{"name": names.SCHEDULING_GATE, "$patch": "delete"}]},
}
"""The strategic merge patch that takes our scheduling gate off a pod, and leaves any other."""


class Pod(Struct, frozen=True, gc=False):
    key: str
    uid: str
    version: str
    node: str
    daemon_set: str
    trouble: str

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> "Pod":
        pod = decode_pod(raw)
        meta = pod.metadata
        return cls(
            f"{meta.namespace}/{meta.name}",
            meta.uid,
            meta.resource_version,
            intern(pod.node),
            intern(pod.daemon_set),
            intern(pod.trouble),
        )

    def serves(self, daemon_set: str) -> bool:
        return self.daemon_set == daemon_set and not self.trouble


class _Template(Wire, frozen=True):
    spec: PodSpec = PodSpec()


class _DaemonSetSpec(Wire, frozen=True):
    selector: Selector = field(default_factory=Selector)
    template: _Template = _Template()


class _DaemonSetStatus(Wire, frozen=True):
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0


class DaemonSet(Wire, frozen=True):
    metadata: Meta
    spec: _DaemonSetSpec = field(default_factory=_DaemonSetSpec)
    status: _DaemonSetStatus = _DaemonSetStatus()

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> "DaemonSet":
        return msgspec.json.decode(raw, type=cls)

    @classmethod
    def owning(cls, pod: PodDocument) -> "DaemonSet":
        """As far as the pod tells. Its controller may know a DaemonSet before our cache does."""
        namespace, _, name = pod.daemon_set.partition("/")
        return cls(Meta(name, namespace), _DaemonSetSpec(template=_Template(pod.spec)))

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def version(self) -> str:
        return self.metadata.resource_version

    @property
    def pod_spec(self) -> PodSpec:
        return self.spec.template.spec

    @property
    def tolerations(self) -> tuple[Toleration, ...]:
        return self.pod_spec.tolerations

    @property
    def added(self) -> frozenset[Toleration]:
        """The tolerations that our annotation says we added."""
        gates = (self.metadata.annotations or {}).get(names.ADDED_TOLERATIONS, "")
        return frozenset(Toleration.of(gate) for gate in gates.split(",") if is_ours(gate))

    @property
    def rolling(self) -> bool:
        return self.status.updated_number_scheduled < self.status.current_number_scheduled
