"""The little that we keep of a DaemonSet."""

import msgspec
from msgspec import field
from msgspec.structs import force_setattr

from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument
from webhook.objects.pod_spec import Container, PodSpec
from webhook.objects.selectors import Selector
from webhook.objects.taints import Taint, Toleration, is_ours, repels, untolerated
from webhook.objects.wire import Meta, Owner, Wire

ON_DELETE = "OnDelete"
HOOK_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_ROLLING_UPDATE = "RollingUpdate"
_ALWAYS_TOLERATED = tuple(
    Toleration.of(f"node.kubernetes.io/{each}")
    for each in (
        *("not-ready:NoExecute", "unreachable:NoExecute", "unschedulable:NoSchedule"),
        *("disk-pressure:NoSchedule", "memory-pressure:NoSchedule", "pid-pressure:NoSchedule"),
    )
)
_ON_HOST_NETWORK = (Toleration.of("node.kubernetes.io/network-unavailable:NoSchedule"),)


class _Mount(Wire, frozen=True, gc=False):
    name: str = ""
    read_only: bool = False


class _HostPath(Wire, frozen=True, gc=False):
    path: str = ""


class _Volume(Wire, frozen=True, gc=False):
    name: str = ""
    host_path: _HostPath | None = None


class _InitContainer(Container, frozen=True):
    volume_mounts: tuple[_Mount, ...] = ()


class _Container(_InitContainer, frozen=True):
    args: tuple[str, ...] = ()
    readiness_probe: Wire | None = None


class TemplateSpec(PodSpec, frozen=True):
    """With the containers, which would be too costly to decode for every pod."""

    init_containers: tuple[_InitContainer, ...] = ()
    containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()

    def __post_init__(self) -> None:
        """The server caches every DaemonSet, so keep no mount, and only `written_paths`."""
        if not self.volumes:
            return
        containers = (*self.init_containers, *self.containers)
        written = {m.name for each in containers for m in each.volume_mounts if not m.read_only}
        kept = tuple(each for each in self.volumes if each.host_path and each.name in written)
        force_setattr(self, "volumes", kept)
        for each in containers:
            force_setattr(each, "volume_mounts", ())

    @property
    def written_paths(self) -> list[str]:
        """The paths on the node that some container may write to."""
        return [each.host_path.path for each in self.volumes if each.host_path]

    @property
    def images(self) -> list[str]:
        """Those that a kubelet would pull, in its order."""
        containers = (*self.init_containers, *self.containers)
        return [each.image for each in containers if each.image_pull_policy != "Never"]

    @property
    def probed(self) -> bool:
        """Whether Ready means more than started.

        A startup probe is not enough: from Kubernetes 1.35, a kubelet that restarts can call the
        pod Ready before that probe has passed.
        """
        return any(each.readiness_probe for each in self.containers)


class _Template(Wire, frozen=True):
    spec: TemplateSpec = TemplateSpec()


class _Strategy(Wire, frozen=True):
    type: str = _ROLLING_UPDATE
    rolling_update: Wire | None = None


class _DaemonSetSpec(Wire, frozen=True):
    selector: Selector = field(default_factory=Selector)
    template: _Template = _Template()
    min_ready_seconds: int = 0
    update_strategy: _Strategy = _Strategy()


class _DaemonSetStatus(Wire, frozen=True):
    observed_generation: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_unavailable: int = 0


class DaemonSet(Wire, frozen=True):
    metadata: Meta
    spec: _DaemonSetSpec = field(default_factory=_DaemonSetSpec)
    status: _DaemonSetStatus = _DaemonSetStatus()

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> DaemonSet:
        return msgspec.json.decode(raw, type=cls)

    @classmethod
    def owning(cls, pod: PodDocument) -> DaemonSet:
        """As far as the pod tells. Its controller may know a DaemonSet before our cache does."""
        namespace, _, name = pod.daemon_set.partition("/")
        template = _Template(TemplateSpec(**msgspec.structs.asdict(pod.spec)))
        return cls(Meta(name, namespace), _DaemonSetSpec(template=template))

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def version(self) -> str:
        return self.metadata.resource_version

    @property
    def spec_version(self) -> tuple[str, int]:
        """Unlike `version`, it stays the same when only the status changes."""
        return self.metadata.uid, self.metadata.generation

    @property
    def observed(self) -> bool:
        return self.status.observed_generation == self.metadata.generation

    @property
    def strategy(self) -> str:
        return self.spec.update_strategy.type

    @property
    def paused(self) -> str | None:
        """While a pause of ours lasts, the strategy to go back to."""
        own = (self.metadata.annotations or {}).get(names.PAUSED)
        return own if own in (_ROLLING_UPDATE, ON_DELETE) else None

    @property
    def operator(self) -> Owner | None:
        return next((each for each in self.metadata.owner_references if each.controller), None)

    @property
    def is_hook(self) -> bool:
        """Whether it exists only during an install, an upgrade or a removal."""
        return any(each in (self.metadata.annotations or {}) for each in HOOK_ANNOTATIONS)

    @property
    def pod_spec(self) -> TemplateSpec:
        return self.spec.template.spec

    @property
    def tolerations(self) -> tuple[Toleration, ...]:
        return self.pod_spec.tolerations

    @property
    def toleration_state(self) -> object:
        """Changes with anything that bears on our adding tolerations."""
        return self.tolerations, self.operator, self.paused

    @property
    def added(self) -> frozenset[Toleration]:
        """The tolerations that our annotation says we added."""
        gates = (self.metadata.annotations or {}).get(names.ADDED_TOLERATIONS, "")
        return frozenset(Toleration.of(gate) for gate in gates.split(",") if is_ours(gate))

    @property
    def added_taints(self) -> list[Taint]:
        """What `added` is for, in the template's order. Only `Exists` tolerates their value."""
        ours = self.added
        return [Taint(each.key, "*", each.effect) for each in self.tolerations if each in ours]

    @property
    def outdated(self) -> int:
        return self.status.current_number_scheduled - self.status.updated_number_scheduled

    @property
    def rolling(self) -> bool:
        return self.outdated > 0

    def counts(self, node: Node) -> bool:
        """Whether its status counts a pod on `node`: the controller would make one there now."""
        spec = self.pod_spec
        given = _ALWAYS_TOLERATED + (_ON_HOST_NETWORK if spec.host_network else ())
        return not spec.lacking_labels(node.labels, node.name) and all(
            any(each.matches(taint) for each in spec.tolerations + given)
            for taint in node.taints.values()
            if repels(taint.gate)
        )

    def targets(self, node: Node) -> bool:
        """Whether it would run on `node` once every gate is open and every go signal is given."""
        spec = self.pod_spec
        labels = node.labels | dict.fromkeys(spec.go_signals, "true")
        # An agent that waits for the ready label comes after every gate, so none may wait for it.
        labels.pop(names.READY_LABEL, None)
        lasting = [node.taints[gate] for gate in node.lasting_taints]
        return not spec.lacking_labels(labels, node.name) and not untolerated(
            spec.tolerations, lasting
        )
