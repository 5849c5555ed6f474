"""What really happened to nodes and pods, from watches that the product has no part in."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from msgspec import Raw

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.watch import Watch
from webhook.objects.names import TEST_LABEL
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument, decode_pod
from webhook.objects.states import Failed
from webhook.objects.taints import is_ours
from webhook.signals.csi_drivers import CSI_NODES, CsiNode


class Moment(NamedTuple):
    revision: int
    """etcd's count of all writes, which orders nodes' and pods' changes exactly."""
    seen: float
    node: str
    what: str
    subject: str


class _SeenPod(NamedTuple):
    key: str
    version: str
    pod: PodDocument

    @classmethod
    def decode(cls, raw: Raw) -> _SeenPod:
        pod = decode_pod(raw)
        return cls(pod.metadata.uid, pod.metadata.resource_version, pod)


class Timeline:
    """A moment names a taint by its key's last part, and a pod by its DaemonSet or test rule."""

    def __init__(self, client: Client) -> None:
        self.moments: list[Moment] = []
        self.nodes = Watch(client, paths.NODES, Node.decode)
        self.pods = Watch(client, paths.PODS, _SeenPod.decode)
        self.csi_nodes = Watch(client, CSI_NODES.path, CsiNode.decode)
        """Not started with the others. Whoever needs it calls its `catch_up`."""
        self.csi_nodes.listeners.append(self._csi_node_changed)
        self.nodes.listeners.append(self._node_changed)
        self.pods.listeners.append(self._pod_changed)

    def revisions(self, node: str, what: str, subject: str) -> list[int]:
        return [each.revision for each in self.moments if each[2:] == (node, what, subject)]

    def faults(self, node: str, waits: Mapping[str, Iterable[str]]) -> Iterator[str]:
        """`waits` gives, for each pod and each gate of the same name, the gates before it."""
        for subject, earlier in waits.items():
            bound = self.revisions(node, "bound", subject)
            if not bound:
                yield f"{subject} never started on {node}"
            for gate in earlier:
                lifted = self.revisions(node, "lifted", gate)
                if len(lifted) != 1 or not self.revisions(node, "born", gate):
                    yield f"{gate} did not hold {node} from its birth and then lift once"
                elif bound and bound[0] < lifted[0]:
                    yield f"{subject} started on {node} before {gate} was lifted"
                elif any(own < lifted[0] for own in self.revisions(node, "lifted", subject)):
                    yield f"{subject} was lifted on {node} before {gate}"

    def _add(self, version: str, node: str, what: str, subject: str) -> None:
        self.moments.append(Moment(int(version), time.monotonic(), node, what, subject))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None:
            return
        before, after = _gates(old), _gates(new)
        for gate in sorted(after - before):
            self._add(new.version, new.name, "tainted" if old else "born", gate)
        for gate in sorted(before - after):
            self._add(new.version, new.name, "lifted", gate)
        for failure in sorted(_failures(new) - _failures(old)):
            self._add(new.version, new.name, "failed", failure)
        for kind in new.conditions if old else ():
            condition = new.conditions[kind]
            if old and getattr(old.conditions.get(kind), "status", None) != condition.status:
                self._add(new.version, new.name, "reported", f"{kind}={condition.status}")
        for resource in sorted(new.allocatable.keys() - old.allocatable.keys()) if old else ():
            self._add(new.version, new.name, "advertised", resource)

    def _csi_node_changed(self, old: CsiNode | None, new: CsiNode | None) -> None:
        if new:
            for driver in sorted(set(new.drivers).difference(old.drivers if old else ())):
                self._add(new.version, new.key, "registered", driver)

    def _pod_changed(self, old: _SeenPod | None, new: _SeenPod | None) -> None:
        if new:
            meta = new.pod.metadata
            test = (meta.labels or {}).get(TEST_LABEL)
            subject = new.pod.daemon_set.partition("/")[2] or test or meta.name
            for what in sorted(_stages(new) - _stages(old)):
                self._add(new.version, new.pod.node, what, subject)


def _gates(node: Node | None) -> set[str]:
    taints = node.taints.items() if node else ()
    return {taint.key.partition("/")[2] for gate, taint in taints if is_ours(gate)}


def _failures(node: Node | None) -> set[str]:
    return {
        f"{gate.partition('/')[2].partition(':')[0]}: {state.failure}"
        for gate, state in (node.record.gates.items() if node else ())
        if isinstance(state, Failed)
    }


def _stages(seen: _SeenPod | None) -> set[str]:
    if seen is None:
        return set()
    pod = seen.pod
    stages = {
        "gated": pod.gated,
        "bound": pod.spec.node_name,
        "ready": pod.ready,
        "succeeded": pod.status.phase == "Succeeded",
        "deleted": pod.metadata.deletion_timestamp,
    }
    return {stage for stage, reached in stages.items() if reached}


@asynccontextmanager
async def recording(client: Client) -> AsyncIterator[Timeline]:
    timeline = Timeline(client)
    try:
        await timeline.nodes.catch_up()
        await timeline.pods.catch_up()
        yield timeline
    finally:
        timeline.nodes.stop()
        timeline.pods.stop()
        timeline.csi_nodes.stop()
