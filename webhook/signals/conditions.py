"""`conditions`: the node's conditions have the statuses that the rule asks for."""

from collections.abc import Iterator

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

    def failing(self, node: Node) -> list[Requirement]:
        return [each for each in self.conditions if each.status_on(node) != each.required_status]

    def read(self, node: Node, seen: Observations) -> Reading:
        failing = self.failing(node)
        if not failing or (
            self.condition_policy == "anyOf" and len(failing) < len(self.conditions)
        ):
            return MET
        present = [node.conditions[each.type] for each in failing if each.type in node.conditions]
        if not present:
            return SILENCE
        times = [since for each in present if (since := each.since) is not None]
        return Reading(
            False,
            tuple(each.type for each in present if each.status != "Unknown"),
            max(times) if len(times) == len(failing) else None,
        )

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
