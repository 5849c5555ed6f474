"""Telling what a DaemonSet does for its node: by its shape, and by its name where that fails."""

import pkgutil
import re
from enum import StrEnum

import msgspec

from webhook.objects import syntax
from webhook.objects.daemonset import DaemonSet
from webhook.objects.wire import Wire


class Role(StrEnum):
    """In the order of the suggested rules, most of which have these names."""

    NETWORK = "network"
    NETWORK_PLUGINS = "network-plugins"
    NODE_FEATURES = "node-features"
    MIRROR = "image-mirror"
    SECURITY = "security"
    STORAGE = "storage"
    DEVICES = "devices"
    VALIDATOR = "validator"


class Agent(Wire, frozen=True, forbid_unknown_fields=True):
    title: str
    role: Role
    names: tuple[str, ...] = ()
    """The end of the DaemonSet's name, or the last part of its first image's path."""
    taint: str = ""
    """A startup taint that goes when it is ready."""
    controller: str = ""
    """An ordinary pod that it waits for."""


# Read on import, so that no review waits for a file.
AGENTS = msgspec.yaml.decode(
    pkgutil.get_data(__name__, "known_agents.yaml") or b"", type=tuple[Agent, ...]
)
DEVICE_PLUGIN = Agent("a device plugin", Role.DEVICES)
DRA_DRIVER = Agent("a DRA driver", Role.DEVICES)
_BY_WRITTEN_PATH = {
    r"/cni/(net\.d|bin)\b|/etc/cni\b": Agent("a network plug-in", Role.NETWORK_PLUGINS),
    r"/device-plugins?\b": DEVICE_PLUGIN,
    r"/plugins_registry\b": DRA_DRIVER,
    r"/containerd/certs\.d\b": Agent("an image mirror", Role.MIRROR),
    r"/secrets-store-csi-providers\b": Agent("a provider of secrets", Role.SECURITY),
}
_REGISTRAR = re.compile(r"kubelet-registration-path|driver-registrar")
_DRIVER_FLAG = re.compile(r"-(?:csi-)?driver-?name[= ](\S+)")
_DRIVER_FOLDER = re.compile(r"plugins/([^/\s]+\.[^/\s]+)")


def recognise(daemon_set: DaemonSet) -> Agent | None:
    pod = daemon_set.pod_spec
    if any(_REGISTRAR.search(" ".join([each.image, *each.args])) for each in pod.containers):
        return Agent("a CSI driver", Role.STORAGE)
    own = [f"-{each}" for each in (daemon_set.metadata.name, *_image_names(daemon_set)[:1])]
    for agent in AGENTS:
        if any(each.endswith(f"-{name}") for name in agent.names for each in own):
            return agent
    for pattern, agent in _BY_WRITTEN_PATH.items():
        if any(re.search(pattern, path) for path in pod.written_paths):
            # One that does without the pods' network may be what that network is waiting for.
            is_early = pod.host_network and agent.role in (Role.NETWORK_PLUGINS, Role.MIRROR)
            return Agent(agent.title, Role.NETWORK) if is_early else agent
    return None


def csi_driver(daemon_set: DaemonSet) -> str:
    """Its name, or nothing. By custom that is also the name of the folder of its socket."""
    pod = daemon_set.pod_spec
    text = " ".join([*(arg for each in pod.containers for arg in each.args), *pod.written_paths])
    flags, folders = (
        {name for name in each.findall(text) if syntax.is_driver_name(name)} - {"kubernetes.io"}
        for each in (_DRIVER_FLAG, _DRIVER_FOLDER)
    )
    return found.pop() if len(found := flags or folders) == 1 else ""


def better_signal(daemon_set: DaemonSet) -> str:
    """What says more in a rule than this agent's Ready pod does, or nothing."""
    match recognise(daemon_set):
        case Agent(role=Role.STORAGE):
            return f"csiDrivers: [{name}]" if (name := csi_driver(daemon_set)) else "csiDrivers"
        case Agent(role=Role.DEVICES) as agent:
            return "devices" if agent == DRA_DRIVER else "allocatable"
        case Agent(taint=taint) if taint:
            return f"absentTaints: [{taint}]"
    return ""


def _image_names(daemon_set: DaemonSet) -> list[str]:
    images = (each.image.partition("@")[0] for each in daemon_set.pod_spec.containers)
    return [image.rpartition("/")[2].partition(":")[0] for image in images]
