"""How many working nodes a rule may take out of service. docs/concepts.md has the four points.

The leader, the previews and the commands all count here.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from webhook.gates.subject import HasRoom
from webhook.gates.verdict import Reason, Verdict, Verdicts
from webhook.objects.node import Node
from webhook.objects.states import Hold, HoldCause
from webhook.objects.taints import Gate, repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


class Count(IntEnum):
    """What a node can count as, under a rule that governs it."""

    IN_SERVICE = auto()
    READY = auto()
    """In service, and Ready."""
    OUT = auto()
    """Out of service, by any rule."""
    PLACE = auto()
    """It has a place in this rule's budget."""
    SILENT = auto()
    """It has that place for silence, and has not gone NotReady."""


type Key = tuple[str, Count]
"""A rule's name, and what is counted under it."""


class Claim(NamedTuple):
    """A rule's wish to hold a node. Claims are served in this order."""

    adds_one_out: bool
    silent: bool
    rule: str
    protectors: tuple[str, ...]
    """The rules that govern the node, and whose 25% the hold must keep to."""
    already: tuple[Count, ...]
    """What the node counts as under `rule` without this hold."""

    @property
    def keys(self) -> list[Key]:
        """What the node adds to if it gets its place."""
        own = [Count.PLACE, Count.SILENT] if self.silent else [Count.PLACE]
        out = [(name, Count.OUT) for name in self.protectors] if self.adds_one_out else []
        return [*((self.rule, each) for each in own if each not in self.already), *out]


class _Standing(NamedTuple):
    keys: tuple[Key, ...] = ()
    claims: tuple[Claim, ...] = ()


def _limit_reached(graph: Graph, claim: Claim, counts: Mapping[Key, int]) -> Key | None:
    """The count that leaves no room for `claim`, if one does."""

    def after(name: str, count: Count) -> int:
        return counts[name, count] + (count not in claim.already)

    rule = graph.rules[name := claim.rule]
    has_its_own = rule.spec.max_disrupted is not None
    size = after(name, Count.IN_SERVICE if has_its_own else Count.READY)
    if after(name, Count.PLACE) > rule.budget(size):
        return name, Count.PLACE
    if claim.silent and after(name, Count.SILENT) > 1 and not has_its_own:
        return name, Count.SILENT
    # Even a node that is out already must fit. Otherwise a rule with a budget of its own could
    # take nodes out past ours, and we would keep them out after it had let them go.
    for name in filter(graph.rules.__contains__, claim.protectors):
        if after(name, Count.OUT) > graph.rules[name].budget(after(name, Count.READY)):
            return name, Count.OUT
    return None


class Budgets:
    """A place is taken as soon as a hold is planned, and given back once the node is seen free."""

    def __init__(self) -> None:
        self._counts: Counter[Key] = Counter()
        self._nodes: dict[str, _Standing] = {}
        self._waiting: defaultdict[Claim, set[str]] = defaultdict(set)
        self._dead: set[str] = set()
        """The held nodes that are NotReady."""

    def asker(self, graph: Graph, node: Node, grants: Container[Gate]) -> HasRoom:
        """For one evaluation of `node`. Only at the `grants` are the counts whole."""
        granted: dict[Gate, Hold] = {}

        def has_room(rule: Rule, silent: bool) -> bool:
            rules, holds = _governors(graph, node), node.record.held | granted
            # The node must not compete with what was planned for it before.
            self._set(node.name, _Standing(_keys(node, rules, holds)))
            if not self._may_grant(graph, _claim(rule, silent, node, rules, holds), grants):
                return False
            cause = HoldCause.SILENCE if silent else HoldCause.FAILURE
            granted[rule.gate] = Hold(cause, 0, place=rule.gate, cordon=rule.spec.cordon)
            return True

        return has_room

    def count(
        self, graph: Graph, node: Node, verdicts: Verdicts, trials: Iterable[Verdict] = ()
    ) -> None:
        """`trials` are the verdicts of dry-run rules. They count under those rules alone."""
        rules = _governors(graph, node)
        holds = node.record.held | {gate: each.hold for gate, each in verdicts.items() if each.hold}
        keys = _keys(node, rules, holds)
        claims = [
            _claim(each.rule, each.silent, node, rules, holds)
            for each in verdicts.values()
            if each.reason is Reason.OVER_BUDGET
        ]
        for each in trials:
            gate, others = each.rule.gate, {g: h for g, h in holds.items() if g != each.rule.gate}
            keys += _keys(
                node, {gate: each.rule}, others | ({gate: each.hold} if each.hold else {})
            )
            if each.reason is Reason.OVER_BUDGET:
                claims.append(
                    _claim(each.rule, each.silent, node, rules | {gate: each.rule}, holds)
                )
        self._set(node.name, _shared(_Standing(keys, tuple(claims))))
        (self._dead.add if holds and node.not_ready else self._dead.discard)(node.name)

    def forget(self, node: str) -> None:
        self._set(node, _Standing())
        self._nodes.pop(node, None)
        self._dead.discard(node)

    def next_in_line(self, graph: Graph, grants: Container[Gate]) -> Iterator[str]:
        """The nodes that wait for a place, while one is free. Count each again before the next."""
        for claim in sorted(self._waiting):
            if self._may_grant(graph, claim, grants):
                for node in sorted(self._waiting.get(claim, ())):
                    if not self._may_grant(graph, claim, grants):
                        break
                    yield node

    def claims(self, rule: str) -> dict[Claim, int]:
        """How many nodes wait for a place in the rule's budget."""
        return {claim: len(nodes) for claim, nodes in self._waiting.items() if claim.rule == rule}

    def would_grant(self, graph: Graph, rule: str) -> int:
        """How many of those would get one, were the rule not in dry run."""
        counts, granted = self._counts.copy(), 0
        for claim, waiting in sorted(self.claims(rule).items()):
            for _ in range(waiting):
                if _limit_reached(graph, claim, counts):
                    break
                counts.update(claim.keys)
                granted += 1
        return granted

    def in_the_way(self, graph: Graph, rule: str, node: str | None = None) -> list[str]:
        """The nodes that have the places which the rule waits for, on one node or on any."""
        claims = (each for each in self.claims(rule) if node is None or node in self._waiting[each])
        full = {_limit_reached(graph, each, self._counts) for each in claims}
        nodes = self._nodes.items() if full else ()
        return sorted(name for name, each in nodes if not full.isdisjoint(each.keys))

    def dead_in_the_way(self, graph: Graph) -> dict[str, int]:
        """For each rule that waits, how many of the nodes `in_the_way` are NotReady."""
        full: defaultdict[str, set[Key | None]] = defaultdict(set)
        for claim in self._waiting if self._dead else ():
            if claim.rule in graph.in_force:
                full[claim.rule].add(_limit_reached(graph, claim, self._counts))
        dead = Counter(self._nodes[name].keys for name in self._dead)
        return {
            rule: sum(count for keys, count in dead.items() if not limits.isdisjoint(keys))
            for rule, limits in full.items()
        }

    def _may_grant(self, graph: Graph, claim: Claim, grants: Container[Gate]) -> bool:
        rules = [graph.in_force.get(name) for name in (claim.rule, *claim.protectors)]
        are_counted = all(each and each.gate in grants for each in rules)
        return are_counted and not _limit_reached(graph, claim, self._counts)

    def _set(self, node: str, new: _Standing) -> None:
        old, self._nodes[node] = self._nodes.get(node, _Standing()), new
        if old.keys != new.keys:
            self._counts.update(new.keys)
            for key in old.keys:
                self._counts[key] -= 1
                if not self._counts[key]:
                    del self._counts[key]
        for claim in old.claims:
            self._waiting[claim].remove(node)
            if not self._waiting[claim]:
                del self._waiting[claim]
        for claim in new.claims:
            self._waiting[claim].add(node)


@lru_cache(maxsize=256)
def _shared(standing: _Standing) -> _Standing:
    """Most nodes stand alike."""
    return standing


@lru_cache(maxsize=16_384)
def shared_pair[Pair](pair: Pair) -> Pair:
    """Sick nodes all stand differently, but on the same few pairs of a rule and a count."""
    return pair


def _governors(graph: Graph, node: Node) -> dict[Gate, Rule]:
    return {step.rule.gate: step.rule for step in graph.governing(node.labels)}


def _is_out(holds: Mapping[Gate, Hold]) -> bool:
    return any(hold.place and (repels(gate) or hold.cordon) for gate, hold in holds.items())


def _keys(node: Node, rules: Mapping[Gate, Rule], holds: Mapping[Gate, Hold]) -> tuple[Key, ...]:
    counted = [Count.OUT] if _is_out(holds) else []
    if not (node.unopened or any(each.joining and not each.place for each in holds.values())):
        counted += [Count.IN_SERVICE] if node.not_ready else [Count.IN_SERVICE, Count.READY]
    keys = {(rule.name, each): None for rule in rules.values() for each in counted}
    for gate, hold in holds.items():
        if rule := rules.get(hold.place):
            keys[rule.name, Count.PLACE] = None
            if hold.cause is HoldCause.SILENCE and hold.place == gate and not node.not_ready:
                keys[rule.name, Count.SILENT] = None
    return tuple(map(shared_pair, keys))


def _claim(
    rule: Rule, silent: bool, node: Node, rules: Mapping[Gate, Rule], holds: Mapping[Gate, Hold]
) -> Claim:
    takes_out = repels(rule.gate) or rule.spec.cordon
    bound_by = rules.values() if takes_out and rule.protects else ()
    protectors = tuple(each.name for each in bound_by if each.protects)
    already = tuple(count for _, count in _keys(node, {rule.gate: rule}, holds))
    return Claim(takes_out and Count.OUT not in already, silent, rule.name, protectors, already)
