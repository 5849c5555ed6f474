"""`conditions`: the node's conditions have the statuses that the rule asks for."""

import math
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import did_you_mean, duration, quoted
from webhook.objects.node import Node
from webhook.objects.wire import Wire
from webhook.signals.signal import MET, SILENCE, Observations, Reading, RuleFacts, Signal


class Requirement(Wire, frozen=True):
    type: str = ""
    required_status: str = ""
    default_status: str = ""
    max_age_seconds: int | None = None

    def status_on(self, node: Node) -> str:
        condition = node.conditions.get(self.type)
        return condition.status if condition else self.default_status or "Unknown"

    def expires(self, node: Node) -> float:
        """When its report becomes too old to count."""
        if self.max_age_seconds is None or self.type not in node.conditions:
            return math.inf
        return node.conditions.reported_at(self.type) + self.max_age_seconds + 1


class Conditions(Signal, frozen=True):
    conditions: tuple[Requirement, ...] = ()
    condition_policy: str = "allOf"

    default_grace: ClassVar[int] = 0

    @property
    def used(self) -> bool:
        return bool(self.conditions)

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        if not rule.bootstrap_only:
            return
        if self.condition_policy == "anyOf":
            yield Fault(
                "spec.conditionPolicy",
                "anyOf could pass a bootstrap-only gate for good on one condition",
                "Use allOf, or enforcementMode: continuous.",
            )
        for each in self.conditions:
            if each.default_status:
                yield Fault(
                    "spec.conditions",
                    f"defaultStatus on {quoted(each.type)} could pass a bootstrap-only gate "
                    "before anything has reported",
                    "Remove it, or use enforcementMode: continuous.",
                )

    @cached_property
    def with_defaults(self) -> frozenset[str]:
        """The conditions that count as met while they are absent."""
        return frozenset(
            each.type
            for each in self.conditions
            if each.required_status == (each.default_status or "Unknown")
        )

    def failing(self, node: Node) -> list[Requirement]:
        return [each for each in self.conditions if each.status_on(node) != each.required_status]

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        for each in self.conditions:
            if nodes and not any(each.type in node.conditions for node in nodes):
                advice = did_you_mean(
                    each.type, {kind for node in nodes for kind in node.conditions}
                )
                text = f"no node that it selects reports condition {quoted(each.type)}"
                if advice:
                    yield Cause(text, advice)
                elif each.status_on(nodes[0]) != each.required_status:
                    yield Cause(text, "Check its spelling, and that its reporter runs.")

    def summary(self) -> Iterator[str]:
        wanted = (f"{each.type}={each.required_status}" for each in self.conditions)
        yield from [" or ".join(wanted)] if self.condition_policy == "anyOf" else wanted

    def evidence(self, node: Node, seen: Observations) -> dict[str, str]:
        return {
            each.type: str(node.conditions.reported_at(each.type))
            for each in self.conditions
            if each.type in node.conditions and each.status_on(node) == each.required_status
        }

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        passing, reports, assumed, changes_at = 0, [], [], math.inf
        for wanted in self.conditions:
            if wanted.type in stale:
                continue
            if (found := node.conditions.get(wanted.type)) is None:
                if wanted.type in self.with_defaults:
                    passing += 1
                    assumed.append(wanted.type)
            elif seen.now < (expires := wanted.expires(node)):
                changes_at = min(changes_at, expires)
                if found.status == wanted.required_status:
                    passing += 1
                elif found.status != "Unknown":
                    reports.append(wanted.type)
        any_of = self.condition_policy == "anyOf"
        met = passing > 0 if any_of else passing == len(self.conditions)
        if any_of and passing > len(assumed):
            assumed = []
        if not (reports or assumed) and changes_at == math.inf:
            return MET if met else SILENCE
        return Reading(met, () if met else tuple(reports), tuple(assumed), changes_at=changes_at)

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for wanted in self.conditions:
            if seen.now >= wanted.expires(node):
                yield Cause(
                    f"condition {wanted.type} was not reported in the last "
                    f"{duration(wanted.max_age_seconds or 0)}",
                    f"Check that whatever reports {wanted.type} runs, and the node's clock.",
                )
        for wanted in self.failing(node):
            must = f"must be {wanted.required_status}"
            if condition := node.conditions.get(wanted.type):
                said = ": ".join(filter(None, [condition.reason, condition.message[:200]]))
                reason = f" ({said})" if said else ""
                yield Cause(
                    f"condition {wanted.type} is {condition.status}{reason} and {must}",
                    f"Fix what it reports. For more: kubectl describe node {node.name}",
                )
            else:
                yield Cause(
                    f"condition {wanted.type} is missing and {must}",
                    f"Check that whatever reports {wanted.type} runs and may patch nodes/status.",
                )
