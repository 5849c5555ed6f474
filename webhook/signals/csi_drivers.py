"""`csiDrivers`: these drivers have registered with the node's kubelet."""

from collections.abc import Container, Iterator, Sequence
from sys import intern
from typing import ClassVar

import msgspec
from msgspec import Raw, Struct

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import did_you_mean, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.objects.wire import Meta, Wire
from webhook.signals.signal import (
    MET,
    SILENCE,
    NodeObjects,
    Observations,
    Reading,
    RuleFacts,
    Signal,
)


class _Driver(Wire, frozen=True):
    name: str = ""


class _Spec(Wire, frozen=True):
    drivers: tuple[_Driver, ...] | None = None


class _Document(Wire, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()


class CsiNode(Struct, frozen=True, gc=False):
    key: str
    version: str
    node_uid: str
    drivers: tuple[str, ...]

    @classmethod
    def decode(cls, raw: Raw) -> CsiNode:
        document = msgspec.json.decode(raw, type=_Document)
        meta = document.metadata
        drivers = tuple(intern(each.name) for each in document.spec.drivers or ())
        return cls(meta.name, meta.resource_version, meta.owning_node_uid, drivers)

    @property
    def node(self) -> str:
        return self.key


CSI_NODES = NodeObjects("/apis/storage.k8s.io/v1/csinodes", "metadata.name", CsiNode.decode)


class CsiDrivers(Signal, frozen=True):
    csi_drivers: tuple[str, ...] = ()

    watches: ClassVar[NodeObjects | None] = CSI_NODES
    # Not quite: a CSINode outlasts a reboot unchanged, and registering again writes nothing. So
    # all that we can do is give the driver as long as a kubelet gets to report on its pods.
    corrected_by_kubelet: ClassVar[bool] = True

    @property
    def used(self) -> bool:
        return bool(self.csi_drivers)

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        for name in self.csi_drivers:
            if not syntax.is_driver_name(name):
                advice = "Use a name from: kubectl get csidrivers"
                yield Fault("spec.csiDrivers", f"{quoted(name)} cannot name a driver", advice)

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        known = {name for node in nodes for name in _registered(node, seen)}
        for name in self.csi_drivers if nodes and CSI_NODES.path in seen.node_objects else ():
            if name not in known:
                advice = did_you_mean(name, known) or "Compare with: kubectl get csinodes -o yaml"
                yield Cause(f"no node that it selects has CSI driver {quoted(name)}", advice)

    def summary(self) -> Iterator[str]:
        return (f"CSI {name}" for name in self.csi_drivers)

    def evidence(self, node: Node, seen: Observations) -> dict[str, str]:
        return {name: "registered" for name in _registered(node, seen) if name in self.csi_drivers}

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        if not CSI_NODES.is_known(seen):
            return Reading(False, lacks_source=True)
        registered = _registered(node, seen)
        return (
            MET
            if all(name in registered and name not in stale for name in self.csi_drivers)
            else SILENCE
        )

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for name in self.csi_drivers:
            if name not in _registered(node, seen):
                yield Cause(
                    f"CSI driver {name} has not registered",
                    "Read the log of the node-driver-registrar container in its pod on this node.",
                )


def _registered(node: Node, seen: Observations) -> list[str]:
    return [name for each in CSI_NODES.on(node, seen) for name in each.drivers]
