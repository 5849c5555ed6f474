"""`absentTaints`: another project has lifted its own startup taint."""

from collections.abc import Container, Iterator

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import quoted
from webhook.objects import names, syntax
from webhook.objects.node import Node
from webhook.signals.signal import MET, Observations, Reading, RuleFacts, Signal


class AbsentTaints(Signal, frozen=True):
    absent_taints: tuple[str, ...] = ()

    @property
    def used(self) -> bool:
        return bool(self.absent_taints)

    @property
    def never_tolerated(self) -> tuple[str, ...]:
        return self.absent_taints

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        for key in self.absent_taints:
            if key == rule.taint_key:
                cause = f"{quoted(key)} is the rule's own taint, so it would wait for itself"
                yield Fault("spec.absentTaints", cause, "Name the other project's taint.")
            elif not syntax.is_label_key(key):
                advice = "Give the key alone, with no value or effect."
                yield Fault("spec.absentTaints", f"{quoted(key)} is not a taint's key", advice)

    def summary(self) -> Iterator[str]:
        return (f"no taint {key}" for key in self.absent_taints)

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        present = self._present(node)
        return Reading(False, present) if present else MET

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for key in self._present(node):
            owner = names.TAINT_OWNERS.get(key, "its owner")
            yield Cause(
                f"taint {key} is still on the node",
                f"Check the agent on this node: {owner} lifts that taint once it is ready.",
            )

    def _present(self, node: Node) -> tuple[str, ...]:
        return tuple(each.key for each in node.taints.values() if each.key in self.absent_taints)
