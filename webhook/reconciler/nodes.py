"""Bringing each node in line with its verdicts, in one guarded write."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Container

from webhook.cluster.caches import Caches
from webhook.cluster.client import TIMEOUT_SECONDS, Client
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import patch_node
from webhook.reconciler.journal import Journal
from webhook.reconciler.queue import WorkQueue
from webhook.rules import plan
from webhook.rules.aliases import Aliases
from webhook.rules.ledger import Ledger
from webhook.rules.node import Node
from webhook.rules.state import World
from webhook.rules.taints import Gate

_WRITERS = 16
_ECHO_SECONDS = TIMEOUT_SECONDS + 1
_BURST_GAP_SECONDS = 0.05


class NodeReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        journal: Journal,
        leads: Callable[[], bool],
        unprotected: Container[Gate],
    ) -> None:
        self._client, self._caches, self._journal = client, caches, journal
        self._unprotected = unprotected
        self._queue = WorkQueue("Node", self._write, leads, self._write_failed)
        self.ledger = Ledger()
        self.listeners: list[Callable[[str], None]] = []
        """Get the name of each node that was checked or deleted."""
        self._aliases = Aliases()
        self._alarms: dict[str, asyncio.TimerHandle] = {}
        self._resting: set[str] = set()
        """Nodes whose cached version a write is replacing. They wait for the watch's echo."""
        self._unchecked: set[str] = set()
        self._to_sweep: OrderedDict[str, None] = OrderedDict()
        self._sweep_due = True
        self._caught_up = False
        self._stirred = asyncio.Event()
        self._burst_ends = 0.0

    @property
    def complete(self) -> bool:
        """Whether the ledger has every node under today's rules and the last leader's writes."""
        return self._caught_up and not self._sweep_due and not self._unchecked

    @property
    def busy(self) -> bool:
        """Whether nodes are being written, or are joining or reporting in a burst."""
        return self._queue.busy or time.monotonic() < self._burst_ends

    def sweep(self) -> None:
        self._sweep_due = True
        self._stirred.set()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not (new and new.uid == old.uid):
            self._forget(old.name)
            old = None
        if new is None:
            return
        if new.name in self._resting or not (old and old.same_as(new)):
            self._burst_ends = time.monotonic() + _BURST_GAP_SECONDS
            self._wake(new.name)
            self._journal.node_changed(self._caches.graph, old, new)

    def pods_changed(self, node: str | None) -> None:
        if node is None:
            self.sweep()
        else:
            self.check(node)

    def check(self, name: str, urgent: bool = True) -> None:
        node = self._caches.nodes.items.get(name)
        if node and name not in self._resting and self._wanted(node) != node:
            self._queue.add(name, urgent)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._queue.run(_WRITERS))
                tasks.create_task(self._tend())
                await self._caches.nodes.catch_up()
                self._caught_up = True
                self._stirred.set()
        finally:
            for alarm in self._alarms.values():
                alarm.cancel()

    def _wanted(self, node: Node) -> Node:
        name, graph, now = node.name, self._caches.graph, time.time()
        world = World(now, self._caches.ready_pods.nodes, unprotected=self._unprotected)
        before = self.ledger.entries.get(name)
        verdicts = self.ledger.assess(graph, node, world, self.complete)
        self._journal.assessed(node, before.verdicts if before else {}, verdicts, time.time() - now)
        wanted = plan.reconciled(graph, node, verdicts, world)
        refused = name in self._aliases.refused
        wanted = self._aliases.named(wanted, self._caches.policy.node_aliases, self.complete)
        if not refused and name in self._aliases.refused:
            self._journal.out_of_aliases(node)
        self._set_alarm(
            name, min((each.changes_at for each in verdicts.values()), default=math.inf)
        )
        self._unchecked.discard(name)
        self._notify(name)
        return wanted

    async def _write(self, name: str) -> None:
        node = self._caches.nodes.items.get(name)
        if node is None or name in self._resting or (wanted := self._wanted(node)) == node:
            return
        self._resting.add(name)
        self._set_alarm(name, time.time() + _ECHO_SECONDS)
        try:
            await patch_node(self._client, node, wanted)
        except ApiError as error:
            # Either way there is news of this node, and the watch will bring it.
            if error.conflict or error.gone:
                return
            self._wake(name)
            raise
        self._journal.written(node, wanted)

    def _write_failed(self, name: str, error: Exception, failures: int) -> None:
        if entry := self.ledger.entries.get(name):
            node = self._caches.nodes.items[name]
            self._journal.write_failed(node, entry.verdicts, error, failures)

    async def _tend(self) -> None:
        """Check nodes that have no news of their own, one for each turn of the event loop."""
        while True:
            self._stirred.clear()
            while self._sweep_due or self._to_sweep:
                if self._sweep_due:
                    self._unchecked = set(self._caches.nodes.items)
                    self._to_sweep.update(dict.fromkeys(self._caches.nodes.items))
                    self._sweep_due = False
                else:
                    self.check(self._to_sweep.popitem(last=False)[0], urgent=False)
                await asyncio.sleep(0)
            await self._share_out()
            await self._stirred.wait()

    async def _share_out(self) -> None:
        """Give freed places in a budget, and freed aliases, to the nodes that wait for one."""
        for rule in self._caches.graph.in_force.values():
            for name in list(self.ledger.over_budget.get(rule.name, ())):
                if not self.complete or self.ledger.room(rule) <= 0:
                    break
                self.check(name)
                await asyncio.sleep(0)
        if self.complete:
            for name in self._aliases.due():
                self.check(name, urgent=False)
                await asyncio.sleep(0)

    def _wake(self, name: str) -> None:
        self._resting.discard(name)
        self.check(name)

    def _set_alarm(self, name: str, when: float) -> None:
        if alarm := self._alarms.pop(name, None):
            alarm.cancel()
        if when < math.inf:
            loop = asyncio.get_running_loop()
            self._alarms[name] = loop.call_later(when - time.time() + 0.002, self._wake, name)

    def _forget(self, name: str) -> None:
        self.ledger.forget(name)
        self._aliases.forget(name)
        self._set_alarm(name, math.inf)
        self._resting.discard(name)
        self._unchecked.discard(name)
        self._notify(name)

    def _notify(self, name: str) -> None:
        self._stirred.set()
        for listener in self.listeners:
            listener(name)
