"""Where our own pods should not go. They tolerate every taint, so the scheduler cannot tell."""

from collections.abc import Iterable

from webhook.objects.node import Node
from webhook.objects.pod_spec import PodSpec

_MOST_NAMED = 500
_ABOUT_TO_BE_REMOVED = (
    "karpenter.sh/disrupted:NoSchedule",
    "ToBeDeletedByClusterAutoscaler:NoSchedule",
)


def nodes_to_avoid(pod: PodSpec, nodes: Iterable[Node]) -> list[str]:
    """The nodes that are being drained or are not Ready, as long as the pod has another."""
    draining, unready, open_nodes = [], [], 0
    for node in nodes:
        if pod.lacking_labels(node.labels, node.name):
            continue
        if node.unschedulable or any(gate in node.taints for gate in _ABOUT_TO_BE_REMOVED):
            draining.append(node.name)
        elif node.ready:
            open_nodes += 1
        else:
            unready.append(node.name)
    # The names stay in the pod for life, so leave it a node that the other replica is not on.
    needed = 2 if pod.needs_a_node_to_itself else 1
    return (draining + unready)[:_MOST_NAMED] if open_nodes >= needed else []
