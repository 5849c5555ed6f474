"""The cluster as it is known at one moment, from the server's caches or from one reading."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from webhook.agents import no_execute
from webhook.objects.daemonset import DaemonSet
from webhook.objects.jobs import TestNamespace
from webhook.objects.node import Node
from webhook.objects.pod import DaemonSetPods
from webhook.objects.taints import Gate, evicts
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import ByNode, NodeObjects, Observations


class Snapshot(Struct, frozen=True, dict=True):
    graph: Graph
    """With its listings resolved."""
    nodes: Mapping[str, Node]
    daemon_sets: Mapping[str, DaemonSet]
    pods: Mapping[str, DaemonSetPods]
    node_objects: Mapping[str, ByNode | None]
    obstacles: Mapping[str, str] = {}
    """What holds up a DaemonSet's pause or a rule's work, or "". Only the leader finds out."""
    latest_rules: Mapping[str, Rule] = {}
    """A graph that lasts keeps the statuses that it was built with. These have the present ones."""
    tests: Mapping[str, TestNamespace] = {}
    work: Mapping[str, Sequence[str]] = {}
    """For reports: the pods on each node where a test may lack room."""

    @cached_property
    def at_risk(self) -> dict[Gate, list[str]]:
        return no_execute.at_risk(self.graph, self.daemon_sets, self.pods)

    def observe(self, now: float) -> Observations:
        return Observations(
            now, self.daemon_sets, self.pods, self.at_risk, self.node_objects, self.tests
        )


def pods_to_watch(graph: Graph) -> set[str]:
    """The DaemonSets whose pods decide a rule, or could be evicted by one."""
    rules = graph.rules.values()
    keys = {key for rule in rules for key in rule.pods.watched_daemon_sets}
    if any(evicts(rule.gate) for rule in rules):
        keys.update(each.key for rule in rules for each in rule.spec.daemon_sets)
    return keys


def pods_to_report_on(graph: Graph) -> set[str]:
    """The pods of any listed DaemonSet can explain a hold, also if they do not decide it."""
    return pods_to_watch(graph).union(graph.listed_by)


def node_objects_to_watch(rules: Iterable[Rule]) -> set[NodeObjects]:
    return {signal.watches for rule in rules for signal in rule.signals if signal.watches}
