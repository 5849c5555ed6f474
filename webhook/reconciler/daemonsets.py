"""Getting tolerations to running DaemonSets, in the steps that `gates.carry_over` decides."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.revisions import PodRevisions, delete_superseded, patch_pod, read_history
from webhook.cluster.templates import rehearse_template, write_template
from webhook.cluster.watch import Watch
from webhook.gates import no_execute, tolerations
from webhook.gates.carry_over import History, next_patch, overtaken
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import PodRevision
from webhook.objects.taints import Taint, untolerated
from webhook.reconciler.queue import WorkQueue

_QUIET_SECONDS = 2
"""Rules that are applied together should cost one round of writes, so wait for the last."""
_LONGEST_WAIT_SECONDS = 60
_LAG_SECONDS = 2
"""The controller watches pods and DaemonSets apart, and must see the pods change first."""
_TICK_SECONDS = 0.2
_WRITERS = 4
_PODS_IN_A_TURN = 200
"""Then other DaemonSets get the worker, as one of them may have an owner's rollout to let go."""
_PODS_BETWEEN_YIELDS = 50
_GIVE_WAY_SECONDS = 0.1
"""The pause after each pod while nodes are being released. New nodes may wait for the last pod."""


@dataclass
class _Progress:
    """Saves requests. The cluster holds all that a new leader needs to carry on."""

    history: History
    rehearsed: str = ""
    """The write of the template that has passed a dry run."""
    written: dict[str, str] = field(default_factory=dict)
    """The version that each pod had when we wrote to it, until the watch brings the next."""
    unvisited: list[str] = field(default_factory=list)
    """The pods that the last turn did not come to. The next goes on with them."""
    refusals: dict[str, ApiError] = field(default_factory=dict)
    retry_at: float | None = None
    """When the pods that refused are asked again."""
    retries: int = 0
    settled_at: float | None = None
    """Since when no pod has had a step to take."""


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
        self._pods = PodRevisions(client, self.pods_changed)
        selector = {"labelSelector": names.CARRIED_LABEL}
        self._carried = Watch(client, paths.PODS, PodRevision.decode, selector)
        self._carried.listeners.append(self._carried_changed)
        self._carried_counts: Counter[str] = Counter()
        self._progress: dict[str, _Progress] = {}
        self._inspected: set[str] = set()
        self._due: dict[str, float] = {}
        self._all_due = True
        self._quiet_at = self._give_up_at = 0.0

    def graph_changed(self) -> None:
        now = time.monotonic()
        if not self._all_due:
            self._give_up_at = now + _LONGEST_WAIT_SECONDS
        self._all_due, self._quiet_at = True, min(now + _QUIET_SECONDS, self._give_up_at)

    def daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        same = old and new and (old.tolerations, old.operator) == (new.tolerations, new.operator)
        if (changed := new or old) and (not same or self._under_way(changed.key)):
            self._queue.add(changed.key)

    def pods_changed(self, key: str) -> None:
        self._due[key] = 0

    def coverage_changed(self) -> None:
        self._due |= dict.fromkeys(self._caches.pods.pods, 0)

    def _carried_changed(self, old: PodRevision | None, new: PodRevision | None) -> None:
        if old and not old.terminating:
            self._carried_counts -= Counter([old.daemon_set])
        if new and new.daemon_set and not new.terminating:
            self._carried_counts[new.daemon_set] += 1
            self.pods_changed(new.daemon_set)

    async def run(self) -> None:
        self._give_up_at = time.monotonic() + _LONGEST_WAIT_SECONDS
        self.graph_changed()
        self._carried.start()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run(_WRITERS))
                while True:
                    await asyncio.sleep(_TICK_SECONDS)
                    self._queue_what_is_due()
        finally:
            self._carried.stop()
            self._pods.stop()

    def _queue_what_is_due(self) -> None:
        now = time.monotonic()
        if self._all_due and self._quiet_at <= now:
            self._all_due = False
            self._due |= dict.fromkeys([*self._caches.graph.listed_by, *self._pods.followed], 0)
        for key in [key for key, when in self._due.items() if when <= now]:
            del self._due[key]
            self._queue.add(key)

    async def _reconcile(self, key: str) -> None:
        daemon_set = self._caches.daemon_sets.items.get(key)
        if daemon_set and (self._has_work(daemon_set) or await self._left_undone(daemon_set)):
            if (pods := self._pods.follow(key)) is None:
                self._due[key] = 0
                return
            if not await self._advance(daemon_set, pods):
                return
        self._pods.drop(key)
        self._progress.pop(key, None)

    def _under_way(self, key: str) -> bool:
        return key in self._pods.followed or key in self._carried_counts

    def _has_work(self, daemon_set: DaemonSet) -> bool:
        graph, key = self._caches.graph, daemon_set.key
        if self._under_way(key):
            return True
        if self._all_due or key not in graph.listed_by:
            return False
        known, to_stay = self._caches.pods.pods.get(key), no_execute.to_give(graph, daemon_set)
        exposed = known and any(untolerated(each, to_stay) for each in known.tolerations)
        return bool(exposed or tolerations.coming(graph, daemon_set))

    async def _left_undone(self, daemon_set: DaemonSet) -> bool:
        """An earlier leader may have ended before the last step, of which no pod shows a sign."""
        graph, key = self._caches.graph, daemon_set.key
        changed_by_us = daemon_set.added and daemon_set.metadata.generation > 1
        if key in self._inspected or not (changed_by_us and key in graph.listed_by):
            return False
        history = await read_history(self._client, daemon_set)
        self._inspected.add(key)
        return bool(history.superseded) and tolerations.may_change(graph, daemon_set)

    async def _advance(self, daemon_set: DaemonSet, pods: Mapping[str, PodRevision]) -> bool:
        """Take the next step, and say whether all is done. A watch or `_due` brings us back."""
        key, graph = daemon_set.key, self._caches.graph
        # Without pods there is nothing to lose by not waiting for the controller.
        if pods and not daemon_set.observed:
            return False
        progress = await self._progress_of(daemon_set)
        if pods and progress.history.current is None:
            raise ApiError(409, f"the controller has made no revision of DaemonSet {key} yet")
        if not (tolerations.may_change(graph, daemon_set) or any(p.carried for p in pods.values())):
            # Its older revisions, and the hashes of their pods, are the operator's business.
            progress.history = History(daemon_set, progress.history.revisions[:1])
        coming, failure = tolerations.coming(graph, daemon_set), None
        if coming and progress.rehearsed != tolerations.write_name(daemon_set, coming):
            # An owner's rollout must wait neither for further rules nor for a dry run that fails.
            if await self._write_pods(progress, overtaken(daemon_set, pods.values()), [], []):
                self._due[key] = 0
                return False
            if self._all_due:
                return False
            try:
                await rehearse_template(self._client, daemon_set, coming)
                progress.rehearsed = tolerations.write_name(daemon_set, coming)
            except ApiError as error:
                if not error.refused:
                    raise
                # Pods must not wait at a generation that only the owner's change can bring.
                coming, failure = [], error
        if await self._write_pods(progress, pods, coming, no_execute.to_give(graph, daemon_set)):
            progress.settled_at, self._due[key] = None, 0
            return False
        progress.settled_at = progress.settled_at or time.monotonic()
        if pods and time.monotonic() < progress.settled_at + _LAG_SECONDS:
            self._due.setdefault(key, progress.settled_at + _LAG_SECONDS)
            return False
        if coming:
            # Even if a pod refused, since that must not keep the agent off every new node.
            progress.rehearsed = ""
            await write_template(self._client, daemon_set, coming)
            return False
        if not any(pod.carried and not pod.terminating for pod in pods.values()):
            await delete_superseded(self._client, progress.history)
        if failure:
            raise failure
        if progress.refusals:
            self._retry_refusals(key, progress)
            return False
        return daemon_set.observed or not progress.history.revisions

    def _retry_refusals(self, key: str, progress: _Progress) -> None:
        """The queue's own backoff would also hold up the DaemonSet's other pods."""
        now, first = time.monotonic(), progress.retry_at is None
        if progress.retry_at is None:
            progress.retries += 1
            progress.retry_at = now + backoff(4 + progress.retries, ceiling=60)
        self._due.setdefault(key, progress.retry_at)
        if first:
            raise next(iter(progress.refusals.values()))
        if progress.retry_at <= now:
            progress.refusals, progress.retry_at = {}, None

    async def _progress_of(self, daemon_set: DaemonSet) -> _Progress:
        progress = self._progress.get(daemon_set.key)
        if not (progress and progress.history.daemon_set.spec_version == daemon_set.spec_version):
            progress = _Progress(await read_history(self._client, daemon_set))
            self._progress[daemon_set.key] = progress
        elif progress.history.current is None:
            progress.history = await read_history(self._client, daemon_set)
        return progress

    async def _write_pods(
        self,
        progress: _Progress,
        pods: Mapping[str, PodRevision],
        coming: list[Taint],
        to_stay: list[Taint],
    ) -> bool:
        """Says whether any pod may have a step left. One that refused it is passed over."""
        daemon_set, writes, failure = progress.history.daemon_set, 0, None
        busy = bool(progress.unvisited)
        progress.unvisited = progress.unvisited or list(reversed(list(pods)))
        while progress.unvisited and writes < _PODS_IN_A_TURN:
            if len(progress.unvisited) % _PODS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
            key = progress.unvisited.pop()
            pod = None if key in progress.refusals else pods.get(key)
            if not (pod and (patch := next_patch(pod, progress.history, coming, to_stay))):
                continue
            busy = True
            latest = self._caches.daemon_sets.items.get(daemon_set.key)
            if not (latest and latest.spec_version == daemon_set.spec_version and self._leads()):
                break
            if progress.written.get(key) == pod.version:
                continue
            writes += 1
            try:
                await patch_pod(self._client, pod, patch)
            except ApiError as error:
                if error.refused:
                    progress.refusals[key] = error
                    continue
                if error.status >= 500:
                    failure = error
                    continue
                if not (error.conflict or error.gone):
                    raise
            progress.written[key] = pod.version
            if self._nodes_busy():
                await asyncio.sleep(_GIVE_WAY_SECONDS)
        if failure:
            raise failure
        return busy
