"""The running counts over a whole fleet that budgets and statuses need."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator
from functools import lru_cache

from msgspec import Struct

from webhook.fleet.snapshot import Snapshot
from webhook.fleet.tallies import Tallies, is_out, tallies
from webhook.gates import budget
from webhook.gates.budget import Claim, Tally
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import HasRoom
from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.taints import Gate, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations


class Entry(Struct, frozen=True, gc=False):
    closed: Verdicts
    """The verdicts that are not Ready. Keeping the rest would take most of our memory."""
    rules: tuple[str, ...]
    tallies: tuple[tuple[Hashable, ...], ...]
    """What the node counts as under each of `rules`."""
    all_met: bool = True
    """If not, a mere heartbeat can be the report that a rule is waiting for."""

    def by_rule(self) -> Tallies:
        return dict(zip(self.rules, self.tallies, strict=True))


_NO_ENTRY = Entry({}, (), ())


@lru_cache(maxsize=256)
def _shared(rules: tuple[str, ...]) -> tuple[str, ...]:
    """Most nodes are under the same rules."""
    return rules


class FleetCounts:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.by_rule: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
        self._waiting: dict[tuple[str, Claim], dict[str, None]] = {}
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
        has_room = self.room_for(node, grants)
        verdicts = evaluate(graph, node, seen, has_room, entry.closed)
        counted = tallies(graph, node, verdicts, seen)
        closed = {gate: each for gate, each in verdicts.items() if each.state is not State.READY}
        all_met = not closed and all(
            each.reading is None or each.reading.met for each in verdicts.values()
        )
        new = Entry(closed, _shared(tuple(counted)), tuple(counted.values()), all_met)
        if (new.rules, new.tallies) != (entry.rules, entry.tallies):
            self._recount(node.name, entry.by_rule(), counted)
        # A status also shows the conditions of held nodes.
        self._changed.update(each.rule.name for each in closed.values())
        self.entries[node.name] = new
        return verdicts

    def room_for(self, node: Node, grants: Container[Gate]) -> HasRoom:
        """For one evaluation of `node`, which must not compete with its own last count."""
        granted = False

        def has_room(rule: Rule, silent: bool) -> bool | None:
            nonlocal granted
            if rule.gate not in grants:
                return None
            usage = Counter(self.by_rule[rule.name])
            usage.subtract(self.entries.get(node.name, _NO_ENTRY).by_rule().get(rule.name, ()))
            usage[Tally.SELECTED] += 1
            claim = Claim(node.not_ready, not (granted or is_out(node, {})), silent)
            usage[Tally.OUT_BY_ANY_RULE] += not claim.needs_a_shared_place
            room = budget.has_room(rule, usage, claim)
            granted = granted or (room and (repels(rule.gate) or rule.spec.cordon))
            return room

        return has_room

    def forget(self, node: str) -> None:
        self._recount(node, self.entries.pop(node, _NO_ENTRY).by_rule(), {})

    def take_changed(self) -> set[str]:
        """The rules whose status may have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def next_in_line(self, graph: Graph, grants: Container[Gate]) -> Iterator[str]:
        """The nodes that wait for a place, while one is free. Assess each before the next."""
        for name, claim in sorted(self._waiting):
            rule = graph.in_force.get(name)
            if rule and rule.gate in grants and budget.has_room(rule, self.by_rule[name], claim):
                for node in sorted(self._waiting.get((name, claim), ())):
                    if not budget.has_room(rule, self.by_rule[name], claim):
                        break
                    yield node

    def held_longest(self, rule: Rule, limit: int) -> list[tuple[str, Verdict]]:
        counts = self.by_rule[rule.name]
        if not (counts[State.WAITING] or counts[State.ACTIVE]):
            return []
        held = (
            (verdict.hold.since, node, verdict)
            for node, entry in self.entries.items()
            if (verdict := entry.closed.get(rule.gate))
            and verdict.hold
            and verdict.holds
            and verdict.rule.name == rule.name
        )
        return [(node, verdict) for _, node, verdict in heapq.nsmallest(limit, held)]

    def _recount(self, node: str, before: Tallies, after: Tallies) -> None:
        for name in before.keys() | after.keys():
            old, new = before.get(name, ()), after.get(name, ())
            if old == new:
                continue
            self._changed.add(name)
            counts = self.by_rule[name]
            for tally in old:
                counts[tally] -= 1
                if isinstance(tally, Claim):
                    del self._waiting[name, tally][node]
                    if not self._waiting[name, tally]:
                        del self._waiting[name, tally]
            for tally in new:
                counts[tally] += 1
                if isinstance(tally, Claim):
                    self._waiting.setdefault((name, tally), {})[node] = None
