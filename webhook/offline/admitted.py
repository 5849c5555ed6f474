"""The rules admitted so far, kept so that judging one more need not look at them all."""

from collections.abc import Collection

from webhook.rules.graph import Graph
from webhook.rules.overlaps import Overlaps
from webhook.rules.rule import Rule
from webhook.rules.validation import clash_groups


class Admitted:
    def __init__(self, coming: Collection[Rule], now: float) -> None:
        """`coming` has every definition that will be judged."""
        self.rules: dict[str, Rule] = {}
        self._now = now
        self._in_force = Overlaps()
        self._group = group = clash_groups(coming)
        self._looping: dict[int, dict[str, Rule]] = {
            group[rule.name]: {}
            for rule in coming
            if any(group.get(name) == group[rule.name] for name in rule.dependencies)
        }
        """The admitted rules of each group in which a cycle could form."""

    def against(self, rule: Rule) -> Graph:
        """Enough of them to give `rule` the verdict that all of them would."""
        if (group := self._looping.get(self._group[rule.name])) is not None:
            return Graph(group.values(), self._now)
        earlier = [self.rules[rule.name]] if rule.name in self.rules else []
        return Graph([*earlier, *self._in_force.rivals(rule)], self._now)

    def add(self, rule: Rule, in_force: bool) -> None:
        self.rules[rule.name] = rule
        if (group := self._looping.get(self._group[rule.name])) is not None:
            group[rule.name] = rule
        elif in_force:
            self._in_force.add(rule)
        else:
            self._in_force.discard(rule.name)
