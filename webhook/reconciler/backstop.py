"""Keeping the backstop's policy in step with the rules."""

import asyncio
from collections.abc import Callable

from webhook.cluster import paths
from webhook.cluster.backstop import open_node
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.watch import Unstructured, Watch, named
from webhook.gates import backstop
from webhook.objects.names import APP
from webhook.objects.node import Node
from webhook.reconciler.queue import WorkQueue

_LOAD_SECONDS = 2
"""An API server looks for changed policies once a second, and compiles each change."""


class BackstopReconciler:
    def __init__(self, client: Client, caches: Caches, leads: Callable[[], bool]) -> None:
        self._client, self._caches = client, caches
        self._policy = Watch(client, paths.ADMISSION_POLICIES, Unstructured.decode, named(APP))
        self._policy.listeners.append(self._policy_changed)
        self._writes = WorkQueue("ValidatingAdmissionPolicy", self._write_policy, leads)
        self._openings = WorkQueue("Node", self._open, leads)
        self._changed = asyncio.Event()

    def graph_changed(self) -> None:
        self._writes.add(APP)

    async def run(self) -> None:
        self._policy.start()
        self._changed.set()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._writes.run(workers=1))
                tasks.create_task(self._openings.run(workers=4))
                # The policy as it was may have refused nodes that we have no reason to write to.
                while await self._changed.wait():
                    self._changed.clear()
                    await asyncio.sleep(_LOAD_SECONDS)
                    for node in filter(self._is_stranded, self._caches.nodes.items.values()):
                        self._openings.add(node.name)
        finally:
            self._policy.stop()

    def _policy_changed(self, old: Unstructured | None, new: Unstructured | None) -> None:
        self._writes.add(APP)
        self._changed.set()

    async def _write_policy(self, name: str) -> None:
        """With `backstop.enabled: false` there is no policy, and we make none."""
        stored, graph = self._policy.only(), self._caches.graph
        if stored and not backstop.is_current(stored.document["spec"], graph):
            patch = {
                "metadata": {"resourceVersion": stored.version},
                "spec": backstop.policy_fields(graph),
            }
            await self._client.patch(paths.of(paths.ADMISSION_POLICIES, name), patch)
            # So that a folder of rules costs the API server one more compilation, not one each.
            await asyncio.sleep(_LOAD_SECONDS / 4)

    def _is_stranded(self, node: Node) -> bool:
        return (
            node.has_birth_taint and node.ready and not backstop.awaited(self._caches.graph, node)
        )

    async def _open(self, name: str) -> None:
        if (node := self._caches.nodes.items.get(name)) and self._is_stranded(node):
            await open_node(self._client, name)
