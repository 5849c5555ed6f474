"""Deciding what each node should become. This is where budgets and aliases are handed out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from webhook.fleet.aliases import Aliases
from webhook.fleet.counts import FleetCounts
from webhook.fleet.snapshot import Snapshot
from webhook.gates import plan
from webhook.gates.verdict import Verdicts
from webhook.objects.node import Node
from webhook.rules.graph import Graph
from webhook.rules.policy import PolicySpec


class Decision(NamedTuple):
    wanted: Node
    verdicts: Verdicts
    earlier_verdicts: Verdicts
    ran_out_of_aliases: bool

    @property
    def stands_until(self) -> float:
        return min((each.changes_at for each in self.verdicts.values()), default=math.inf)


class Planner:
    def __init__(self) -> None:
        self.counts = FleetCounts()
        self._aliases = Aliases()

    def decide(
        self, snapshot: Snapshot, policy: PolicySpec, node: Node, now: float, complete: bool
    ) -> Decision:
        """What it hands out stays taken. It hands out nothing unless the counts are `complete`."""
        graph, seen = snapshot.graph, snapshot.observe(now)
        earlier = self.counts.entries.get(node.name)
        verdicts = self.counts.assess(graph, node, seen, complete)
        had_none = node.name in self._aliases.refused
        wanted = plan.reconciled(graph, node, verdicts, seen)
        wanted = self._aliases.named(wanted, policy.node_aliases, complete)
        ran_out = not had_none and node.name in self._aliases.refused
        return Decision(wanted, verdicts, earlier.verdicts if earlier else {}, ran_out)

    def forget(self, name: str) -> None:
        self.counts.forget(name)
        self._aliases.forget(name)

    def next_in_line(self, graph: Graph) -> Iterator[str]:
        """The nodes that wait for a place in a budget or for an alias, while one is free."""
        for rule in graph.in_force.values():
            for name in list(self.counts.over_budget.get(rule.name, ())):
                if self.counts.room(rule) <= 0:
                    break
                yield name
        yield from self._aliases.due()
