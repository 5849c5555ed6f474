"""The pods of chosen DaemonSets, from one watch on each of their namespaces.

The API server reads a whole namespace to list any of its pods. With a watch for each DaemonSet,
starting up would cost it the square of their number.
"""

from collections.abc import Callable

from msgspec.structs import replace

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.watch import Watch
from webhook.cluster.watch_group import WatchGroup
from webhook.objects.pod import DaemonSetPods, Pod, by_daemon_set


class PodCache:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._namespaces = WatchGroup(self._watch)
        self._wanted: set[str] = set()
        self._borrowed: set[str] = set()
        self.pods: dict[str, DaemonSetPods] = {}
        """Half a list would look like an outage, so a DaemonSet is here only with all its pods."""
        self.node_listeners: list[Callable[[str], None]] = []
        """Get the name of a node whose pods changed."""
        self.coverage_listeners: list[Callable[[], None]] = []
        """Called when a DaemonSet enters or leaves `pods`."""
        self.toleration_listeners: list[Callable[[str], None]] = []
        """Get a DaemonSet whose pods came to have, or ceased to have, some list of tolerations."""

    def follow(self, daemon_sets: set[str]) -> None:
        self._wanted = daemon_sets
        self._watch_namespaces()
        self._publish()

    def borrow(self, key: str) -> DaemonSetPods | None:
        """Any DaemonSet's pods as they are now, or None while they are being listed.

        Its namespace stays watched until `give_back`. `pods` and its listeners are not affected.
        """
        if key not in self._borrowed:
            self._borrowed.add(key)
            self._watch_namespaces()
        watch = self._namespaces.watches[_namespace(key)]
        if watch.listing:
            return None
        return self.pods.get(key) or by_daemon_set([key], watch.items.values())[key]

    def give_back(self, key: str) -> None:
        self._borrowed.discard(key)
        self._watch_namespaces()

    def _watch_namespaces(self) -> None:
        self._namespaces.follow(set(map(_namespace, self._wanted | self._borrowed)))

    async def filled(self) -> None:
        await self._namespaces.filled()

    def _watch(self, namespace: str) -> Watch[Pod]:
        path = paths.within(paths.PODS, namespace)
        watch = Watch(self._client, path, Pod.decode, keep=lambda pod: bool(pod.daemon_set))
        watch.listeners.append(self._pod_changed)
        watch.on_answer = self._publish
        return watch

    def _publish(self) -> None:
        before = set(self.pods)
        for key in before - self._wanted:
            del self.pods[key]
        for namespace, watch in self._namespaces.watches.items():
            new = [key for key in self._wanted - before if _namespace(key) == namespace]
            if new and watch.filled.is_set():
                self.pods.update(by_daemon_set(new, watch.items.values()))
        if before != self.pods.keys():
            for listener in self.coverage_listeners:
                listener()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        known = [pod for pod in (old, new) if pod and pod.daemon_set in self.pods]
        before = {pod.daemon_set: set(self.pods[pod.daemon_set].tolerations) for pod in known}
        for pod in known:
            pods = self.pods[pod.daemon_set]
            (pods.remove if pod is old else pods.add)(pod)
        for key, lists in before.items():
            if lists != self.pods[key].tolerations.keys():
                for listener in self.toleration_listeners:
                    listener(key)
        if not (old and new and _as_rules_see(old) == _as_rules_see(new)):
            for node in {pod.node for pod in known}:
                for listener in self.node_listeners:
                    listener(node)


def _as_rules_see(pod: Pod) -> Pod:
    """Tolerations have listeners of their own, so a pause wakes no node."""
    return replace(pod, version="", revision="", tolerations=())


def _namespace(key: str) -> str:
    return key.partition("/")[0]
