"""The templates, Jobs and pods of tests, from the namespaces that rules name."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.watch import Watch
from webhook.objects import names
from webhook.objects.jobs import Attempt, Job, Template, TestNamespace

OURS = {"labelSelector": names.TEST_LABEL}


async def read_tests(client: Client, namespace: str) -> TestNamespace:
    def items(collection: str, params: dict[str, str] | None = None) -> Any:
        return client.items(paths.within(collection, namespace), params)

    known = TestNamespace()
    known.templates = {
        (t := Template.decode(raw)).key: t async for raw in items(paths.POD_TEMPLATES)
    }
    known.jobs = {(job := Job.decode(raw)).key: job async for raw in items(paths.JOBS, OURS)}
    async for raw in items(paths.PODS, OURS):
        known.attempt_changed(None, Attempt.decode(raw))
    return known


async def delete_job(client: Client, job: Job) -> None:
    """Unless told, Kubernetes would leave its pods running."""
    options = {"propagationPolicy": "Background", "preconditions": {"uid": job.uid}}
    await client.request("DELETE", paths.of(paths.JOBS, job.key), options)


class JobCache:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._wanted: Collection[str] = ()
        self._watches: dict[str, tuple[TestNamespace, list[Watch[Any]]]] = {}
        self._answered = asyncio.Event()
        self.tests: dict[str, TestNamespace] = {}
        """A namespace is here only while all of it is known."""
        self.refused: set[str] = set()
        """The namespaces in which we lack the rights."""
        self.unfinished: defaultdict[str, dict[str, Job]] = defaultdict(dict)
        """By node."""
        self.node_listeners: list[Callable[[str], None]] = []
        self.coverage_listeners: list[Callable[[], None]] = []
        """Called when a template, `tests` or `refused` changes."""

    def follow(self, namespaces: Collection[str]) -> None:
        """One that no rule names any more is followed while we can still end a Job in it."""
        self._wanted = namespaces
        for namespace in self._watches.keys() - namespaces:
            known, watches = self._watches[namespace]
            left = [job for job in known.jobs.values() if job.node and job.ended is None]
            if not left or any(each.refusal for each in watches):
                self._drop(namespace)
        for namespace in set(namespaces) - self._watches.keys():
            self._watch(namespace)
        self._publish()

    def stop(self) -> None:
        for namespace in list(self._watches):
            self._drop(namespace)
        self.follow(())

    async def filled(self) -> None:
        """Or refused, as a right that nobody grants must not keep a replica from starting."""
        await self._answered.wait()

    def _watch(self, namespace: str) -> None:
        known, within = TestNamespace(), partial(paths.within, namespace=namespace)
        templates = Watch(self._client, within(paths.POD_TEMPLATES), Template.decode)
        jobs = Watch(self._client, within(paths.JOBS), Job.decode, OURS)
        pods = Watch(self._client, within(paths.PODS), Attempt.decode, OURS)
        known.templates, known.jobs = templates.items, jobs.items
        templates.listeners.append(lambda old, new: self._tell())
        jobs.listeners += self._job_changed, self._wake
        pods.listeners += known.attempt_changed, self._wake
        self._watches[namespace] = known, [templates, jobs, pods]
        for watch in self._watches[namespace][1]:
            watch.on_answer = self._follow_again
            watch.start()

    def _drop(self, namespace: str) -> None:
        known, watches = self._watches.pop(namespace)
        for watch in watches:
            watch.stop()
        for job in known.jobs.values():
            self._forget(job)

    def _follow_again(self) -> None:
        self.follow(self._wanted)

    def _publish(self) -> None:
        before = set(self.tests), self.refused
        self.refused = {
            name for name, (_, watches) in self._watches.items() if any(w.refusal for w in watches)
        }
        self.tests.clear()
        for name, (known, watches) in self._watches.items():
            if name not in self.refused and all(each.filled.is_set() for each in watches):
                self.tests[name] = known
        is_answered = self._watches.keys() <= self.tests.keys() | self.refused
        (self._answered.set if is_answered else self._answered.clear)()
        if before != (set(self.tests), self.refused):
            self._tell()

    def _tell(self) -> None:
        for listener in self.coverage_listeners:
            listener()

    def _forget(self, job: Job) -> None:
        self.unfinished[job.node].pop(job.key, None)
        if not self.unfinished[job.node]:
            del self.unfinished[job.node]

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old:
            self._forget(old)
        # A Job that names no node has our label, but someone else made it.
        if new and new.node and new.ended is None:
            self.unfinished[new.node][new.key] = new
        elif self._watches.keys() - self._wanted:
            asyncio.get_running_loop().call_soon(self._follow_again)

    def _wake(self, old: Job | Attempt | None, new: Job | Attempt | None) -> None:
        for node in {each.node for each in (old, new) if each}:
            for listener in self.node_listeners:
                listener(node)
