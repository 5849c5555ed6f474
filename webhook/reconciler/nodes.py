"""Bringing each node in line with the planner's decision, in one guarded write."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from webhook.cluster.caches import Caches
from webhook.cluster.client import TIMEOUT_SECONDS, Client
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import patch_node, refusals_to_lift
from webhook.fleet.planner import Planner
from webhook.fleet.snapshot import Snapshot
from webhook.gates import plan
from webhook.objects.node import Node
from webhook.reconciler.queue import WorkQueue
from webhook.reconciler.recorder import Recorder
from webhook.reconciler.sweep import Sweep
from webhook.reconciler.timers import Timers

_WRITERS = 16
_ECHO_SECONDS = TIMEOUT_SECONDS + 1
_BURST_GAP_SECONDS = 0.05


class NodeReconciler:
    def __init__(
        self, client: Client, caches: Caches, recorder: Recorder, leads: Callable[[], bool]
    ) -> None:
        self._client, self._caches, self._recorder = client, caches, recorder
        self._queue = WorkQueue("Node", self._write, leads, self._write_failed)
        self._timers = Timers(self._check_afresh)
        self.planner = Planner()
        self.sweep = Sweep(
            caches.nodes.items,
            partial(self.check, urgent=False),
            lambda: self.planner.next_in_line(caches.snapshot),
        )
        self.listeners: list[Callable[[str], None]] = []
        """Get the name of each node that was checked or deleted."""
        self._awaiting_watch: set[str] = set()
        """Nodes whose cached version a write is replacing."""
        self._planned: dict[str, tuple[Node, Snapshot, Node]] = {}
        """For each queued node, what it was decided from and what it should become."""
        self._burst_ends = 0.0

    @property
    def busy(self) -> bool:
        """Whether nodes are being written, or are joining or reporting in a burst."""
        return self._queue.busy or time.monotonic() < self._burst_ends

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run(_WRITERS))
                # Budgets must count the last leader's writes, which the cache may not have yet.
                await self._caches.nodes.catch_up()
                self.planner.start()
                await self.sweep.run()
        finally:
            self._timers.cancel_all()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not (new and new.uid == old.uid):
            self.planner.forget(old.name)
            self._timers.cancel(old.name)
            self._awaiting_watch.discard(old.name)
            self._checked(old.name)
            old = None
        if new and (new.name in self._awaiting_watch or not (old and old.same_as(new))):
            self._burst_ends = time.monotonic() + _BURST_GAP_SECONDS
            if old:
                self.planner.node_changed(self._caches.snapshot, old, new, self._caches.now())
            self._check_afresh(new.name)
            self._recorder.node_changed(self._caches.graph, old, new)
        elif new and (entry := self.planner.counts.entries.get(new.name)) and not entry.all_met:
            self.check(new.name)

    def check(self, name: str, urgent: bool = True) -> None:
        node = self._caches.nodes.items.get(name)
        self._planned.pop(name, None)
        if node and name not in self._awaiting_watch and (wanted := self._decide(node)) != node:
            self._planned[name] = node, self._caches.snapshot, wanted
            self._queue.add(name, urgent)

    def _check_afresh(self, name: str) -> None:
        self._awaiting_watch.discard(name)
        self.check(name)

    def _decide(self, node: Node) -> Node:
        """Have the planner decide, tell of it, and come back when the decision runs out."""
        caches, now = self._caches, self._caches.now()
        decision = self.planner.decide(caches.snapshot, caches.policy, node, now)
        self._recorder.decided(node, decision, caches.now() - now)
        self._timers.set(node.name, decision.stands_until - now)
        self._checked(node.name)
        return decision.wanted

    def _checked(self, name: str) -> None:
        self.sweep.checked(name)
        for listener in self.listeners:
            listener(name)

    async def _write(self, name: str) -> None:
        node = self._caches.nodes.items.get(name)
        was, snapshot, wanted = self._planned.pop(name, (None, None, node))
        if node is None or name in self._awaiting_watch:
            return
        # Any other news of the node has had it checked again.
        if not (wanted and was is node and snapshot is self._caches.snapshot):
            wanted = self._decide(node)
        if wanted == node:
            return
        self._awaiting_watch.add(name)
        self._timers.set(name, _ECHO_SECONDS)
        try:
            await patch_node(self._client, node, wanted)
        except ApiError as error:
            # Either way there is news of this node, and the watch will bring it.
            if error.conflict or error.gone:
                return
            self._check_afresh(name)
            if error.refused:
                await self._write_what_is_allowed(node, wanted)
            raise
        self._recorder.written(node, wanted)

    async def _write_what_is_allowed(self, node: Node, wanted: Node) -> None:
        """Some clouds guard a taint, and that must not hold up the node's other changes."""
        lifted = node.taints.keys() - wanted.taints.keys()
        if refusals := await refusals_to_lift(self._client, node, lifted):
            allowed = plan.around_refusals(node, wanted, refusals, self._caches.now())
            if allowed != node:
                await patch_node(self._client, node, allowed)

    def _write_failed(self, name: str, error: Exception, failures: int) -> None:
        if entry := self.planner.counts.entries.get(name):
            node = self._caches.nodes.items[name]
            self._recorder.write_failed(self._caches.graph, node, entry.unsettled, error, failures)
