"""Depth and upstream, worked out so that one more rule costs only the gates downstream of it."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from webhook.objects.taints import Gate
from webhook.rules import digraph

GateSet = int
"""One bit for each gate, which keeps the closure of a large graph linear in its edges."""


class Position(NamedTuple):
    depth: int = 0
    upstream: GateSet = 0


class Waits(NamedTuple):
    """What `dependsOn` says in one rule, or in all the rules of a gate."""

    gates: frozenset[Gate] = frozenset()
    """Those that it names, whether or not they are in force."""
    anything: bool = False
    runs_last: bool = False

    @classmethod
    def merged(cls, parts: list[Waits]) -> Waits:
        if len(parts) == 1:
            return parts[0]
        gates, anything, runs_last = zip(*parts, strict=True)
        return cls(frozenset().union(*gates), any(anything), any(runs_last))


class _Named(NamedTuple):
    """A position by the names in `dependsOn` alone, so a change elsewhere leaves it as it is."""

    depth: int
    upstream: GateSet
    lateness: int
    """1 with `"*"`, and one more for each step downstream of that. Early gates have 0."""


class Order:
    """Edges within a cycle are ignored. `"*"` waits for the early gates."""

    def __init__(
        self,
        waits: Mapping[Gate, Waits],
        component: Mapping[Gate, int],
        bit: Mapping[Gate, GateSet],
        rest: Order | None = None,
    ) -> None:
        """`component` has the gates of `waits`, upstream first. Any others are as in `rest`."""
        self._waits, self._component, self._bit, self._rest = waits, component, bit, rest
        self._named: dict[Gate, _Named] = {}
        for gate in component:
            self._named[gate] = self._follow(gate, waits[gate])

    def position(self, gate: Gate, waits: Waits) -> Position:
        """Of a rule of `gate` that is in force."""
        is_alone = waits is self._waits.get(gate)
        depth, upstream, lateness = self._named[gate] if is_alone else self._follow(gate, waits)
        if lateness:
            return Position(self._early.depth + lateness, upstream | self._early.upstream)
        return Position(depth, upstream)

    def is_late(self, gate: Gate) -> bool:
        """Whether it has a `"*"` rule, or is downstream of one."""
        return bool(self._named[gate].lateness)

    def with_rule(self, gate: Gate, waits: Waits) -> Order:
        """With one more rule in force. It can be asked only for positions."""
        downstream = digraph.reach([gate], lambda each: self._named_by.get(each, ()))
        changed = {each: self._waits.get(each, Waits()) for each in downstream}
        changed[gate] = Waits.merged([changed[gate], waits])
        # A cycle through any of these gates lies wholly among them.
        edges = {each: downstream.keys() & changed[each].gates for each in changed}
        return Order(changed, digraph.components(edges), self._bit, rest=self)

    def _follow(self, gate: Gate, waits: Waits) -> _Named:
        """Through the named gates that are in force, and not on a cycle with `gate`."""
        order = self._rest if self._rest and gate not in self._component else self
        component, own = order._component, order._component[gate]
        unchanged = self._rest._named if self._rest else {}
        depth, upstream, lateness = int(waits.anything), 0, int(waits.runs_last)
        for target in waits.gates:
            named = self._named.get(target) or unchanged.get(target)
            if named and component.get(target) != own:
                if named.depth >= depth:
                    depth = named.depth + 1
                upstream |= named.upstream | self._bit[target]
                if named.lateness:
                    lateness = max(lateness, named.lateness + 1)
        return _Named(depth, upstream, lateness)

    @cached_property
    def _named_by(self) -> dict[Gate, list[Gate]]:
        found: dict[Gate, list[Gate]] = {}
        for gate, waits in self._waits.items():
            for target in waits.gates:
                found.setdefault(target, []).append(gate)
        return found

    @cached_property
    def _early_depths(self) -> list[tuple[int, Gate]]:
        """Deepest first, and without those of `rest`."""
        early = ((each.depth, gate) for gate, each in self._named.items() if not each.lateness)
        return sorted(early, reverse=True)

    @cached_property
    def _early(self) -> Position:
        """The greatest depth of an early gate, and all of those gates."""
        depth = self._early_depths[0][0] if self._early_depths else 0
        gates = sum(self._bit[gate] for _, gate in self._early_depths)
        if self._rest:
            others = (each for each, gate in self._rest._early_depths if gate not in self._named)
            depth = max(depth, next(others, 0))
            gates |= self._rest._early.upstream & ~sum(self._bit[gate] for gate in self._named)
        return Position(depth, gates)
