"""What every replica knows of the cluster. Followers keep it too, to admit and to take over."""

import asyncio
from collections.abc import Callable
from typing import Any

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.jobs import JobCache
from webhook.cluster.node_objects import NodeObjectCache
from webhook.cluster.pods import PodCache
from webhook.cluster.watch import Watch, named
from webhook.fleet.snapshot import Snapshot, node_objects_to_watch, pods_to_watch
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.listings import reported_as_managed, resolved
from webhook.rules.policy import Policy, PolicySpec
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

_NO_POLICY = PolicySpec()
LINGER_SECONDS = 5


class Caches:
    def __init__(
        self,
        client: Client,
        pods_of: Callable[[Graph], set[str]] = pods_to_watch,
        manage_daemon_sets: bool | None = None,
    ) -> None:
        """`pods_of` gives the DaemonSets whose pods are kept.

        Only the server is told `manage_daemon_sets`. A command goes by what the server reports.
        """
        self.now, self._pods_of, self._manage = client.clock.now, pods_of, manage_daemon_sets
        self.rules = Watch(client, paths.RULES, Rule.decode, all_at_once=True)
        self.policies = Watch(client, paths.POLICIES, Policy.decode, named(names.POLICY_NAME))
        self.nodes = Watch(client, paths.NODES, Node.decode)
        self.daemon_sets = Watch(client, paths.DAEMON_SETS, DaemonSet.decode)
        self.pods = PodCache(client)
        self.node_objects = NodeObjectCache(client)
        self.jobs = JobCache(client)
        self.obstacles: dict[str, str] = {}
        """The leader fills this in. See `Snapshot.obstacles`."""
        self.obstacle_listeners: list[Callable[[], None]] = []
        self.graph_listeners: list[Callable[[], None]] = []
        self.verdict_listeners: list[Callable[[], None]] = []
        """Called when a change to a DaemonSet or its pods can alter the verdict on any node."""
        self._watches: list[Watch[Any]] = [self.rules, self.policies, self.nodes, self.daemon_sets]
        self._graph: Graph | None = None
        self._snapshot: Snapshot | None = None
        self._gone: dict[Gate, float] = {}
        self._follow_due = self._listings_due = False
        self._expiry: asyncio.TimerHandle | None = None
        self.rules.listeners.append(self._rule_changed)
        self.daemon_sets.listeners.append(self._daemon_set_changed)
        self.pods.coverage_listeners.append(self._tolerations_changed)
        self.pods.toleration_listeners.append(lambda key: self._tolerations_changed())

    async def fill(self) -> None:
        for watch in self._watches:
            watch.start()
        for watch in self._watches:
            await watch.filled.wait()
        self._follow()
        await self.pods.filled()
        await self.node_objects.filled()
        await self.jobs.filled()

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()
        self.pods.follow(set())
        self.node_objects.follow(())
        self.jobs.stop()

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            now = self.now()
            self._graph = self._resolved(now)
            if self._expiry:
                self._expiry.cancel()
            if self._graph.valid_until < float("inf"):
                wait = self._graph.valid_until - now
                self._expiry = asyncio.get_running_loop().call_later(wait, self._graph_changed)
        return self._graph

    def _resolved(self, now: float) -> Graph:
        graph = Graph(self.rules.items.values(), now, self._gone, self.manages_daemon_sets)
        return resolved(graph, self.daemon_sets.items)

    @property
    def manages_daemon_sets(self) -> bool:
        rules = self.rules.items.values()
        return reported_as_managed(rules) if self._manage is None else self._manage

    @property
    def snapshot(self) -> Snapshot:
        """Its mappings are the caches themselves, so it lasts until rules or tolerations change."""
        if self._snapshot is None:
            self._snapshot = Snapshot(
                self.graph,
                self.nodes.items,
                self.daemon_sets.items,
                self.pods.pods,
                self.node_objects.by_path,
                self.obstacles,
                self.rules.items,
                self.jobs.tests,
            )
        return self._snapshot

    def observe(self) -> Observations:
        return self.snapshot.observe(self.now())

    def report_obstacle(self, key: str, obstacle: str) -> bool:
        """Returns whether it is news."""
        before, self.obstacles[key] = self.obstacles.get(key), obstacle
        for listener in self.obstacle_listeners if obstacle != before else ():
            listener()
        return obstacle != before

    def _tolerations_changed(self) -> None:
        old, self._snapshot = self._snapshot, None
        if old and old.at_risk != self.snapshot.at_risk:
            for listener in self.verdict_listeners:
                listener()

    @property
    def policy(self) -> PolicySpec:
        policy = self.policies.items.get(names.POLICY_NAME)
        return policy.spec if policy else _NO_POLICY

    def _rule_changed(self, old: Rule | None, new: Rule | None) -> None:
        if old and not old.let_go and (new is None or new.let_go):
            now = self.now()
            recent = {gate: end for gate, end in self._gone.items() if end > now}
            self._gone = {**recent, old.gate: now + LINGER_SECONDS}
            self._graph_changed()
        elif not (old and new and old.is_at(new.metadata)) or (
            self._graph and self._graph.manages_daemon_sets != self.manages_daemon_sets
        ):
            self._graph_changed()

    def _graph_changed(self) -> None:
        self._graph = self._snapshot = None
        self._follow_soon()
        for listener in self.graph_listeners:
            listener()

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if not (old and new and old.tolerations == new.tolerations):
            self._tolerations_changed()
        if not (old and new) or _listed_as(old) != _listed_as(new):
            self._listings_due = True
            self._follow_soon()
        elif old.spec != new.spec and new.key in self.pods.pods:
            for listener in self.verdict_listeners:
                listener()

    def _follow_soon(self) -> None:
        if not self._follow_due:
            self._follow_due = True
            asyncio.get_running_loop().call_soon(self._follow)

    def _follow(self) -> None:
        """Watch what the rules need now, and no more."""
        if self._listings_due and self._graph:
            current, fresh = self._graph.rules, self._resolved(self._graph.now).rules
            if any(_listings(rule) != _listings(current[name]) for name, rule in fresh.items()):
                self._graph_changed()
        self._follow_due = self._listings_due = False
        self.pods.follow(self._pods_of(self.graph) & self.daemon_sets.items.keys())
        self.node_objects.follow(node_objects_to_watch(self.graph.rules.values()))
        self.jobs.follow(self.graph.test_namespaces)


def _listed_as(daemon_set: DaemonSet) -> object:
    return daemon_set.metadata.labels, daemon_set.pod_spec.go_signals


def _listings(rule: Rule) -> object:
    return rule.signals, rule.tests_on_go_signal
