"""`devices`: a DRA driver has published enough usable devices for the node."""

from collections.abc import Container, Iterable, Iterator, Sequence
from sys import intern
from typing import ClassVar
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import counted, did_you_mean, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.objects.taints import Taint
from webhook.objects.wire import Meta, Wire
from webhook.signals.signal import MET, NodeObjects, Observations, Reading, RuleFacts, Signal


class _Device(Wire, frozen=True):
    taints: tuple[Taint, ...] = ()

    @property
    def usable(self) -> bool:
        """Kubernetes ignores an effect that it does not know."""
        return not any(each.effect in ("NoSchedule", "NoExecute") for each in self.taints)


class _Pool(Wire, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _Spec(Wire, frozen=True):
    driver: str = ""
    node_name: str = ""
    pool: _Pool = _Pool()
    devices: tuple[_Device, ...] | None = None


class _Document(Wire, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()


class Slice(Struct, frozen=True, gc=False):
    key: str
    version: str
    node: str
    node_uid: str
    driver: str
    pool: _Pool
    usable: int
    tainted: int
    token: int
    """Differs once the slice has been made anew, or its driver has changed it."""

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Slice:
        document = msgspec.json.decode(raw, type=_Document)
        meta, spec = document.metadata, document.spec
        usable = sum(each.usable for each in spec.devices or ())
        return cls(
            meta.name,
            meta.resource_version,
            spec.node_name,
            meta.owning_node_uid,
            intern(spec.driver),
            spec.pool,
            usable,
            len(spec.devices or ()) - usable,
            crc32(f"{meta.uid}/{meta.generation}".encode()),
        )


RESOURCE_SLICES = NodeObjects(
    "/apis/resource.k8s.io/v1/resourceslices", "spec.nodeName", Slice.decode
)


class Wanted(Wire, frozen=True):
    driver: str = ""
    count: int = 1


class Devices(Signal, frozen=True):
    devices: tuple[Wanted, ...] = ()

    watches: ClassVar[NodeObjects | None] = RESOURCE_SLICES
    # A kubelet deletes its node's slices when it starts.
    corrected_by_kubelet: ClassVar[bool] = True

    @property
    def used(self) -> bool:
        return bool(self.devices)

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        for each in self.devices:
            if not syntax.is_driver_name(each.driver):
                advice = "Use a name from the DRIVER column of: kubectl get resourceslices"
                yield Fault("spec.devices", f"{quoted(each.driver)} cannot name a driver", advice)

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        if unserved := RESOURCE_SLICES.unserved(seen):
            yield unserved
        known = {driver for node in nodes for driver in offered(node, seen)}
        for each in self.devices if nodes and RESOURCE_SLICES.is_known(seen) else ():
            if each.driver not in known:
                yield Cause(
                    f"no node that it selects has devices of {quoted(each.driver)}",
                    did_you_mean(each.driver, known) or "Compare with: kubectl get resourceslices",
                )

    def summary(self) -> Iterator[str]:
        return (f"DRA {each.driver}>={each.count}" for each in self.devices)

    def evidence(self, node: Node, seen: Observations) -> dict[str, str]:
        found = (one for each in self.devices for one in _slices(node, seen, each.driver))
        return {each.key: f"{each.token:x}" for each in found}

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        if not RESOURCE_SLICES.is_known(seen):
            return Reading(False, lacks_source=True)
        short = {}
        for each in self.devices:
            fresh = [one for one in _slices(node, seen, each.driver) if one.key not in stale]
            if sum(one.usable for one in _complete(fresh)) < each.count:
                short[each.driver] = bool(fresh)
        return Reading(False, tuple(name for name in short if short[name])) if short else MET

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        if unserved := RESOURCE_SLICES.unserved(seen):
            yield unserved
            return
        for each in self.devices:
            slices = _slices(node, seen, each.driver)
            current = _complete(slices)
            usable, tainted = sum(e.usable for e in current), sum(e.tainted for e in current)
            if usable >= each.count:
                continue
            if current:
                said = f"offers {counted(usable, 'usable device')} and must offer {each.count}"
                said += f" ({tainted} more tainted)" if tainted else ""
            else:
                said = f"has published {'only some' if slices else 'none'} of its ResourceSlices"
            yield Cause(f"DRA driver {each.driver} {said}", "Read the log of its pod on this node.")


def offered(node: Node, seen: Observations) -> dict[str, int]:
    """How many usable devices each driver has on the node."""
    return {
        driver: sum(each.usable for each in _complete(_slices(node, seen, driver)))
        for driver in sorted({each.driver for each in RESOURCE_SLICES.on(node, seen)})
    }


def _slices(node: Node, seen: Observations, driver: str) -> list[Slice]:
    return [each for each in RESOURCE_SLICES.on(node, seen) if each.driver == driver]


def _complete(slices: Iterable[Slice]) -> list[Slice]:
    """The newest generation of each pool, or nothing while a part of one is still to come."""
    pools: dict[str, list[Slice]] = {}
    for each in sorted(slices, key=lambda each: -each.pool.generation):
        parts = pools.setdefault(each.pool.name, [])
        if not parts or parts[0].pool.generation == each.pool.generation:
            parts.append(each)
    if any(len(parts) != parts[0].pool.resource_slice_count for parts in pools.values()):
        return []
    return [each for parts in pools.values() for each in parts]
