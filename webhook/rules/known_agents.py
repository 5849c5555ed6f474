"""Telling which well-known agent a DaemonSet is, and what shows best that it is ready."""

import pkgutil
from itertools import pairwise

import msgspec

from webhook.objects.daemonset import DaemonSet
from webhook.objects.wire import Wire

NETWORK, NODE_FEATURES, GPU, MONITORING = "network", "node-features", "gpu", "monitoring"
_NAME_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/component", "k8s-app", "app", "name")


class Agent(Wire, frozen=True, forbid_unknown_fields=True):
    title: str
    rule: str
    """The suggested rule that lists it."""
    images: tuple[str, ...] = ()
    """The last parts of an image's path, which a mirror keeps."""
    names: tuple[str, ...] = ()
    """The value of a label such as `app`, or the DaemonSet's name after any release's prefix."""
    holds: bool = True
    """Whether work should wait for it."""
    csi_driver: str = ""
    csi_driver_flag: str = ""
    """The argument that registers it under another name."""
    resource: str = ""
    taint: str = ""
    """A startup taint that goes when it is ready."""
    shared_label: dict[str, str] = {}
    """What its DaemonSets have in common, where each kernel has one of its own."""
    controller: str = ""
    """An ordinary pod that it waits for."""
    tolerations_in: str = ""
    """Where its operator takes tolerations."""

    def registers_as(self, daemon_set: DaemonSet) -> str:
        """The name of its CSI driver, if it has one."""
        for container in daemon_set.pod_spec.containers if self.csi_driver_flag else ():
            words = [word for each in container.args for word in each.split("=", 1)]
            for flag, value in pairwise(words):
                if flag.lstrip("-") == self.csi_driver_flag:
                    return value
        return self.csi_driver


# Read on import, so that no review waits for a file.
AGENTS = msgspec.yaml.decode(
    pkgutil.get_data(__name__, "known_agents.yaml") or b"", type=tuple[Agent, ...]
)


def recognise(daemon_set: DaemonSet) -> Agent | None:
    """An image counts for most. The name and then the labels tell apart agents that share one."""
    images = [_endings(_path(each.image), "/") for each in daemon_set.pod_spec.containers]
    any_image, first_image = set().union(*images), set().union(*images[:1])
    names = _endings(daemon_set.metadata.name, "-")
    labels = daemon_set.spec.selector.match_labels | (daemon_set.metadata.labels or {})
    labelled = {labels.get(key) for key in _NAME_LABELS}

    def fit(agent: Agent) -> tuple[bool, bool, bool]:
        # A shipper that is not the first container is some other agent's sidecar.
        own = first_image if agent.rule == MONITORING else any_image
        return (
            not own.isdisjoint(agent.images),
            not names.isdisjoint(agent.names),
            not labelled.isdisjoint(agent.names),
        )

    best = max(AGENTS, key=fit)
    return best if any(fit(best)) else None


def better_signal(daemon_set: DaemonSet) -> str:
    """The field of a rule that says more than this agent's Ready pod does, or nothing."""
    if (agent := recognise(daemon_set)) is None:
        return ""
    if agent.csi_driver:
        return f"csiDrivers: [{agent.registers_as(daemon_set)}]"
    if agent.resource:
        return f'allocatable: {{{agent.resource}: "1"}}'
    return f"absentTaints: [{agent.taint}]" if agent.taint else ""


def _path(image: str) -> str:
    folder, slash, last = image.partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]


def _endings(text: str, separator: str) -> set[str]:
    """No entry in the table has more parts than this takes."""
    parts = text.split(separator)[-8:]
    return {separator.join(parts[start:]) for start in range(len(parts))}
