"""Deciding what each node should become. This is where budgets and aliases are handed out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from webhook.fleet.aliases import Aliases
from webhook.fleet.counts import FleetCounts
from webhook.fleet.snapshot import Snapshot
from webhook.gates import joining, plan
from webhook.gates.verdict import Verdicts
from webhook.objects.node import NO_NEWS, News, Node
from webhook.objects.states import Grace, Open
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.policy import PolicySpec


class Decision(NamedTuple):
    wanted: Node
    verdicts: Verdicts
    earlier: Verdicts | None
    """The verdicts that were unsettled at the last decision, if there was one."""
    ran_out_of_aliases: bool

    @property
    def stands_until(self) -> float:
        return min((each.changes_at for each in self.verdicts.values()), default=math.inf)


class Planner:
    def __init__(self) -> None:
        self.counts = FleetCounts()
        self._aliases = Aliases()
        self._news: dict[str, News] = {}
        """What we saw happen to each node, until its record shows it."""
        self._started = False
        self._graph: Graph | None = None
        self._governors: dict[Gate, object] = {}
        self._counted_gates: set[Gate] = set()
        """The gates whose counts are right for today's rules, and which may therefore grant."""
        self._uncounted_nodes: set[str] = set()
        self._knows_every_alias = False

    def start(self) -> None:
        """Nothing is handed out until this says that the nodes show the last leader's writes."""
        self._started = True

    def node_changed(self, snapshot: Snapshot, old: Node, new: Node, now: float) -> None:
        news = joining.news_of(snapshot.graph, old, new, snapshot.observe(now))
        if earlier := self._news.get(new.name):
            news = News(
                news.arriving_at | earlier.arriving_at,
                news.rebooted or earlier.rebooted,
                news.reimaged or earlier.reimaged,
                news.was_ready_since or earlier.was_ready_since,
            )
        if news != NO_NEWS:
            self._news[new.name] = news

    def decide(self, snapshot: Snapshot, policy: PolicySpec, node: Node, now: float) -> Decision:
        """What it hands out stays taken, until a later decision on the node gives it back."""
        graph, name = snapshot.graph, node.name
        self._follow(snapshot)
        news = self._news.pop(name, NO_NEWS)
        # Once the record has a hold or a debt, the arrival has been dealt with.
        arriving = (g for g in news.arriving_at if isinstance(node.record.state(g), Open | Grace))
        judged = replace(node, news=replace(news, arriving_at=frozenset(arriving)))
        earlier = self.counts.entries.get(name)
        verdicts = self.counts.assess(graph, judged, snapshot.observe(now), self._counted_gates)
        wanted = replace(plan.reconciled(graph, judged, verdicts, now), news=node.news)
        if news != NO_NEWS and wanted != node:
            self._news[name] = _unrecorded(judged, verdicts)

        had_none = name in self._aliases.refused
        wanted = self._aliases.named(wanted, policy.node_aliases, self._knows_every_alias)
        self._note_counted(name)
        ran_out = not had_none and name in self._aliases.refused
        return Decision(wanted, verdicts, earlier.unsettled if earlier else None, ran_out)

    def forget(self, name: str) -> None:
        self.counts.forget(name)
        self._aliases.forget(name)
        self._news.pop(name, None)
        self._note_counted(name)

    def next_in_line(self, snapshot: Snapshot) -> Iterator[str]:
        """The nodes that wait for a place in a budget or for an alias, while one is free."""
        self._follow(snapshot)
        yield from self.counts.budgets.next_in_line(snapshot.graph, self._counted_gates)
        yield from self._aliases.due() if self._knows_every_alias else ()

    def _follow(self, snapshot: Snapshot) -> None:
        """Only a change in which rule governs which node makes a gate's counts wrong."""
        if snapshot.graph is self._graph or not self._started:
            return
        first, self._graph = self._graph is None, snapshot.graph
        governors: dict[Gate, object] = {
            gate: [(each.name, each.spec.node_selector) for each in rules]
            for gate, rules in snapshot.graph.gates.items()
        }
        changed = {gate for gate in governors if governors[gate] != self._governors.get(gate)}
        self._governors = governors
        if changed or first:
            self._counted_gates -= changed
            self._uncounted_nodes = set(snapshot.nodes)
            self._open_if_counted()

    def _note_counted(self, name: str) -> None:
        if name in self._uncounted_nodes:
            self._uncounted_nodes.remove(name)
            self._open_if_counted()

    def _open_if_counted(self) -> None:
        if not self._uncounted_nodes:
            self._knows_every_alias = True
            self._counted_gates.update(self._governors)


def _unrecorded(node: Node, verdicts: Verdicts) -> News:
    """What the next decision must still know, as this one's write may never land."""
    closing = (
        gate for gate in node.news.arriving_at & verdicts.keys() if not verdicts[gate].proves
    )
    if node.rebooted or node.reimaged:
        return replace(node.news, arriving_at=frozenset(closing))
    return News(frozenset(closing))
