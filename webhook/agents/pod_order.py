"""Which pods wait behind our scheduling gate."""

from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.objects.daemonset import DaemonSet
from webhook.objects.names import AWAITING_LABELS
from webhook.objects.node import Node
from webhook.rules.graph import Graph


def served(graph: Graph, daemon_set: str, verdicts: Verdicts) -> list[Verdict]:
    """The verdicts at the gates that `daemon_set` serves and that are governed on this node."""
    gates = (rule.gate for rule in graph.listed_by.get(daemon_set, ()))
    return [verdicts[gate] for gate in gates if gate in verdicts]


def pod_must_wait(graph: Graph, daemon_set: str, verdicts: Verdicts) -> bool:
    """Whether a pod of `daemon_set` belongs behind the scheduling gate on this node."""
    found = served(graph, daemon_set, verdicts)
    if not all(each.state is State.WAITING and each.hold and each.hold.joining for each in found):
        return False
    # A gated pod counts as unavailable, so on a stuck node it would stop the whole rollout.
    stuck = sum(
        graph.bit.get(gate, 0)
        for gate, each in verdicts.items()
        if each.overdue or each.state is State.FAILED
    )
    return bool(found) and not any(e.overdue or graph.upstream(e.rule) & stuck for e in found)


def pod_may_go(graph: Graph, daemon_set: str, node: Node, verdicts: Verdicts) -> bool:
    """A gated pod also waits for the go signal, and so for the write that lifts upstream taints."""
    return not pod_must_wait(graph, daemon_set, verdicts) and all(
        each.rule.go_signal in node.labels
        for each in served(graph, daemon_set, verdicts)
        if each.state is State.ACTIVE and each.rule.go_signal
    )


def awaits_labels(graph: Graph, daemon_set: DaemonSet, node: Node) -> bool:
    """Whether a label that is still to come could put this DaemonSet's pod behind a gate."""
    pending = {taint.key for taint in node.taints.values()}.intersection(AWAITING_LABELS)
    if not pending or node.exempt or _labels_nodes(daemon_set):
        return False
    gates = [rule.gate for rule in graph.listed_by.get(daemon_set.key, ())]
    return not any(graph.governor(gate, node.labels) for gate in gates) and any(
        rule.spec.depends_on and rule.spec.node_selector.could_come_to_match(node.labels)
        for gate in gates
        for rule in graph.gates[gate]
    )


def _labels_nodes(daemon_set: DaemonSet) -> bool:
    """A cloud controller must not wait for its own work."""
    name = daemon_set.metadata.name
    return any(each.key in AWAITING_LABELS for each in daemon_set.tolerations) or any(
        part in name for part in ("cloud-controller", "cloud-node-manager", "cloud-provider")
    )
