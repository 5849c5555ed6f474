"""Which rules could select the same node as a selector, without comparing it with them all."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from webhook.objects.selectors import Selector
from webhook.objects.taints import Gate
from webhook.rules.rule import Rule


class Overlaps:
    """Sets of rules are integers here, with one bit for each name."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._bit: dict[str, int] = {}
        self._rules: dict[int, Rule] = {}
        self._having: defaultdict[Hashable, int] = defaultdict(int)
        for rule in rules:
            self.add(rule)

    def add(self, rule: Rule) -> None:
        """It takes the place of any rule of the same name."""
        self.discard(rule.name)
        bit = self._bit.setdefault(rule.name, 1 << len(self._bit))
        self._rules[bit.bit_length()] = rule
        for trait in _traits(rule):
            self._having[trait] |= bit

    def discard(self, name: str) -> None:
        bit = self._bit.get(name, 0)
        if rule := self._rules.pop(bit.bit_length(), None):
            for trait in _traits(rule):
                self._having[trait] &= ~bit

    def of(self, selector: Selector, among: Iterable[Gate] | None = None) -> list[Rule]:
        """In the order that their names were first added."""
        traits = ["any"] if among is None else [("gate", gate) for gate in among]
        return self._narrowed(self._with_any(traits), selector)

    def rivals(self, rule: Rule) -> list[Rule]:
        """The rules in conflict: same gate and priority, and one node could match both."""
        peers = self._with_any([("rank", rule.gate, rule.spec.priority)])
        return self._narrowed(peers & ~self._bit.get(rule.name, 0), rule.spec.node_selector)

    def _with_any(self, traits: Iterable[Hashable]) -> int:
        rules = 0
        for trait in traits:
            rules |= self._having.get(trait, 0)
        return rules

    def _narrowed(self, rules: int, selector: Selector) -> list[Rule]:
        """The index drops those that list only other values of a label. `overlaps` decides."""
        for key, (values, negated) in selector.allowed.items():
            if not negated and rules.bit_count() > 1:
                agreeing = self._with_any(("value", key, value) for value in values)
                rules &= agreeing | ~self._with_any([("key", key)])
        found = []
        while rules:
            lowest = rules & -rules
            rules ^= lowest
            if (rule := self._rules[lowest.bit_length()]).spec.node_selector.overlaps(selector):
                found.append(rule)
        return found


def _traits(rule: Rule) -> Iterator[Hashable]:
    yield from ("any", ("gate", rule.gate), ("rank", rule.gate, rule.spec.priority))
    for key, (values, negated) in rule.spec.node_selector.allowed.items():
        if not negated:
            yield "key", key
            yield from (("value", key, value) for value in values)
