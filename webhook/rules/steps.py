"""Which rule governs each gate on a node, in the order in which the gates are judged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.rules.rule import Rule

type GateSet = int
"""One bit for each gate, which keeps the closure of a large graph linear in its edges."""


class Step(NamedTuple):
    """A governing rule, with what it takes to tell whether it is blocked."""

    rule: Rule
    checked_by: Rule
    """Where `rule` is a waiver, the rule behind it, whose checks go on falling due."""
    bit: GateSet
    upstream: GateSet
    lacks_dependency: bool


type Lineup = Sequence[Sequence[Step]]
"""For each gate, upstream first, its rules in order of precedence."""


def governing(lineup: Lineup, labels: Mapping[str, str]) -> Iterator[Step]:
    for rivals in lineup:
        selecting = [each for each in rivals if each.rule.spec.node_selector.matches(labels)]
        if selecting:
            behind = next((each for each in selecting if not each.rule.spec.suspend), selecting[-1])
            yield behind if behind is selecting[0] else behind._replace(rule=selecting[0].rule)


def with_upstream(steps: Iterable[Step], gates: GateSet) -> GateSet:
    """`gates`, and all that a verdict at one of them depends on."""
    for step in steps:
        gates |= step.upstream if step.bit & gates else 0
    return gates
