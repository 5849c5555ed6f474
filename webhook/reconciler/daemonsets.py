"""Getting tolerations to running DaemonSets, by writing the steps that `agents.pause` decides."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from webhook import metrics
from webhook.agents import no_execute, pause, tolerations
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.revisions import delete_superseded, patch_pod, read_history
from webhook.cluster.templates import begin_pause, end_pause
from webhook.cluster.watch import Watch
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
    """For one version of a DaemonSet's spec. The cluster holds all that a new leader needs."""

    history: History
    waiting_since: float | None = None
    writes: dict[str, pause.PodWrite] = field(default_factory=dict)
    """The last that was queued for each pod. Our cache may not show it yet."""
    untried: set[str] = field(default_factory=set)
    failure: str = ""
    progress: tuple[int, float] = (-1, 0)
    """How many pods the status counts as outdated, and since when."""


class DaemonSetReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        leads: Callable[[], bool],
        nodes_busy: Callable[[], bool],
    ) -> None:
        self._client, self._caches, self._nodes_busy = client, caches, nodes_busy
        self._queue = WorkQueue("DaemonSet", self._reconcile, leads, self._failed)
        # Apart, so that no template waits for another DaemonSet's pods.
        self._pod_queue = WorkQueue("Pod", self._write_pod, leads, self._failed)
        self._rechecks, self._quiet = Timers(self.check), Timers(self._rules_settled)
        self._carried = Watch(
            client, paths.PODS, Pod.decode, {"labelSelector": names.CARRIED_LABEL}
        )
        self._carried.listeners.append(lambda old, new: self.check(new.daemon_set) if new else None)
        self._work: dict[str, _Work] = {}
        self._unsettled_since: float | None = time.monotonic()

    def check(self, key: str) -> None:
        self._queue.add(key)

    def graph_changed(self) -> None:
        self._unsettled_since = self._unsettled_since or time.monotonic()
        left = self._unsettled_since + _LONGEST_WAIT_SECONDS - time.monotonic()
        self._quiet.set("rules", min(_QUIET_SECONDS, left))

    def _rules_settled(self, _: str) -> None:
        self._unsettled_since = None
        for key, each in self._caches.daemon_sets.items.items():
            if each.paused or key in self._caches.graph.listed_by:
                self.check(key)

    def daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if new and not (old and old.toleration_state == new.toleration_state):
            self.check(new.key)

    def coverage_changed(self) -> None:
        for key in self._caches.pods.pods if self._unsettled_since is None else ():
            self.check(key)

    async def run(self) -> None:
        self.graph_changed()
        self._carried.start()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run(_WRITERS))
                tasks.create_task(self._pod_queue.run(_WRITERS))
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
        work = self._work.get(key)
        if not (work and work.history.owner.spec_version == daemon_set.spec_version):
            work = self._work[key] = _Work(History(daemon_set))
        if daemon_set.paused:
            self._note_progress(daemon_set, work)
        # A pause that is in trouble takes on no more, or a refusal could keep it from ending.
        may_begin = self._unsettled_since is None and not (daemon_set.paused and work.failure)
        coming = tolerations.coming(caches.graph, daemon_set) if may_begin else []
        if (work.untried and not coming) or (pods := caches.pods.borrow(key)) is None:
            return
        if daemon_set.observed and work.history.current is None:
            work.history = await read_history(self._client, daemon_set)
        nodes, to_stay = caches.nodes.items, no_execute.to_give(caches.graph, daemon_set)
        waited = work.waiting_since and caches.now() - work.waiting_since
        match pause.next_step(work.history, daemon_set, pods, nodes, coming, to_stay, waited):
            case pause.Begin() as step:
                await begin_pause(self._client, daemon_set, step)
                self._report(key, "")
            case pause.WritePods(writes):
                for write in writes:
                    if work.writes.get(name := f"{key} {write.pod.key}") != write:
                        work.writes[name] = write
                        work.untried.add(name)
                        self._pod_queue.add(name)
            case pause.End():
                await delete_superseded(self._client, work.history)
                await end_pause(self._client, daemon_set)
            case pause.Wait(for_rollout=True, obstacle=obstacle):
                work.waiting_since = work.waiting_since or caches.now()
                if obstacle:
                    self._report(key, obstacle)

    def _has_work(self, daemon_set: DaemonSet) -> bool:
        graph, key = self._caches.graph, daemon_set.key
        if daemon_set.paused or any(pod.daemon_set == key for pod in self._carried.items.values()):
            return True
        known, to_stay = self._caches.pods.pods.get(key), no_execute.to_give(graph, daemon_set)
        exposed = known and any(untolerated(each, to_stay) for each in known.tolerations)
        return bool(exposed or tolerations.coming(graph, daemon_set))

    async def _write_pod(self, name: str) -> None:
        """`name` is the DaemonSet's key and the pod's."""
        if (work := self._work.get(name.split()[0])) and name in work.writes:
            work.untried.discard(name)
            await patch_pod(self._client, work.writes[name])
            if self._nodes_busy():
                await asyncio.sleep(_GIVE_WAY_SECONDS)

    def _failed(self, name: str, error: Exception, count: int) -> None:
        if work := self._work.get(key := name.split()[0]):
            work.failure = str(error)
            if not work.history.owner.paused:
                self._report(key, work.failure)

    def _note_progress(self, daemon_set: DaemonSet, work: _Work) -> None:
        if daemon_set.outdated != work.progress[0]:
            work.progress = daemon_set.outdated, self._caches.now()
        stalled = self._caches.now() - work.progress[1] >= _STALL_SECONDS
        metrics.pause_stalled.labels(daemon_set.key).set(stalled)
        cause = work.failure or "Check the DaemonSet controller, and the leader's log"
        obstacle = (
            f"nothing has moved for 5 minutes. {cause.rstrip('.')}. {pause.way_out(daemon_set)}"
        )
        self._report(daemon_set.key, obstacle if stalled else "")

    def _report(self, key: str, obstacle: str) -> None:
        if self._caches.report_obstacle(key, obstacle) and obstacle:
            log.warning("held up: %s", obstacle, extra={"kind": "DaemonSet", "object": key})

    def _forget(self, key: str) -> None:
        if self._work.pop(key, None):
            self._rechecks.cancel(key)
            self._caches.pods.give_back(key)
            self._caches.obstacles.pop(key, None)
            metrics.pause_stalled.remove_by_labels({"daemonset": key})
