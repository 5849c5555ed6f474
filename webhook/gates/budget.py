"""How many working nodes a rule may take out of service."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from webhook.rules.rule import Rule


class Claim(NamedTuple):
    """What matters about a node that a rule wants to take out. They are served in this order."""

    not_ready: bool
    needs_a_shared_place: bool
    """No rule has it out yet."""
    silent: bool


class Tally(StrEnum):
    """What a node can count as under a rule, beside its state."""

    SELECTED = "selected"
    JOINING = "joining"
    """It is not in service, and so does not widen a percentage."""
    OVERDUE = "overdue"
    IN_GRACE = "in its grace period"
    OUT = "out"
    SILENT = "silent"
    OUT_AND_READY = "out and Ready"
    SILENT_AND_READY = "silent and Ready"
    OUT_BY_ANY_RULE = "out by any rule, and Ready"


Usage = Mapping[Any, int]
"""How many nodes count as each `Tally`, or wait with each `Claim`."""


def has_room(rule: Rule, usage: Usage, claim: Claim) -> bool:
    budget = rule.budget(usage[Tally.SELECTED] - usage[Tally.JOINING])
    if rule.spec.max_disrupted is not None:
        return usage[Tally.OUT] < budget
    # Dead nodes must not use up the places of live ones, nor all be emptied at once.
    if claim.not_ready:
        return usage[Tally.OUT] < budget and not (claim.silent and usage[Tally.SILENT])
    # Even a node that is out already must fit. Otherwise a rule with a budget of its own could
    # take nodes out past ours, and we would keep them out after it had let them go.
    return (
        usage[Tally.OUT_AND_READY] < budget
        and not (claim.silent and usage[Tally.SILENT_AND_READY])
        and usage[Tally.OUT_BY_ANY_RULE] + claim.needs_a_shared_place <= budget
    )


def place_taken(not_ready: bool, silent: bool) -> list[Tally]:
    """What a node counts as under the rule that has it out."""
    tallies = [Tally.OUT, Tally.SILENT] if silent else [Tally.OUT]
    if not not_ready:
        tallies += (
            [Tally.OUT_AND_READY, Tally.SILENT_AND_READY] if silent else [Tally.OUT_AND_READY]
        )
    return tallies


def grantable(rule: Rule, usage: Usage) -> int:
    """How many of the waiting claims would be granted."""
    after, granted = Counter(usage), 0
    for claim in sorted(each for each in usage if isinstance(each, Claim)):
        for _ in range(usage[claim]):
            if not has_room(rule, after, claim):
                break
            granted += 1
            after.update(place_taken(claim.not_ready, claim.silent))
            after[Tally.OUT_BY_ANY_RULE] += claim.needs_a_shared_place and not claim.not_ready
    return granted
