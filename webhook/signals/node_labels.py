"""`nodeLabels`: the node's labels match a selector."""

from collections.abc import Container, Iterator, Sequence

from msgspec import field

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import did_you_mean, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.objects.selectors import Expression, Selector
from webhook.signals.signal import MET, Observations, Reading, RuleFacts, Signal


class NodeLabels(Signal, frozen=True):
    node_labels: Selector = field(default_factory=Selector)

    @property
    def used(self) -> bool:
        return bool(self.node_labels.expressions)

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        yield from syntax.selector_faults("spec.nodeLabels", self.node_labels)
        if not self.node_labels.possible:
            advice = "Remove one of the requirements that contradict each other."
            yield Fault("spec.nodeLabels", "no node can ever match it", advice)
        elif rule.bootstrap_only and self.node_labels.matches({}):
            cause = "a node with no labels matches it, and would pass for good as it registers"
            yield Fault("spec.nodeLabels", cause, "Also ask for a label that must be there.")

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        for each in self.node_labels.expressions:
            if nodes and not any(each.holds(node.labels) for node in nodes):
                known = {key for node in nodes for key in node.labels}
                yield Cause(
                    f"no node that it selects has labels that match {quoted(str(each))}",
                    ("" if each.key in known else did_you_mean(each.key, known))
                    or f"Compare with: kubectl get nodes -L {each.key}",
                )

    def summary(self) -> Iterator[str]:
        return (f"label {each}" for each in self.node_labels.expressions)

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        if self.node_labels.matches(node.labels):
            return MET
        return Reading(False, tuple(key for key in self.node_labels.allowed if key in node.labels))

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        return (_cause(e, node) for e in self.node_labels.expressions if not e.holds(node.labels))


def _cause(unmet: Expression, node: Node) -> Cause:
    found = quoted(node.labels[unmet.key]) if unmet.key in node.labels else "missing"
    return Cause(
        f"label {unmet.key} is {found}, and the rule waits for {unmet}",
        "Read the log of the agent that sets this label.",
    )
