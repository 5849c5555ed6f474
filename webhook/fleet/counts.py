"""The verdicts of a whole fleet, with the running counts that budgets and statuses need."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from webhook.fleet.snapshot import Snapshot
from webhook.gates import forecast
from webhook.gates.evaluate import ample_room, evaluate
from webhook.gates.plan import gates_on
from webhook.gates.verdict import Reason, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

Tags = frozenset[tuple[str, str]]
"""Pairs of a rule's name and something that the node counts as under it."""


@lru_cache(maxsize=256)
def _shared(tags: Tags) -> Tags:
    """Most nodes count the same way, so they can share one set."""
    return tags


class Entry(Struct, frozen=True, gc=False):
    verdicts: Verdicts
    tags: Tags


class FleetCounts:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.by_rule: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.held: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.over_budget: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._touched: set[Tags] = set()

    @classmethod
    def of(cls, snapshot: Snapshot, now: float) -> "FleetCounts":
        """For reports. It grants no budget, so it shows as out only the nodes that really are."""
        counts, seen = cls(), snapshot.observe(now)
        for node in snapshot.nodes.values():
            counts.assess(snapshot.graph, node, seen, complete=False)
        return counts

    def assess(self, graph: Graph, node: Node, seen: Observations, complete: bool) -> Verdicts:
        """Evaluate and count `node`. A budget is granted only while the counts are `complete`."""
        entry = self.entries.get(node.name)
        before = entry.tags if entry else frozenset()

        def has_room(rule: Rule) -> bool:
            return complete and self.room(rule) + ((rule.name, "out") in before) > 0

        verdicts = evaluate(graph, node, seen, has_room, entry.verdicts if entry else None)
        tags = _shared(frozenset(_tags(graph, node, verdicts, seen)))
        if tags is not before:
            self._recount(node.name, before, tags)
        self.entries[node.name] = Entry(verdicts, tags)
        self._touched.add(tags)
        return verdicts

    def forget(self, node: str) -> None:
        if entry := self.entries.pop(node, None):
            self._recount(node, entry.tags, frozenset())

    def take_touched(self) -> set[str]:
        """The rules whose nodes were assessed or forgotten since the last call."""
        touched, self._touched = self._touched, set()
        return {rule for tags in touched for rule, _ in tags}

    def room(self, rule: Rule) -> int:
        """How many more nodes `rule` may take out of service."""
        counts = self.by_rule[rule.name]
        return rule.budget(counts["selected"] - counts["joining"]) - counts["out"]

    def held_longest(self, rule: Rule, limit: int) -> list[tuple[str, Verdict]]:
        held = ((node, self.entries[node].verdicts[rule.gate]) for node in self.held[rule.name])
        return heapq.nsmallest(limit, held, key=lambda e: (e[1].hold and e[1].hold.since, e[0]))

    def _recount(self, node: str, before: Tags, after: Tags) -> None:
        self._touched.add(before)
        members = {"held": self.held, "over_budget": self.over_budget}
        for rule, tag in before - after:
            self.by_rule[rule][tag] -= 1
            if tag in members:
                del members[tag][rule][node]
        for rule, tag in after - before:
            self.by_rule[rule][tag] += 1
            if tag in members:
                members[tag][rule][node] = None


def _tags(
    graph: Graph, node: Node, verdicts: Verdicts, seen: Observations
) -> Iterator[tuple[str, str]]:
    for gate, verdict in verdicts.items():
        name = verdict.rule.name
        yield name, "selected"
        yield name, verdict.state
        # A place in the budget is taken as soon as a taint is planned, and is given back only
        # once the node is seen without it.
        if hold := verdict.hold or node.record.held.get(gate):
            yield name, "joining" if hold.joining else "out"
        if verdict.hold:
            yield name, "held"
            if verdict.overdue:
                yield name, "overdue"
        elif verdict.reason is Reason.OVER_BUDGET:
            yield name, "over_budget"
    for name, rule in graph.leaving.items():
        if _has_traces(graph, rule, node, verdicts):
            yield name, "traces"
    for name, trial in graph.trials.items():
        rule = trial.rules[name]
        if rule.spec.node_selector.matches(node.labels):
            preview = evaluate(trial, node, replace(seen, unsafe_gates=()), ample_room).get(
                rule.gate
            )
            yield from ((name, effect) for effect in forecast.effects(rule, node, preview))


def _has_traces(graph: Graph, rule: Rule, node: Node, verdicts: Verdicts) -> bool:
    if not rule.marks.isdisjoint(node.marks):
        return True
    if rule.gate in verdicts:
        return False
    return (
        rule.gate in node.record.held
        or (rule.gate in node.record.passed and rule.gate not in graph.known_gates)
        or rule.gate in node.taints.keys() & gates_on(node, [rule])
    )
