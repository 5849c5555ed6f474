"""Why a DaemonSet has no Ready pod on a node."""

from collections.abc import Iterator

from webhook.messages.fault import Cause
from webhook.messages.wording import did_you_mean, listing
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.taints import Taint, is_ours, repels, untolerated
from webhook.signals.signal import Observations


def pod_causes(key: str, node: Node, seen: Observations) -> Iterator[Cause]:
    daemon_set = seen.daemon_sets.get(key)
    namespace, _, name = key.partition("/")
    pods = seen.pods[key].on(node.name) if key in seen.pods else ()
    if daemon_set is None:
        neighbours = (
            each.metadata.name
            for each in seen.daemon_sets.values()
            if each.metadata.namespace == namespace
        )
        advice = did_you_mean(name, neighbours) or "Create it, or correct the rule."
        yield Cause(f"DaemonSet {key} does not exist", advice)
    elif pods:
        if not any(pod.ready for pod in pods):
            pod = pods[0]
            yield Cause(
                ": ".join(filter(None, [f"pod {pod.key} {pod.trouble}", pod.details])),
                f"kubectl -n {namespace} describe pod {pod.key.partition('/')[2]}",
                f"the pod of {key} {pod.trouble}",
            )
    elif labels := daemon_set.pod_spec.lacking_labels(node.labels, node.name):
        yield Cause(
            f"DaemonSet {key} runs only on nodes with {labels}, which this node lacks",
            "Label the node, or check that whatever sets the label can run while it is held.",
        )
    elif gates := untolerated(daemon_set.tolerations, _repelling(node)):
        theirs = [gate for gate in gates if node.taints[gate].key in names.TAINT_OWNERS]
        if theirs:
            owner = names.TAINT_OWNERS[node.taints[theirs[0]].key]
            yield Cause(
                f"DaemonSet {key} waits for {owner} to lift {theirs[0]}",
                f"That taint is there on purpose. Do not tolerate it, but check on {owner}.",
            )
        else:
            ours = (
                "We add that within seconds. If an operator owns it, or injectTolerations or the "
                "chart's manageDaemonSets is false, give it its rule's status.tolerations."
            )
            yours = f"Add the toleration: kubectl -n {namespace} edit daemonset {name}"
            text = f"DaemonSet {key} does not tolerate {listing(gates)}"
            yield Cause(text, ours if all(map(is_ours, gates)) else yours)
    elif key in seen.pods:
        yield Cause(
            f"DaemonSet {key} has no pod for this node",
            f"kubectl -n {namespace} describe daemonset {name}",
        )


def _repelling(node: Node) -> list[Taint]:
    """The DaemonSet controller tolerates Kubernetes' own node taints, bar this one, by itself."""
    return [
        taint
        for gate, taint in node.taints.items()
        if repels(gate)
        and (not gate.startswith("node.kubernetes.io/") or gate == names.NOT_READY_GATE)
    ]
