"""Each rule's finalizer, status and gauges."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from webhook import metrics
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import JSON_PATCH, Client
from webhook.fleet.rule_status import rule_status
from webhook.fleet.tallies import TRACES
from webhook.objects.daemonset import DaemonSet
from webhook.objects.names import FINALIZER
from webhook.objects.wire import Json
from webhook.reconciler.nodes import NodeReconciler
from webhook.reconciler.queue import WorkQueue
from webhook.rules.rule import Rule, StoredStatus

_STATUS_INTERVAL_SECONDS = 2
_STATUSES_A_SECOND = 20
_SHARE_OF_A_CORE = 0.1
_TICK_SECONDS = 0.1


class RuleReconciler:
    def __init__(
        self, client: Client, caches: Caches, nodes: NodeReconciler, leads: Callable[[], bool]
    ) -> None:
        self._client, self._caches, self._nodes = client, caches, nodes
        self._queue = WorkQueue("NodeReadinessRule", self._update, leads)
        self._due: set[str] = set()
        self._edited: set[str] = set()
        """These go first, as someone may be waiting on the rule that they have just written."""
        self._next_write: dict[str, float] = {}

    def everything_changed(self) -> None:
        self._due.update(self._caches.rules.items)

    def rule_changed(self, old: Rule | None, new: Rule | None) -> None:
        if new:
            self._due.add(new.name)
            if not (old and old.is_at(new.metadata)):
                self._edited.add(new.name)
        elif old:
            self._edited.discard(old.name)
            self._next_write.pop(old.name, None)
            metrics.forget_rule(old.name)

    def daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if not (old and new and old.toleration_state == new.toleration_state):
            self.everything_changed()

    async def run(self, until_calm: Callable[[], Awaitable[None]]) -> None:
        self.everything_changed()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run(workers=1))
                while True:
                    await asyncio.sleep(_TICK_SECONDS)
                    await until_calm()
                    self._queue_what_is_due()
        finally:
            metrics.forget_fleet()

    def _queue_what_is_due(self) -> None:
        rules, now = self._caches.rules.items, time.monotonic()
        metrics.rules_total.set(len(rules))
        self._due |= self._nodes.planner.counts.take_changed()
        self._due &= rules.keys()
        for name in list(self._due) if self._nodes.sweep.complete else ():
            leaving = name in self._caches.graph.leaving
            if self._next_write.get(name, 0) <= now or leaving:
                self._due.remove(name)
                self._queue.add(name, urgent=leaving or name in self._edited)
                self._edited.discard(name)

    async def _update(self, name: str) -> None:
        rule, counts = self._caches.rules.items.get(name), self._nodes.planner.counts
        if rule is None:
            return
        if not self._nodes.sweep.complete:
            self._due.add(name)
            return
        graph, finalizers = self._caches.graph, rule.metadata.finalizers
        path = paths.of(paths.RULES, name)
        if name in graph.leaving:
            if FINALIZER in finalizers and not counts.by_rule[name][TRACES]:
                await self._client.patch(path, rule.finalizer_patch(present=False))
            return
        began = time.thread_time()
        status = rule_status(self._caches.snapshot, rule, counts, self._caches.now())
        spent = time.thread_time() - began
        _report(rule, status)
        if FINALIZER not in finalizers and not rule.deleting:
            await self._client.patch(path, rule.finalizer_patch(present=True))
        if StoredStatus.of(status).digest != rule.status.digest:
            await self._write_status(rule, status)
        # A status looks at every node, and any report from a held node makes it due again.
        await asyncio.sleep(spent * (1 / _SHARE_OF_A_CORE - 1))

    async def _write_status(self, rule: Rule, status: Json) -> None:
        if time.monotonic() < self._next_write.get(rule.name, 0):
            self._due.add(rule.name)
            return
        # Field by field, so that the allowance stays as it is stored. A null removes its field.
        parts = {f"/status/{key}": status.get(key) for key in (*rule.status.fields, *status)}
        patch: list[Json] = [{"op": "test", "path": "/metadata/uid", "value": rule.metadata.uid}]
        for path, value in parts.items() if rule.status.fields else [("/status", status)]:
            patch.append({"op": "add", "path": path, "value": value})
        await self._client.patch(f"{paths.of(paths.RULES, rule.name)}/status", patch, JSON_PATCH)
        self._next_write[rule.name] = time.monotonic() + _STATUS_INTERVAL_SECONDS
        await asyncio.sleep(1 / _STATUSES_A_SECOND)


def _report(rule: Rule, status: Json) -> None:
    name, nodes = rule.name, status["nodes"]
    for state in ("waiting", "active", "ready", "deferred", "failed"):
        metrics.nodes.labels(name, state).set(nodes[state])
    metrics.overdue.labels(name).set(nodes["overdue"])
    metrics.rule_ready.labels(name).set(status["conditions"][0]["status"] == "True")
    metrics.last_reconciliation.labels(name).set_to_current_time()
    held = nodes["waiting"] + nodes["active"] + nodes["failed"]
    metrics.rule_nodes.labels(name, "held").set(held)
    metrics.rule_nodes.labels(name, "released").set(nodes["selected"] - held)
    metrics.nodes_by_state.labels(name, "ready").set(nodes["selected"] - held)
    metrics.nodes_by_state.labels(name, "bootstrapping").set(held if rule.bootstrap_only else 0)
    metrics.nodes_by_state.labels(name, "not_ready").set(0 if rule.bootstrap_only else held)
