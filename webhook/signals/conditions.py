"""`conditions`: the node's conditions have the statuses that the rule asks for."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import quoted
from webhook.objects.node import Node
from webhook.objects.wire import Wire
from webhook.signals.signal import MET, SILENCE, Observations, Reading, Signal


class Requirement(Wire, frozen=True):
    type: str = ""
    required_status: str = ""
    default_status: str = ""

    def status_on(self, node: Node) -> str:
        condition = node.conditions.get(self.type)
        return condition.status if condition else self.default_status or "Unknown"


class Conditions(Signal, frozen=True):
    conditions: tuple[Requirement, ...] = ()
    condition_policy: str = "allOf"

    @property
    def used(self) -> bool:
        return bool(self.conditions)

    def faults(self, bootstrap_only: bool) -> Iterator[Fault]:
        if not bootstrap_only:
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

    def doubts(self, nodes: Sequence[Node]) -> Iterator[Cause]:
        for each in self.conditions:
            if nodes and not any(each.type in node.conditions for node in nodes):
                known = {kind.lower(): kind for node in nodes for kind in node.conditions}
                close = get_close_matches(each.type.lower(), known, n=1, cutoff=0.85)
                text = f"no node that it selects reports condition {quoted(each.type)}"
                if close:
                    yield Cause(text, f"Did you mean {quoted(known[close[0]])}?")
                elif each.status_on(nodes[0]) != each.required_status:
                    yield Cause(text, "Check its spelling, and that its reporter runs.")

    def read(self, node: Node, seen: Observations) -> Reading:
        failing, reports, assumed = 0, [], []
        for wanted in self.conditions:
            status = wanted.status_on(node)
            if status != wanted.required_status:
                failing += 1
                if wanted.type in node.conditions and status != "Unknown":
                    reports.append(wanted.type)
            elif wanted.type not in node.conditions:
                assumed.append(wanted.type)
        passing = len(self.conditions) - failing
        if self.condition_policy == "anyOf":
            if passing > len(assumed):
                return MET
            met = passing > 0
        else:
            met = not failing
        if reports or assumed:
            return Reading(met, () if met else tuple(reports), tuple(assumed))
        return MET if met else SILENCE

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for wanted in self.failing(node):
            must = f"must be {wanted.required_status}"
            if condition := node.conditions.get(wanted.type):
                reason = f" ({condition.reason})" if condition.reason else ""
                yield Cause(
                    f"condition {wanted.type} is {condition.status}{reason} and {must}",
                    f"Read the condition's message: kubectl describe node {node.name}",
                )
            else:
                yield Cause(
                    f"condition {wanted.type} is missing and {must}",
                    f"Check that whatever reports {wanted.type} runs and may patch nodes/status.",
                )
