"""Getting tolerations to the DaemonSets that were stored before they needed them."""

import asyncio
import time
from collections.abc import Callable

import msgspec

from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import MERGE, Client
from webhook.cluster.errors import ApiError
from webhook.cluster.pods import query
from webhook.reconciler.queue import WorkQueue
from webhook.rules import tolerations
from webhook.rules.agents import DaemonSet, PodDocument, decode_pod
from webhook.rules.taints import Gate, Taint, tolerating, untolerated

_QUIET_SECONDS = 2
"""Rules that are applied together should restart a DaemonSet once, so wait for the last."""
_LONGEST_WAIT_SECONDS = 60
_WRITERS = 4


class DaemonSetReconciler:
    """As a container, it holds the NoExecute gates whose taint is not yet safe to add."""

    def __init__(self, client: Client, caches: Caches, leads: Callable[[], bool]) -> None:
        self._client, self._caches = client, caches
        self._queue = WorkQueue("DaemonSet", self._repair, leads)
        self._quiet_at = 0.0
        self._pods_tolerate: dict[str, set[Taint]] = {}
        """By the DaemonSet's UID, what all of its pods are known to tolerate."""
        self._unprotected: set[Gate] | None = None
        self._changed = asyncio.Event()
        self.listeners: list[Callable[[], None]] = []
        """Called when a gate may have become safe."""

    def __contains__(self, gate: object) -> bool:
        if self._unprotected is None:
            graph, known = self._caches.graph, self._caches.daemon_sets.items
            self._unprotected = tolerations.unprotected(graph, known) | {
                taint.gate
                for key in graph.listed_by.keys() & known.keys()
                for taint in self._pods_may_lack(known[key])
            }
        return gate in self._unprotected

    def graph_changed(self) -> None:
        self._quiet_at = time.monotonic() + _QUIET_SECONDS
        self._unprotected = None
        self._changed.set()

    def daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if old and new and old.metadata.uid == new.metadata.uid:
            if old.tolerations == new.tolerations:
                return
            if not set(old.tolerations) <= set(new.tolerations):
                self._pods_tolerate.pop(old.metadata.uid, None)
        elif old:
            self._pods_tolerate.pop(old.metadata.uid, None)
        self._protection_changed()
        if new:
            self._queue.add(new.key)

    async def run(self) -> None:
        self.graph_changed()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run(_WRITERS))
            while await self._changed.wait():
                give_up = time.monotonic() + _LONGEST_WAIT_SECONDS
                self._changed.clear()
                for key in self._caches.graph.listed_by:
                    self._queue.add(key)
                await self._until_quiet(give_up)

    async def _until_quiet(self, give_up: float) -> None:
        while (wait := min(self._quiet_at, give_up) - time.monotonic()) > 0:
            await asyncio.sleep(wait)

    def _protection_changed(self) -> None:
        held_back, self._unprotected = self._unprotected, None
        if held_back:
            for listener in self.listeners:
                listener()

    def _pods_may_lack(self, daemon_set: DaemonSet) -> set[Taint]:
        needed = tolerations.needs_to_stay(self._caches.graph, daemon_set.key)
        return set(needed) - self._pods_tolerate.get(daemon_set.metadata.uid, set())

    def _template_lacks(self, daemon_set: DaemonSet) -> bool:
        graph, key = self._caches.graph, daemon_set.key
        needed = tolerations.needs(graph, key) if tolerations.injects(graph, key) else []
        return bool(untolerated(daemon_set.tolerations, needed))

    async def _repair(self, key: str) -> None:
        known = self._caches.daemon_sets.items
        if key in known and self._template_lacks(known[key]):
            await self._until_quiet(time.monotonic() + _LONGEST_WAIT_SECONDS)
        # Pods first: admission takes a complete template to mean that tainting is safe.
        try:
            if key in known:
                await self._protect_pods(known[key])
        except ApiError as error:
            # One pod that may not be changed must not keep the agent off every new node.
            if error.status in (400, 403, 422):
                await self._complete_template(key)
            raise
        await self._complete_template(key)

    async def _complete_template(self, key: str) -> None:
        """An empty patch has the webhook do the work, so that we come to own no field."""
        daemon_set = self._caches.daemon_sets.items.get(key)
        if daemon_set and self._template_lacks(daemon_set):
            path, headers = paths.of(paths.DAEMON_SETS, key), {"Content-Type": MERGE}
            stored = await self._client.request("PATCH", path, {}, headers=headers)
            if self._template_lacks(DaemonSet.decode(stored)):
                raise ApiError(0, "the webhook added no tolerations. Can the API server reach it?")

    async def _protect_pods(self, daemon_set: DaemonSet) -> None:
        graph, key = self._caches.graph, daemon_set.key
        needed = tolerations.needs_to_stay(graph, key)
        if not tolerations.injects(graph, key):
            lacking = untolerated(daemon_set.tolerations, needed)
            needed = [taint for taint in needed if taint.gate not in lacking]
        if self._pods_may_lack(daemon_set).isdisjoint(needed):
            return
        failure = None
        async for raw in self._client.items(*query(daemon_set)):
            try:
                if (pod := decode_pod(raw)).daemon_set == key:
                    await self._protect(pod, needed)
            except ApiError as error:
                if not 400 <= error.status < 429:
                    raise
                failure = error
        if failure:
            raise failure
        self._pods_tolerate[daemon_set.metadata.uid] = set(needed)
        self._protection_changed()

    async def _protect(self, pod: PodDocument, needed: list[Taint]) -> None:
        if (complete := tolerating(pod.spec.tolerations, needed)) != pod.spec.tolerations:
            patch = {
                "metadata": {"resourceVersion": pod.metadata.resource_version},
                "spec": {"tolerations": msgspec.to_builtins(complete)},
            }
            key = f"{pod.metadata.namespace}/{pod.metadata.name}"
            await self._client.patch(paths.of(paths.PODS, key), patch)
