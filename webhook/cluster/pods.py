"""Watches on the pods of just those DaemonSets whose readiness decides a rule."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from webhook.cluster import paths
from webhook.cluster.client import Client, Params
from webhook.cluster.watch import Watch
from webhook.rules.agents import DaemonSet, Pod


def query(daemon_set: DaemonSet) -> tuple[str, Params]:
    """The path and parameters that list a DaemonSet's pods, and perhaps some look-alikes."""
    path = paths.within(paths.PODS, daemon_set.metadata.namespace)
    return path, {"labelSelector": str(daemon_set.spec.selector)}


async def list_ready_nodes(client: Client, daemon_set: DaemonSet) -> set[str]:
    pods = [Pod.decode(raw) async for raw in client.items(*query(daemon_set))]
    return {pod.node for pod in pods if pod.serves(daemon_set.key)}


class ReadyPods:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._watches: dict[str, tuple[Watch[Pod], asyncio.Task[None]]] = {}
        self.nodes: dict[str, Counter[str]] = {}
        """Ready pods by DaemonSet and node. Half a list would look like an outage, so a
        DaemonSet appears here only once all its pods are known."""
        self.listeners: list[Callable[[str | None], None]] = []
        """Get the name of a node whose pods changed, or None when all did."""

    def follow(self, daemon_sets: Iterable[DaemonSet]) -> None:
        wanted = {each.key: query(each) for each in daemon_sets}
        for key, (watch, filling) in list(self._watches.items()):
            if key not in wanted or wanted[key][1] != watch.params:
                watch.stop()
                filling.cancel()
                del self._watches[key]
                self.nodes.pop(key, None)
                self._tell(None)
        for key in wanted.keys() - self._watches.keys():
            path, params = wanted[key]
            watch = Watch(self._client, path, Pod.decode, params)
            watch.start()
            self._watches[key] = watch, asyncio.create_task(self._publish(key, watch))

    async def filled(self) -> None:
        """A watch that is dropped meanwhile counts as filled."""
        if fillings := [filling for _, filling in self._watches.values()]:
            await asyncio.wait(fillings)

    async def _publish(self, key: str, watch: Watch[Pod]) -> None:
        await watch.filled.wait()
        self.nodes[key] = Counter(pod.node for pod in watch.items.values() if pod.serves(key))
        watch.listeners.append(partial(self._count, key))
        self._tell(None)

    def _count(self, key: str, old: Pod | None, new: Pod | None) -> None:
        was, now = (pod.node if pod and pod.serves(key) else None for pod in (old, new))
        if was == now:
            return
        ready = self.nodes[key]
        for node, change in ((was, -1), (now, 1)):
            if node is not None:
                ready[node] += change
                if not ready[node]:
                    del ready[node]
                self._tell(node)

    def _tell(self, node: str | None) -> None:
        for listener in self.listeners:
            listener(node)
