"""Taking our scheduling gate off pods whose turn has come, and seeing off those with no node."""

from collections import defaultdict
from collections.abc import Callable

from webhook.agents.pod_order import awaits_labels, pod_may_go
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import STRATEGIC, Client
from webhook.cluster.nodes import read_node
from webhook.cluster.watch import Watch
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.pod import HASH_LABEL, UNGATE, Pod
from webhook.objects.wire import timestamp
from webhook.reconciler.queue import WorkQueue
from webhook.reconciler.timers import Timers

_WRITERS = 8
_REMINDER_SECONDS = 5


class PodReconciler:
    def __init__(self, client: Client, caches: Caches, leads: Callable[[], bool]) -> None:
        self._client, self._caches = client, caches
        self._queue = WorkQueue("Pod", self._ungate, leads)
        self._reminders = Timers(self._queue.add)
        # Not by our own label: a pod that lost it would drop out of sight with its gate still on.
        unbound = {"fieldSelector": "spec.nodeName=", "labelSelector": HASH_LABEL}
        self._gated = Watch(
            client, paths.PODS, Pod.decode, unbound, keep=lambda p: p.gated, may_start_behind=True
        )
        self._gated.listeners.append(self._pod_changed)
        self._by_node: defaultdict[str, set[str]] = defaultdict(set)
        self._ungated: set[str] = set()
        """Pods that we have let go, until the watch shows it."""

    async def run(self) -> None:
        self._gated.start()
        try:
            await self._queue.run(_WRITERS)
        finally:
            self._gated.stop()
            self._reminders.cancel_all()

    def node_checked(self, name: str) -> None:
        node = self._caches.nodes.items.get(name)
        for key in self._by_node.get(name, ()):
            if node is None or self._may_go(self._gated.items[key], node):
                self._queue.add(key)

    def graph_changed(self) -> None:
        """The sweep of nodes comes to all the other pods."""
        for name in self._by_node.keys() - self._caches.nodes.items.keys():
            for key in self._by_node[name]:
                self._queue.add(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            if not new:
                self._reminders.cancel(old.key)
            self._ungated.discard(old.key)
            self._by_node[old.node].discard(old.key)
            if not self._by_node[old.node]:
                del self._by_node[old.node]
        if new:
            self._by_node[new.node].add(new.key)
            self.node_checked(new.node)

    def _may_go(self, pod: Pod, node: Node | None) -> bool:
        graph = self._caches.graph
        if node is None:
            # It may be about to register again. If not, the DaemonSet controller deletes the pod.
            return pod.daemon_set not in graph.listed_by or not pod.node
        owner = self._caches.daemon_sets.items.get(pod.daemon_set)
        if owner and awaits_labels(graph, owner, node):
            return False
        verdicts = evaluate(graph, node, self._caches.observe(), no_room)
        return pod_may_go(graph, pod.daemon_set, node, verdicts)

    async def _ungate(self, key: str) -> None:
        if (pod := self._gated.items.get(key)) is None or key in self._ungated:
            return
        # Whichever replica gated the pod may have seen a newer node than our cache has.
        node = await read_node(self._client, pod.node) if pod.node else None
        if self._may_go(pod, node):
            await self._client.patch(paths.of(paths.PODS, key), UNGATE, STRATEGIC)
            if self._gated.items.get(key) is pod:
                self._ungated.add(key)
        elif node is None:
            # A node's deletion does not wake the controller, but any change to its pod does.
            seen = {names.NODE_GONE: timestamp(self._caches.now())}
            await self._client.patch(paths.of(paths.PODS, key), {"metadata": {"annotations": seen}})
            self._reminders.set(key, _REMINDER_SECONDS)
