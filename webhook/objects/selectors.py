"""Label selectors: what they match, and whether two could match the same labels."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from webhook.objects.wire import Wire

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {"Gt": int.__gt__, "Lt": int.__lt__}
"""Only a pod's node affinity has these."""
_REQUIREMENT = re.compile(
    r"(!)?\s*([^\s!=(),]+)(?:\s*(==?|!=)\s*([^\s!=(),]*)|\s+(in|notin)\s*\(([^()]*)\))?"
)


class Allowed(NamedTuple):
    """What one label may be: one of `values`, or if negated anything else. None is absence."""

    values: frozenset[str | None]
    negated: bool = False

    def intersect(self, other: Allowed) -> Allowed:
        if self.negated and other.negated:
            return Allowed(self.values | other.values, negated=True)
        if self.negated:
            return Allowed(other.values - self.values)
        return Allowed(self.values - other.values if other.negated else self.values & other.values)

    def meets(self, other: Allowed) -> bool:
        """Whether some value is allowed by both."""
        if self.negated:
            return other.negated or not other.values <= self.values
        if other.negated:
            return not self.values <= other.values
        return not self.values.isdisjoint(other.values)


class Expression(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    @property
    def takes_values(self) -> bool:
        return self.operator in ("In", "NotIn")

    def allowed(self) -> Allowed:
        values = frozenset(self.values) if self.takes_values else frozenset([None])
        return Allowed(values, negated=self.operator in ("NotIn", "Exists"))

    def holds(self, labels: Mapping[str, str]) -> bool:
        if self.operator in _COMPARISONS:
            try:
                return _COMPARISONS[self.operator](int(labels[self.key]), int(self.values[0]))
            except LookupError, ValueError:
                return False
        values, negated = self.allowed()
        return (labels.get(self.key) in values) != negated

    def __str__(self) -> str:
        if self.operator in _COMPARISONS:
            return f"{self.key}{'>' if self.operator == 'Gt' else '<'}{''.join(self.values)}"
        if not self.takes_values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(Wire, frozen=True, dict=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Selector | None:
        """From the form that `kubectl -l` takes."""
        expressions = []
        for part in re.split(r",(?![^(]*\))", text):
            if not (match := _REQUIREMENT.fullmatch(part.strip())):
                return None
            absent, key, comparison, value, membership, values = match.groups()
            if absent and (comparison or membership):
                return None
            if comparison:
                expressions.append(
                    Expression(key, "NotIn" if comparison == "!=" else "In", (value,))
                )
            elif membership:
                listed = tuple(each.strip() for each in values.split(","))
                expressions.append(Expression(key, "In" if membership == "in" else "NotIn", listed))
            else:
                expressions.append(Expression(key, "DoesNotExist" if absent else "Exists"))
        return cls(match_expressions=tuple(expressions))

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        equalities = (Expression(key, "In", (value,)) for key, value in self.match_labels.items())
        return (*equalities, *self.match_expressions)

    @cached_property
    def allowed(self) -> dict[str, Allowed]:
        by_key: dict[str, Allowed] = {}
        for expression in self.expressions:
            allowed = expression.allowed()
            by_key[expression.key] = allowed.intersect(by_key.get(expression.key, allowed))
        return by_key

    @cached_property
    def possible(self) -> bool:
        return all(negated or values for values, negated in self.allowed.values())

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, (values, negated) in self.allowed.items():
            if (labels.get(key) in values) == negated:
                return False
        return True

    def could_come_to_match(self, labels: Mapping[str, str]) -> bool:
        """Whether it would match once more labels were added, with none changed."""
        return self.possible and all(
            each.holds(labels) for each in self.expressions if each.key in labels
        )

    def overlaps(self, other: Selector) -> bool:
        """Labels are independent of each other, so it is enough that each key has a value left."""
        theirs = other.allowed
        for key, allowed in self.allowed.items():
            if key in theirs and not allowed.meets(theirs[key]):
                return False
        return self.possible and other.possible

    def __str__(self) -> str:
        """The form that `kubectl -l` takes."""
        return ",".join(map(str, self.expressions))
