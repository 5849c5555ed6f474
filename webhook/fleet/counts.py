"""The running counts over a whole fleet that budgets and statuses need."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container
from functools import lru_cache

from msgspec import Struct

from webhook.fleet.budgets import Budgets, shared_pair
from webhook.fleet.snapshot import Snapshot
from webhook.fleet.tallies import Tallies, tallies
from webhook.gates.evaluate import evaluate
from webhook.gates.forecast import trial_verdicts
from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.states import Open
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

type _Counted = tuple[tuple[str, tuple[str, ...]], ...]


class Entry(Struct, frozen=True, gc=False):
    unsettled: Verdicts
    """The verdicts that are not both Ready and open. The rest would take most of our memory."""
    tallies: _Counted
    all_met: bool = True
    """If not, a mere heartbeat can be the report that a rule is waiting for."""


_NO_ENTRY = Entry({}, ())


@lru_cache(maxsize=256)
def _shared(counted: _Counted) -> _Counted:
    """Most nodes count alike."""
    return counted


class FleetCounts:
    def __init__(self) -> None:
        self.budgets = Budgets()
        self.entries: dict[str, Entry] = {}
        self.by_rule: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._changed: set[str] = set()

    @classmethod
    def of(cls, snapshot: Snapshot, now: float) -> FleetCounts:
        """For reports. It grants no budget, so it shows as out only the nodes that really are."""
        counts, seen = cls(), snapshot.observe(now)
        for node in snapshot.nodes.values():
            counts.assess(snapshot.graph, node, seen, grants=())
        return counts

    def assess(
        self, graph: Graph, node: Node, seen: Observations, grants: Container[Gate]
    ) -> Verdicts:
        """Evaluate and count `node`. It can get a place in a budget only at the `grants`."""
        entry = self.entries.get(node.name, _NO_ENTRY)
        has_room = self.budgets.asker(graph, node, grants)
        verdicts = evaluate(graph, node, seen, has_room, entry.unsettled)
        trials = trial_verdicts(graph, node, seen)
        self.budgets.count(graph, node, verdicts, filter(None, trials.values()))
        counted = tallies(graph, node, verdicts, trials)
        unsettled = {
            gate: each
            for gate, each in verdicts.items()
            if each.state is not State.READY or not isinstance(each.gate_state, Open)
        }
        all_met = not unsettled and all(
            each.reading is None or each.reading.met for each in verdicts.values()
        )
        pairs = _shared(tuple(map(shared_pair, counted.items())))
        new = self.entries[node.name] = Entry(unsettled, pairs, all_met)
        if new.tallies != entry.tallies:
            self._recount(dict(entry.tallies), counted)
        # A status also shows the conditions of held nodes, and what a dry run would take out.
        self._changed.update(trials, (each.rule.name for each in unsettled.values()))
        return verdicts

    def forget(self, node: str) -> None:
        self.budgets.forget(node)
        self._recount(dict(self.entries.pop(node, _NO_ENTRY).tallies), {})

    def take_changed(self) -> set[str]:
        """The rules whose status may have changed since the last call."""
        for name in [name for name, counts in self.by_rule.items() if not counts.total()]:
            del self.by_rule[name]
        changed, self._changed = self._changed, set()
        return changed

    def held_longest(self, rule: Rule, limit: int) -> list[tuple[str, Verdict]]:
        counts = self.by_rule[rule.name]
        if not (counts[State.WAITING] or counts[State.ACTIVE] or counts[State.FAILED]):
            return []
        held = (
            (verdict.hold.since, node, verdict)
            for node, entry in self.entries.items()
            if (verdict := entry.unsettled.get(rule.gate))
            and verdict.hold
            and verdict.rule.name == rule.name
        )
        return [(node, verdict) for _, node, verdict in heapq.nsmallest(limit, held)]

    def _recount(self, before: Tallies, after: Tallies) -> None:
        for name in before.keys() | after.keys():
            old, new = before.get(name, ()), after.get(name, ())
            if old != new:
                self._changed.add(name)
                counts = self.by_rule[name]
                for tally in old:
                    counts[tally] -= 1
                for tally in new:
                    counts[tally] += 1
