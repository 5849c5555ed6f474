"""A graph with one of its dry-run rules in force, at the cost of only what that rule touches."""

from collections import ChainMap
from collections.abc import Collection, Mapping
from functools import cached_property

from webhook.objects.selectors import Selector
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.order import GateSet, Order
from webhook.rules.rule import Rule


class Trial:
    """Answers as `Graph.enforcing` would, as far as it takes to tell what a DaemonSet needs."""

    def __init__(self, graph: Graph, rule: Rule) -> None:
        self._graph, self._rule = graph, rule
        self.bit = graph.bit
        self.in_force: Mapping[str, Rule] = ChainMap({rule.name: rule}, graph.in_force)

    @cached_property
    def gates(self) -> Mapping[Gate, list[Rule]]:
        gate, gates = self._rule.gate, self._graph.gates
        rules = sorted([*gates.get(gate, ()), self._rule], key=lambda rule: rule.precedence)
        return ChainMap({gate: rules}, gates)

    @cached_property
    def listed_by(self) -> Mapping[str, list[Rule]]:
        listed = self._graph.listed_by
        keys = (listing.key for listing in self._rule.spec.daemon_sets)
        return ChainMap({key: [*listed.get(key, ()), self._rule] for key in keys}, listed)

    def overlapping(self, selector: Selector, among: Collection[Gate] | None = None) -> list[Rule]:
        found, rule = self._graph.overlapping(selector, among), self._rule
        if (among is None or rule.gate in among) and rule.spec.node_selector.overlaps(selector):
            found.append(rule)
        return found

    @cached_property
    def _order(self) -> Order:
        return self._graph.order_with(self._rule)

    def upstream(self, rule: Rule) -> GateSet:
        return self._order.position(rule.gate, self._graph.waits(rule)).upstream


def trial_of(graph: Graph, rule: Rule) -> Graph | Trial:
    """`graph` with `rule` written, and out of dry run."""
    enforced = rule.enforced()
    return Trial(graph, enforced) if graph.only_adds(rule) else graph.with_rule(enforced)
