"""Getting tolerations to running DaemonSets, by writing the steps that `gates.pause` decides."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from webhook import metrics
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.revisions import delete_superseded, patch_pod, read_history
from webhook.cluster.templates import begin_pause, end_pause
from webhook.cluster.watch import Watch
from webhook.gates import no_execute, pause, tolerations
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import Pod
from webhook.objects.revisions import History
from webhook.objects.taints import untolerated
from webhook.reconciler.queue import WorkQueue
from webhook.reconciler.timers import Timers

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2
"""Rules that are applied together should cost one round of writes, so wait for the last."""
_LONGEST_WAIT_SECONDS = 60
_RECHECK_SECONDS = 0.5
_STALL_SECONDS = 300
_WRITERS = 4
_GIVE_WAY_SECONDS = 0.1
"""The rest after each pod while nodes are being released."""


@dataclass
class _Work:
    """Saves requests and keeps time. The cluster holds all that a new leader needs to carry on."""

    history: History
    waiting_since: float | None = None
    attempts: int = 0
    retry_at: float = 0
    """When a pause that could not begin is tried again. Meanwhile, an earlier one can finish."""
    writes: list[pause.PodWrite] = field(default_factory=list)
    """Those still to be made, with the next one last."""
    sent: dict[str, str] = field(default_factory=dict)
    """The version that each pod had when we wrote to it, as our cache may still show that."""
    failed_at: dict[str, float] = field(default_factory=dict)
    failure: str = ""
    progress: object = None
    progress_at: float = 0


class DaemonSetReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        leads: Callable[[], bool],
        nodes_busy: Callable[[], bool],
    ) -> None:
        self._client, self._caches, self._leads = client, caches, leads
        self._nodes_busy = nodes_busy
        self._queue = WorkQueue("DaemonSet", self._reconcile, leads)
        # Apart, so that no template waits for another DaemonSet's pods.
        self._pod_queue = WorkQueue("DaemonSet", self._write_pods, leads)
        self._rechecks, self._quiet = Timers(self.check), Timers(self._rules_settled)
        self._carried = Watch(
            client, paths.PODS, Pod.decode, {"labelSelector": names.CARRIED_LABEL}
        )
        self._carried.listeners.append(lambda old, new: self.check(new.daemon_set) if new else None)
        self._work: dict[str, _Work] = {}
        self._unsettled_since: float | None = time.monotonic()
        self.listeners: list[Callable[[], None]] = []
        """Called when `Caches.obstacles` changes."""

    def check(self, key: str) -> None:
        self._queue.add(key)

    def graph_changed(self) -> None:
        self._unsettled_since = self._unsettled_since or time.monotonic()
        left = self._unsettled_since + _LONGEST_WAIT_SECONDS - time.monotonic()
        self._quiet.set("rules", min(_QUIET_SECONDS, left))

    def _rules_settled(self, _: str) -> None:
        self._unsettled_since = None
        for work in self._work.values():
            work.writes.clear()
        for key in self._caches.graph.listed_by:
            self.check(key)

    def daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        same = old and new and old.toleration_state == new.toleration_state
        if (changed := new or old) and (not same or changed.key in self._work):
            self.check(changed.key)

    def coverage_changed(self) -> None:
        for key in self._caches.pods.pods if self._unsettled_since is None else ():
            self.check(key)

    async def run(self) -> None:
        self.graph_changed()
        self._carried.start()
        for daemon_set in self._caches.daemon_sets.items.values():
            if daemon_set.paused:
                self.check(daemon_set.key)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run(_WRITERS))
                # One DaemonSet at a time ends each pause soonest, and spares its status writes.
                tasks.create_task(self._pod_queue.run(1))
        finally:
            self._carried.stop()
            self._quiet.cancel_all()
            for key in list(self._work):
                self._forget(key)

    async def _reconcile(self, key: str) -> None:
        caches, daemon_set = self._caches, self._caches.daemon_sets.items.get(key)
        if not (daemon_set and self._has_work(daemon_set)):
            self._forget(key)
            return
        self._rechecks.set(key, _RECHECK_SECONDS)
        work = self._work.setdefault(key, _Work(History(daemon_set)))
        if work.history.owner.spec_version != daemon_set.spec_version:
            work.writes.clear()
            work.history = History(daemon_set)
        if daemon_set.paused:
            self._note_progress(daemon_set, work)
        if work.writes or (pods := caches.pods.borrow(key)) is None:
            return
        if daemon_set.observed and work.history.current is None:
            work.history = await read_history(self._client, daemon_set)
        graph, now = caches.graph, caches.now()
        may_begin = self._unsettled_since is None and work.retry_at <= time.monotonic()
        coming = tolerations.coming(graph, daemon_set) if may_begin else []
        to_stay = no_execute.to_give(graph, daemon_set)
        waited = work.waiting_since and now - work.waiting_since
        nodes = caches.nodes.items
        match pause.next_step(work.history, daemon_set, pods, nodes, coming, to_stay, waited):
            case pause.Begin() as step:
                await self._begin(daemon_set, work, step)
            case pause.WritePods(writes):
                unsent = [
                    each for each in writes if work.sent.get(each.pod.key) != each.pod.version
                ]
                unsent.sort(key=lambda each: work.failed_at.get(each.pod.key, 0))
                work.writes = unsent[::-1]
                if unsent:
                    self._pod_queue.add(key)
            case pause.End(history):
                await self._end(work, history)
            case pause.Wait(for_rollout=True, obstacle=obstacle):
                work.waiting_since = work.waiting_since or now
                if obstacle:
                    self._report(key, obstacle)

    def _has_work(self, daemon_set: DaemonSet) -> bool:
        graph, key = self._caches.graph, daemon_set.key
        if daemon_set.paused or any(pod.daemon_set == key for pod in self._carried.items.values()):
            return True
        known, to_stay = self._caches.pods.pods.get(key), no_execute.to_give(graph, daemon_set)
        exposed = known and any(untolerated(each, to_stay) for each in known.tolerations)
        return bool(exposed or tolerations.coming(graph, daemon_set))

    async def _begin(self, daemon_set: DaemonSet, work: _Work, step: pause.Begin) -> None:
        try:
            await begin_pause(self._client, daemon_set, step)
        except ApiError as error:
            if not (error.conflict or error.gone):
                work.attempts += 1
                work.retry_at = time.monotonic() + backoff(work.attempts + 1, error, ceiling=15)
                if not daemon_set.paused:
                    self._report(daemon_set.key, str(error))
            raise
        work.waiting_since, work.attempts = None, 0
        self._report(daemon_set.key, "")

    async def _end(self, work: _Work, history: History) -> None:
        try:
            await delete_superseded(self._client, history)
            await end_pause(self._client, history.owner)
        except ApiError as error:
            work.failure = str(error)
            raise

    async def _write_pods(self, key: str) -> None:
        """A round passes over a pod's first refusal, and ends at any other failure."""
        failures: list[ApiError] = []

        async def write(work: _Work, leaving: int) -> None:
            while len(work.writes) > leaving and self._leads():
                pod = (each := work.writes.pop()).pod
                work.sent[pod.key] = pod.version
                try:
                    await patch_pod(self._client, each)
                except ApiError as error:
                    if not (error.conflict or error.gone):
                        if pod.key in work.failed_at or not error.refused:
                            work.writes.clear()
                        failures.append(error)
                        work.failure, work.failed_at[pod.key] = str(error), time.monotonic()
                        del work.sent[pod.key]
                if self._nodes_busy():
                    await asyncio.sleep(_GIVE_WAY_SECONDS)

        if work := self._work.get(key):
            await asyncio.gather(*(write(work, leaving=1) for _ in range(_WRITERS)))
            await write(work, leaving=0)
        if failures:
            raise failures[0]

    def _note_progress(self, daemon_set: DaemonSet, work: _Work) -> None:
        progress = daemon_set.spec_version, daemon_set.observed, daemon_set.outdated
        if progress != work.progress:
            work.progress, work.progress_at = progress, self._caches.now()
        stalled = self._caches.now() - work.progress_at >= _STALL_SECONDS
        metrics.pause_stalled.labels(daemon_set.key).set(stalled)
        cause = work.failure or "Check the DaemonSet controller, and the leader's log"
        obstacle = (
            f"nothing has moved for 5 minutes. {cause.rstrip('.')}. {pause.way_out(daemon_set)}"
        )
        self._report(daemon_set.key, obstacle if stalled else "")

    def _report(self, key: str, obstacle: str) -> None:
        before, self._caches.obstacles[key] = self._caches.obstacles.get(key), obstacle
        if obstacle != before:
            if obstacle:
                log.warning("held up: %s", obstacle, extra={"kind": "DaemonSet", "object": key})
            for listener in self.listeners:
                listener()

    def _forget(self, key: str) -> None:
        if work := self._work.pop(key, None):
            work.writes.clear()
            self._rechecks.cancel(key)
            self._caches.pods.give_back(key)
            self._caches.obstacles.pop(key, None)
            metrics.pause_stalled.remove_by_labels({"daemonset": key})
