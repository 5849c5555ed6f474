"""What every replica knows of the cluster. Followers keep it too, to admit and to take over."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.pods import ReadyPods
from webhook.cluster.watch import Watch, named
from webhook.rules import names
from webhook.rules.agents import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.model import Rule
from webhook.rules.node import Node
from webhook.rules.policy import Policy, PolicySpec

_NO_POLICY = PolicySpec()


class Caches:
    def __init__(self, client: Client) -> None:
        self.rules = Watch(client, paths.RULES, Rule.decode, all_at_once=True)
        self.policies = Watch(client, paths.POLICIES, Policy.decode, named(names.POLICY_NAME))
        self.nodes = Watch(client, paths.NODES, Node.decode)
        self.daemon_sets = Watch(client, paths.DAEMON_SETS, DaemonSet.decode)
        self.ready_pods = ReadyPods(client)
        self.graph_listeners: list[Callable[[], None]] = []
        self._watches: list[Watch[Any]] = [self.rules, self.policies, self.nodes, self.daemon_sets]
        self._graph: Graph | None = None
        self._pods_due = False
        self._expiry: asyncio.TimerHandle | None = None
        self.rules.listeners.append(self._rule_changed)
        self.daemon_sets.listeners.append(self._daemon_set_changed)

    async def fill(self) -> None:
        for watch in self._watches:
            watch.start()
        for watch in self._watches:
            await watch.filled.wait()
        self._follow_pods()
        await self.ready_pods.filled()

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()
        self.ready_pods.follow([])

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            now = time.time()
            self._graph = Graph(self.rules.items.values(), now)
            if self._expiry:
                self._expiry.cancel()
            if self._graph.valid_until < float("inf"):
                wait = self._graph.valid_until - now
                self._expiry = asyncio.get_running_loop().call_later(wait, self._graph_changed)
        return self._graph

    @property
    def policy(self) -> PolicySpec:
        policy = self.policies.items.get(names.POLICY_NAME)
        return policy.spec if policy else _NO_POLICY

    def _rule_changed(self, old: Rule | None, new: Rule | None) -> None:
        if not (old and new and old.is_at(new.metadata)):
            self._graph_changed()

    def _graph_changed(self) -> None:
        self._graph = None
        self._follow_pods_soon()
        for listener in self.graph_listeners:
            listener()

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if not (old and new and old.spec.selector == new.spec.selector):
            self._follow_pods_soon()

    def _follow_pods_soon(self) -> None:
        if not self._pods_due:
            self._pods_due = True
            asyncio.get_running_loop().call_soon(self._follow_pods)

    def _follow_pods(self) -> None:
        self._pods_due = False
        keys = {key for rule in self.rules.items.values() for key in rule.deciding_daemon_sets}
        known = self.daemon_sets.items
        self.ready_pods.follow(known[key] for key in keys if key in known)
