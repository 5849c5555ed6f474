"""The rules in force at one moment, as a graph over their gates."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from webhook.objects import names
from webhook.objects.selectors import Selector
from webhook.objects.taints import Gate
from webhook.rules import digraph
from webhook.rules.rule import Rule
from webhook.rules.steps import GateSet, Lineup, Step, governing, with_upstream

_REMEMBERED_LABEL_SETS = 1024


class Position(NamedTuple):
    depth: int = 0
    upstream: GateSet = 0

    @classmethod
    def after_all(cls, positions: Iterable[Position]) -> Position:
        depth = upstream = 0
        for each in positions:
            depth, upstream = max(depth, each.depth), upstream | each.upstream
        return cls(depth, upstream)


class Graph:
    """Never changes. Everything but the rules in force is worked out when first asked for."""

    def __init__(
        self,
        rules: Iterable[Rule],
        now: float,
        gone: Mapping[Gate, float] = {},
        manages_daemon_sets: bool = True,
    ) -> None:
        """`gone` has the gates of the rules that were just deleted, and until when each lingers."""
        self.now, self._gone, self.manages_daemon_sets = now, gone, manages_daemon_sets
        self.rules = {rule.name: rule for rule in rules}
        self._sound = {name: rule for name, rule in self.rules.items() if not rule.defects}
        self._live = {
            name: rule
            for name, rule in self._sound.items()
            if not rule.spec.dry_run and now < rule.expires
        }
        self.leaving = self._unused_deletions()
        """Deleted rules that nothing depends on. They govern no node, and their traces go."""
        self.in_force = {
            name: rule for name, rule in self._live.items() if name not in self.leaving
        }
        self._governing: dict[tuple[str | None, ...], tuple[Step, ...]] = {}

    def _unused_deletions(self) -> dict[str, Rule]:
        deleted = {name: rule for name, rule in self.rules.items() if rule.deleting}
        if not deleted:
            return {}
        used = digraph.reach(
            (name for name in self._live if name not in deleted),
            lambda name: self._live[name].dependencies if name in self._live else (),
        )
        return {name: rule for name, rule in deleted.items() if name not in used}

    def with_rule(self, rule: Rule) -> Graph:
        return self.with_rules([rule])

    def with_rules(self, rules: Iterable[Rule]) -> Graph:
        merged = self.rules | {rule.name: rule for rule in rules}
        return Graph(merged.values(), self.now, self._gone, self.manages_daemon_sets)

    def dependents(self, name: str) -> list[str]:
        """The rules that would keep `name` from being deleted."""
        named_by: dict[str, list[str]] = {}
        for rule in self._live.values():
            for dependency in rule.dependencies:
                named_by.setdefault(dependency, []).append(rule.name)
        reached = digraph.reach([name], lambda each: named_by.get(each, ()))
        return [each for each in reached if each != name and not self.rules[each].deleting]

    @cached_property
    def valid_until(self) -> float:
        """When the next rule expires, or the next gate ceases to linger."""
        times = (*(rule.expires for rule in self.rules.values()), *self._gone.values())
        return min((each for each in times if each > self.now), default=math.inf)

    @cached_property
    def lingering(self) -> frozenset[Gate]:
        """The gates whose holds outlast their deleted rule for a moment.

        `kubectl replace --force` deletes a rule, waits until it is gone, and creates it again.
        """
        going = (rule.gate for rule in self.leaving.values() if not rule.let_go)
        return frozenset([*going, *(gate for gate, end in self._gone.items() if end > self.now)])

    @cached_property
    def gates(self) -> dict[Gate, list[Rule]]:
        """The gates in force, each with its rules in order of precedence."""
        gates: dict[Gate, list[Rule]] = {}
        for rule in sorted(self.in_force.values(), key=lambda rule: rule.precedence):
            gates.setdefault(rule.gate, []).append(rule)
        return gates

    @cached_property
    def known_gates(self) -> frozenset[Gate]:
        """Also those of dry-run and expired rules, which an edit can bring back."""
        return frozenset(rule.gate for name, rule in self.rules.items() if name not in self.leaving)

    @cached_property
    def dry_runs(self) -> dict[str, Rule]:
        return {
            name: rule
            for name, rule in self._sound.items()
            if rule.spec.dry_run and self.now < rule.expires and not rule.deleting
        }

    def enforcing(self, rule: Rule) -> Graph:
        """For a dry-run rule, the graph as it would be with that rule in force. Else this one."""
        return self.with_rule(rule.enforced()) if rule.name in self.dry_runs else self

    @cached_property
    def listed_by(self) -> dict[str, list[Rule]]:
        """The rules in force that list each DaemonSet."""
        listed: dict[str, list[Rule]] = {}
        for rule in self.in_force.values():
            for listing in rule.spec.daemon_sets:
                listed.setdefault(listing.key, []).append(rule)
        return listed

    @cached_property
    def by_taint_key(self) -> dict[str, list[Rule]]:
        """The rules in force."""
        found: dict[str, list[Rule]] = {}
        for rule in self.in_force.values():
            found.setdefault(rule.taint.key, []).append(rule)
        return found

    @cached_property
    def test_namespaces(self) -> frozenset[str]:
        rules = (rule for rule in self._sound.values() if rule.test.used)
        return frozenset(rule.test.test.namespace for rule in rules)

    @cached_property
    def by_go_signal(self) -> dict[str, Rule]:
        """Also the rules that give none, as they have no dependencies."""
        return {names.go_signal(name): rule for name, rule in self.rules.items()}

    def missing(self, rule: Rule) -> list[str]:
        return [name for name in rule.dependencies if name not in self._sound]

    def named(self, rule: Rule) -> dict[Gate, str]:
        """The gates in force that `rule` names, each with the name that it uses."""
        gate_of = self._gate_of
        return {gate_of[name]: name for name in rule.dependencies if name in gate_of}

    @cached_property
    def _gate_of(self) -> dict[str, Gate]:
        return {name: rule.gate for name, rule in self._sound.items() if rule.gate in self.gates}

    @cached_property
    def _edges(self) -> dict[Gate, dict[Gate, str]]:
        edges: dict[Gate, dict[Gate, str]] = {gate: {} for gate in self.gates}
        for rule in self.in_force.values():
            if rule.dependencies:
                edges[rule.gate].update(self.named(rule))
        return edges

    @cached_property
    def _component(self) -> dict[Gate, int]:
        return digraph.components(self._edges)

    def cyclic(self, rule: Rule) -> list[Gate]:
        """The gates that `rule`, which is in force, names and that lead back to its own."""
        own = self._component[rule.gate]
        return [gate for gate in self.named(rule) if self._component[gate] == own]

    @cached_property
    def rules_on_cycles(self) -> list[Rule]:
        component = self._component
        looped = {
            component[gate]
            for gate, targets in self._edges.items()
            if any(component[target] == component[gate] for target in targets)
        }
        return [rule for rule in self.in_force.values() if component[rule.gate] in looped]

    def cycle(self, rule: Rule, through: Gate) -> list[str]:
        """The names around a shortest cycle that leaves `rule` for the gate `through`."""
        gates = digraph.shortest_path(self._edges, through, rule.gate)
        path = [rule.name, self.named(rule)[through]]
        for gate, target in itertools.pairwise(gates):
            # The edge may belong to another rule of the gate than the one that was named.
            owner = next(each.name for each in self.gates[gate] if target in self.named(each))
            if owner != path[-1]:
                path[-1] += f" (same taint as {owner})"
            path.append(self._edges[gate][target])
        if path[-1] != rule.name:
            path[-1] += f" (same taint as {rule.name})"
        return path

    def rivals(self, rule: Rule) -> list[Rule]:
        """The rules in force that conflict with it, in order of precedence."""
        peers = self.overlapping(rule.spec.node_selector, [rule.gate])
        priority = rule.spec.priority
        return [each for each in peers if each.spec.priority == priority and each.name != rule.name]

    def overlapping(self, selector: Selector, among: Iterable[Gate] | None = None) -> list[Rule]:
        """The rules in force that could select a node which matches `selector`."""
        gates = self.gates if among is None else among
        rules = (rule for gate in gates for rule in self.gates.get(gate, ()))
        return [rule for rule in rules if rule.spec.node_selector.overlaps(selector)]

    @cached_property
    def _numbered(self) -> list[Gate]:
        """In the order that the rules were given, so that `with_rule` moves no gate's bit."""
        return list(dict.fromkeys(rule.gate for rule in self.rules.values()))

    @cached_property
    def bit(self) -> dict[Gate, GateSet]:
        return {gate: 1 << index for index, gate in enumerate(self._numbered)}

    def members(self, gates: GateSet) -> Iterator[Gate]:
        while gates:
            lowest = gates & -gates
            yield self._numbered[lowest.bit_length() - 1]
            gates ^= lowest

    def _named_upstream(self, rule: Rule) -> list[Gate]:
        """Rules on a cycle ignore the edges within it."""
        own = self._component[rule.gate]
        return [gate for gate in self.named(rule) if self._component[gate] != own]

    @cached_property
    def _early(self) -> dict[Gate, None]:
        """What `"*"` waits for, upstream first: the gates that neither have it nor follow it."""
        early: dict[Gate, None] = {}
        for gate in self._component:
            if not any(
                rule.runs_last or any(each not in early for each in self._named_upstream(rule))
                for rule in self.gates[gate]
            ):
                early[gate] = None
        return early

    @cached_property
    def _order(self) -> list[Gate]:
        """Upstream first."""
        return [*self._early, *(gate for gate in self._component if gate not in self._early)]

    def waits_for(self, rule: Rule) -> list[Gate]:
        """The gates directly upstream."""
        return [*self._named_upstream(rule), *(self._early if rule.runs_last else ())]

    @cached_property
    def position(self) -> dict[str, Position]:
        """The depth and upstream of each rule in force."""
        found: dict[str, Position] = {}
        after: dict[Gate, Position] = {}
        last: Position | None = None
        for gate in self._order:
            for rule in self.gates[gate]:
                parts = [after[each] for each in self._named_upstream(rule)]
                if rule.runs_last:
                    parts.append(
                        last := last or Position.after_all(map(after.__getitem__, self._early))
                    )
                found[rule.name] = Position.after_all(
                    [Position(int(bool(rule.spec.depends_on))), *parts]
                )
            depth, upstream = Position.after_all(found[rule.name] for rule in self.gates[gate])
            after[gate] = Position(depth + 1, upstream | self.bit[gate])
        return found

    def upstream(self, rule: Rule) -> GateSet:
        return self.position[rule.name].upstream

    def depth(self, rule: Rule) -> int:
        """For a rule that is not in force, the depth that it would have if that is known."""
        return self.enforcing(rule).position.get(rule.name, Position()).depth

    def governor(self, gate: Gate, labels: Mapping[str, str]) -> Rule | None:
        for rule in self.gates.get(gate, ()):
            if rule.spec.node_selector.matches(labels):
                return rule
        return None

    @cached_property
    def _selector_keys(self) -> tuple[str, ...]:
        rules = self.in_force.values()
        return tuple({key for rule in rules for key in rule.spec.node_selector.allowed})

    def governing(self, labels: Mapping[str, str]) -> tuple[Step, ...]:
        """The rule that governs each gate on a node with these labels, upstream first."""
        relevant = tuple(map(labels.get, self._selector_keys))
        steps = self._governing.get(relevant)
        if steps is None:
            if len(self._governing) == _REMEMBERED_LABEL_SETS:
                self._governing.clear()
            steps = self._governing[relevant] = tuple(governing(self._lineup, labels))
        return steps

    @cached_property
    def _lineup(self) -> Lineup:
        return [
            [
                Step(rule, rule, self.bit[gate], self.upstream(rule), bool(self.missing(rule)))
                for rule in self.gates[gate]
            ]
            for gate in self._order
        ]

    @cached_property
    def trial_lineups(self) -> dict[str, Lineup]:
        """For each dry-run rule, as much of the graph that enforces it as its verdict rests on."""
        found: dict[str, Lineup] = {}
        for name, rule in self.dry_runs.items():
            whole = self.with_rule(rule.enforced().without_grace)._lineup
            needed = with_upstream(itertools.chain(*whole), self.bit[rule.gate])
            found[name] = [rivals for rivals in whole if rivals[0].bit & needed]
        return found

    @cached_property
    def known_marks(self) -> frozenset[str]:
        rules = (rule for name, rule in self.rules.items() if name not in self.leaving)
        return frozenset(mark for rule in rules for mark in rule.marks)
