"""Making and deleting the pods that pull images ahead. Nothing waits for them."""

import logging
from collections.abc import Callable

from webhook.agents import prefetch
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import Watch
from webhook.fleet.planner import Planner
from webhook.objects.names import PREFETCH_LABEL
from webhook.objects.pull import Pull
from webhook.reconciler.queue import WorkQueue

log = logging.getLogger(__name__)

_WRITERS = 2


class PrefetchReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        planner: Planner,
        leads: Callable[[], bool],
        namespace: str,
        secrets: tuple[str, ...],
    ) -> None:
        self._client, self._caches, self._planner, self._secrets = client, caches, planner, secrets
        self._queue = WorkQueue("Prefetch", self._reconcile, leads)
        self._path = paths.within(paths.PODS, namespace)
        self._watch = Watch(client, self._path, Pull.decode, {"labelSelector": PREFETCH_LABEL})
        self._watch.listeners.append(self._pod_changed)
        self._pulls: dict[str, Pull] = {}
        self._tried: dict[str, dict[str, bool]] = {}
        """By node, as `next_image` takes it. A new leader's second try finds the image there."""
        self._awaiting_watch: set[str] = set()

    async def run(self) -> None:
        try:
            await self._watch.catch_up()
            await self._queue.run(_WRITERS)
        finally:
            self._watch.stop()

    def check(self, name: str) -> None:
        if self._step(name):
            self._queue.add(name)

    def _pod_changed(self, old: Pull | None, new: Pull | None) -> None:
        if pull := new or old:
            self._awaiting_watch.discard(pull.node)
            self._pulls.pop(pull.node, None)
            if new:
                self._pulls[pull.node] = new
            # A pod that someone else has deleted is not made again.
            if pull.arrived is not None or not new:
                self._tried.setdefault(pull.node, {})[pull.image] = bool(pull.arrived)
            self.check(pull.node)

    def _step(self, name: str) -> Pull | str | None:
        """The pod to delete, or else the image to pull."""
        caches, pull = self._caches, self._pulls.get(name)
        node, entry = caches.nodes.items.get(name), self._planner.counts.entries.get(name)
        if node and not entry:
            return None
        if not (node and entry and prefetch.may_pull(node, entry.unsettled)):
            self._tried.pop(name, None)
            self._awaiting_watch.discard(name)
            return pull
        if name in self._awaiting_watch:
            return None
        if pull:
            return None if pull.arrived is None else pull
        tried = self._tried.get(name, {})
        return prefetch.next_image(caches.graph, node, entry.unsettled, caches.observe(), tried)

    async def _reconcile(self, name: str) -> None:
        if not (step := self._step(name)):
            return
        self._awaiting_watch.add(name)
        try:
            if isinstance(step, Pull):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": step.uid}}
                await self._client.request("DELETE", paths.of(paths.PODS, step.key), options)
            else:
                pod = prefetch.pulling_pod(self._caches.nodes.items[name], step, self._secrets)
                await self._client.save(self._path, pod)
        except ApiError as error:
            self._awaiting_watch.discard(name)
            if isinstance(step, Pull) or not error.refused:
                raise
            log.warning("cannot pull %s ahead: %s", step, error, extra={"object": name})
            self._tried.setdefault(name, {})[step] = False
            self.check(name)
