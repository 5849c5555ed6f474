"""Making the Jobs that tests call for, and deleting those that can decide nothing any more."""

import asyncio
import math
from collections import defaultdict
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
        # Devices must not stay taken while a thousand Jobs wait for their turn to be made.
        self._making = WorkQueue("Job", self._make_all, leads)
        self._deleting = WorkQueue("Job", self._delete_all, leads)
        self._timers = Timers(self._making.add)
        self._refusals: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """What the API server said, by obstacle and then by node."""

    async def run(self) -> None:
        self.coverage_changed()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._making.run(_WRITERS))
                tasks.create_task(self._deleting.run(_WRITERS))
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
                self._caches.report_obstacle(
                    NO_TEST_RIGHTS.key(rule), command if is_refused else ""
                )
                self._report_refusal(JOB_REFUSED.key(rule))
        for name in self._caches.jobs.unfinished:
            self.check(name)

    def check(self, name: str) -> None:
        if self._caches.jobs.tests:
            if self._to_make(name):
                self._making.add(name)
            if self._to_delete(name, self._caches.nodes.items.get(name)):
                self._deleting.add(name)

    def _to_make(self, name: str) -> list[jobs.Make]:
        caches = self._caches
        node, entry = caches.nodes.items.get(name), self._planner.counts.entries.get(name)
        if not (node and entry):
            return []
        return list(jobs.to_make(caches.graph, node, entry.unsettled, caches.observe()))

    def _to_delete(self, name: str, node: Node | None) -> list[Job]:
        caches = self._caches
        if not (unfinished := caches.jobs.unfinished.get(name)):
            return []
        return list(jobs.to_delete(caches.graph, node, unfinished.values(), caches.observe()))

    async def _delete_all(self, name: str) -> None:
        # The last leader may have made the Job for a hold that our cache does not show yet.
        for job in self._to_delete(name, await read_node(self._client, name)):
            await delete_job(self._client, job)

    async def _make_all(self, name: str) -> None:
        """A Job's name is fixed, so one that the watch has yet to show is only a conflict."""
        errors: dict[str, ApiError] = {}
        waits = []
        for make in self._to_make(name):
            if (wait := make.not_before - self._caches.now()) > 0:
                waits.append(wait)
                continue
            try:
                await self._make(make)
            except ApiError as error:
                errors[JOB_REFUSED.key(make.rule)] = error
            await asyncio.sleep(_WRITERS / _JOBS_A_SECOND)
        self._timers.set(name, min(waits, default=math.inf))
        for key in self._refusals.keys() | errors.keys():
            if key not in errors:
                self._refusals[key].pop(name, None)
            elif errors[key].refused:
                self._refusals[key][name] = str(errors[key])
            self._report_refusal(key)
        if errors:
            raise next(iter(errors.values()))

    async def _make(self, make: jobs.Make) -> None:
        if make.instead_of:
            await delete_job(self._client, make.instead_of)
        namespace = make.document["metadata"]["namespace"]
        await self._client.save(paths.within(paths.JOBS, namespace), make.document)

    def _report_refusal(self, key: str) -> None:
        """Each message names its Job, so the status keeps to the first and does not churn."""
        if not (said := next(iter(self._refusals[key].values()), "")):
            del self._refusals[key]
        self._caches.report_obstacle(key, said)
