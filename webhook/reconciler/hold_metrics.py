"""The metrics of what holds cost, how they end, and which of them have taken a node out."""

import asyncio
import time
from collections.abc import Callable, Iterable
from enum import StrEnum, auto

from webhook import metrics
from webhook.cluster.caches import Caches
from webhook.fleet.tallies import Tally
from webhook.objects.node import Node
from webhook.objects.states import FAULTS, Failed, Held, Hold, Open, Owed, failure_of
from webhook.reconciler.nodes import NodeReconciler
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.rules.steps import Step

_TICK_SECONDS = 1


class Outcome(StrEnum):
    """docs/monitoring.md says what each means."""

    PASSED = auto()
    RECOVERED = auto()
    FAILED = auto()
    RELEASED_AT_DEADLINE = auto()
    WAIVED = auto()
    DELETED = auto()
    CANCELLED = auto()


def outcome(step: Step, old: Node, new: Node | None) -> Outcome | None:
    """How a stored change ends a hold, if it does. A Failed gate has had its outcome."""
    rule = step.checked_by
    was, state = old.record.state(rule.gate), new.record.state(rule.gate) if new else None
    if isinstance(state, Failed) and state.failure != failure_of(was):
        return Outcome.FAILED
    if not isinstance(was, Held) or isinstance(was, Failed) or isinstance(state, Held):
        return None
    if new is None:
        return Outcome.DELETED if was.hold.turn else Outcome.CANCELLED
    match state:
        case Owed() if new.exempt or step.rule.spec.suspend:
            return Outcome.WAIVED
        case Open(released) if released is not None:
            return Outcome.RELEASED_AT_DEADLINE
        case Open() if _has_passed(rule, was.hold, new):
            was_sick = was.hold.cause in FAULTS and not rule.test.used
            return Outcome.RECOVERED if was_sick else Outcome.PASSED
    return Outcome.CANCELLED


def _has_passed(rule: Rule, hold: Hold, node: Node) -> bool:
    """A node whose recheck is called off still has its earlier pass on record."""
    if hold.joining:
        return node.record.passed.get(rule.gate) == rule.signature
    return node.record.repassed.get(rule.gate, 0) >= hold.since


def _is_held(node: Node | None) -> bool:
    return node is not None and any(isinstance(each, Held) for each in node.record.gates.values())


class Totals:
    """It keeps nothing for each node, so a change costs the same in a fleet of any size."""

    def __init__(self, nodes: Iterable[Node], clock: Callable[[], float]) -> None:
        self._clock, self._until = clock, clock()
        self._held = sum(map(_is_held, nodes))

    def node_changed(self, graph: Graph, old: Node | None, new: Node | None) -> None:
        if old and new and old.uid != new.uid:
            self.node_changed(graph, old, None)
            old = None
        if old and new and old.record == new.record:
            return
        if change := _is_held(new) - _is_held(old):
            self.count_time()
            self._held += change
        if old:
            for step in graph.governing((new or old).labels):
                if found := outcome(step, old, new):
                    metrics.hold_outcomes.labels(step.checked_by.name, found).inc()

    def count_time(self) -> None:
        since, self._until = self._until, self._clock()
        metrics.held_seconds.inc(self._held * (self._until - since))


class HoldMetrics:
    def __init__(self, caches: Caches, nodes: NodeReconciler) -> None:
        self._caches, self._nodes = caches, nodes
        self._totals = Totals(caches.nodes.items.values(), time.monotonic)
        for rule in caches.rules.items.values():
            self.rule_changed(None, rule)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._totals.node_changed(self._caches.graph, old, new)

    def rule_changed(self, old: Rule | None, new: Rule | None) -> None:
        """Each series starts at 0, as increase() would miss a rule's first failure otherwise."""
        if new and not old:
            for each in Outcome:
                metrics.hold_outcomes.labels(new.name, each)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._totals.count_time()
            if self._nodes.sweep.complete:
                self._set_gauges()

    def _set_gauges(self) -> None:
        """Not with a rule's status, as the nodes in its way can be ones that it does not govern."""
        counts = self._nodes.planner.counts
        dead = counts.budgets.dead_in_the_way(self._caches.graph)
        for name in self._caches.rules.items:
            metrics.out_of_service.labels(name).set(counts.by_rule[name][Tally.TAKEN_OUT])
            metrics.dead_in_budget.labels(name).set(dead.get(name, 0))
