"""Making the Jobs that tests call for, and deleting those whose hold has ended."""

import asyncio
from collections.abc import Callable

from webhook.agents import jobs
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.jobs import delete_job
from webhook.cluster.nodes import read_node
from webhook.fleet.planner import Planner
from webhook.fleet.soundness import JOB_REFUSED, NO_TEST_RIGHTS
from webhook.objects.jobs import Job
from webhook.objects.names import APP
from webhook.objects.node import Node
from webhook.reconciler.queue import WorkQueue
from webhook.reconciler.timers import Timers

_WRITERS = 2
_JOBS_A_SECOND = 20


class JobReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        planner: Planner,
        leads: Callable[[], bool],
        namespace: str,
    ) -> None:
        self._client, self._caches, self._planner = client, caches, planner
        self._account = f"{namespace}:{APP}"
        self._queue = WorkQueue("Job", self._reconcile, leads)
        self._timers = Timers(self._queue.add)
        self._made: dict[str, set[str]] = {}
        """By node, the Jobs that we have made, until the watch shows one of the node's."""
        self.listeners: list[Callable[[], None]] = []
        """Called when `Caches.obstacles` changes."""

    async def run(self) -> None:
        self.coverage_changed()
        try:
            await self._queue.run(_WRITERS)
        finally:
            self._timers.cancel_all()

    def coverage_changed(self) -> None:
        for rule in self._caches.graph.rules.values():
            if rule.test.used:
                namespace = rule.test.test.namespace
                command = (
                    f"kubectl -n {namespace} create rolebinding {APP}-tests "
                    f"--clusterrole={APP}-tests --serviceaccount={self._account}"
                )
                is_refused = namespace in self._caches.jobs.refused
                self._report(NO_TEST_RIGHTS.key(rule), command if is_refused else "")
        for name in self._caches.jobs.unfinished:
            self.check(name)

    def job_changed(self, name: str) -> None:
        self._made.pop(name, None)
        self.check(name)

    def check(self, name: str) -> None:
        if self._caches.jobs.tests and (self._to_make(name) or self._to_delete(name)):
            self._queue.add(name)

    def _to_make(self, name: str) -> list[jobs.Make]:
        caches, made = self._caches, self._made.get(name, ())
        node, entry = caches.nodes.items.get(name), self._planner.counts.entries.get(name)
        if not (node and entry):
            return []
        due = jobs.to_make(caches.graph, node, entry.unsettled, caches.observe())
        return [each for each in due if each.document["metadata"]["name"] not in made]

    def _to_delete(self, name: str, node: Node | None = None) -> list[Job]:
        caches = self._caches
        unfinished = caches.jobs.unfinished.get(name, {}).values()
        node = node or caches.nodes.items.get(name)
        return (
            list(jobs.to_delete(caches.graph, node, unfinished, caches.observe()))
            if unfinished
            else []
        )

    async def _reconcile(self, name: str) -> None:
        if self._to_delete(name):
            # The last leader may have made the Job for a hold that our cache does not show yet.
            for job in self._to_delete(name, await read_node(self._client, name)):
                await delete_job(self._client, job)
        for make in self._to_make(name):
            if (wait := make.not_before - self._caches.now()) > 0:
                self._timers.set(name, wait)
            else:
                await self._make(name, make)

    async def _make(self, name: str, make: jobs.Make) -> None:
        meta, obstacle = make.document["metadata"], JOB_REFUSED.key(make.rule)
        try:
            if make.instead_of:
                await delete_job(self._client, make.instead_of)
            self._made.setdefault(name, set()).add(meta["name"])
            await self._client.save(paths.within(paths.JOBS, meta["namespace"]), make.document)
            self._report(obstacle, "")
        except ApiError as error:
            self._made.pop(name, None)
            if error.refused:
                self._report(obstacle, str(error))
            raise
        finally:
            await asyncio.sleep(_WRITERS / _JOBS_A_SECOND)

    def _report(self, key: str, obstacle: str) -> None:
        before, self._caches.obstacles[key] = self._caches.obstacles.get(key), obstacle
        if obstacle != before:
            for listener in self.listeners:
                listener()
