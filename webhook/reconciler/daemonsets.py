"""Getting tolerations to the DaemonSets that were stored before they needed them."""

import asyncio
import time
from collections.abc import Callable

import msgspec

from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import MERGE, Client
from webhook.cluster.errors import ApiError
from webhook.gates import tolerations
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import tolerating, untolerated
from webhook.reconciler.queue import WorkQueue

_QUIET_SECONDS = 2
"""Rules that are applied together should restart a DaemonSet once, so wait for the last."""
_LONGEST_WAIT_SECONDS = 60
_WRITERS = 4


class DaemonSetReconciler:
    def __init__(self, client: Client, caches: Caches, leads: Callable[[], bool]) -> None:
        self._client, self._caches = client, caches
        self._queue = WorkQueue("DaemonSet", self._repair, leads)
        self._quiet_at = 0.0
        self._changed = asyncio.Event()

    def graph_changed(self) -> None:
        self._quiet_at = time.monotonic() + _QUIET_SECONDS
        self._changed.set()

    def daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if new and not (old and old.tolerations == new.tolerations):
            self._queue.add(new.key)

    def pods_changed(self, key: str) -> None:
        self._queue.add(key)

    def coverage_changed(self) -> None:
        self._changed.set()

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

    def _template_lacks(self, daemon_set: DaemonSet) -> bool:
        graph, key = self._caches.graph, daemon_set.key
        needed = tolerations.needs(graph, key) if tolerations.injects(graph, key) else []
        return bool(untolerated(daemon_set.tolerations, needed))

    async def _repair(self, key: str) -> None:
        known = self._caches.daemon_sets.items
        if key in known and self._template_lacks(known[key]):
            await self._until_quiet(time.monotonic() + _LONGEST_WAIT_SECONDS)
        # Pods first, as the template's change starts to replace them.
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
        failure = None
        for pod in list(self._caches.pods.pods.get(key, ())) if needed else ():
            if (complete := tolerating(pod.tolerations, needed)) == pod.tolerations:
                continue
            patch = {
                "metadata": {"resourceVersion": pod.version},
                "spec": {"tolerations": msgspec.to_builtins(complete)},
            }
            try:
                await self._client.patch(paths.of(paths.PODS, pod.key), patch)
            except ApiError as error:
                if not 400 <= error.status < 429:
                    raise
                failure = error
        if failure:
            raise failure
