"""What holds a node in the end: the causes that someone can act on, the likeliest first."""

from collections.abc import Iterable, Iterator

from webhook.gates import backstop, plan
from webhook.gates.verdict import State, Verdicts
from webhook.messages.fault import Cause
from webhook.messages.wording import listing
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument
from webhook.objects.taints import is_ours, repels, untolerated
from webhook.reports.causes import EvaluatedNode, causes, taint_troubles


def root_causes(evaluated: EvaluatedNode, policy: backstop.Policy) -> list[Cause]:
    graph, (_, node, verdicts, seen, _) = evaluated.graph, evaluated
    wanted = plan.reconciled(graph, node, verdicts, seen.now)
    roots = [cause] if (cause := policy.holds(graph, node)) else []
    roots += taint_troubles(node, seen.now)
    if not roots and (behind := sorted(node.taints.keys() ^ wanted.taints.keys())):
        verb = "remove" if behind[0] in node.taints else "add"
        advice = "If this lasts, check the leader with: kubectl readiness status"
        roots.append(Cause(f"the reconciler has yet to {verb} {behind[0]}", advice))
    closed = (each for each in verdicts.values() if each.state is not State.READY)
    for verdict in sorted(closed, key=lambda v: (not v.hold, graph.depth(v.rule), v.rule.name)):
        name = verdict.rule.name
        roots += [
            Cause(
                f"{name}: {cause.text}",
                cause.next_step,
                cause.in_general and f"{name}: {cause.in_general}",
            )
            for cause in causes(evaluated, verdict)
            if cause.next_step
        ]
    return [*roots, *other_obstacles(wanted, verdicts)]


def kept_off(evaluated: EvaluatedNode, unbound: Iterable[PodDocument]) -> Iterator[Cause]:
    """Unlisted pods that our taints keep off the node, which an unready agent may wait for."""
    graph, (_, node, verdicts, seen, _) = evaluated.graph, evaluated
    active = (each.rule for each in verdicts.values() if each.state is State.ACTIVE)
    namespaces = {
        listed.namespace
        for rule in active
        for listed in rule.spec.daemon_sets
        if listed.key in seen.pods
        and any(pod.started and not pod.ready for pod in seen.pods[listed.key].on(node.name))
    }
    if not namespaces:
        return
    ours = [taint for gate, taint in node.taints.items() if gate in verdicts and repels(gate)]
    candidates = [
        (f"pod {pod.metadata.namespace}/{pod.metadata.name}", pod.spec)
        for pod in unbound
        if pod.metadata.namespace in (*namespaces, "kube-system") and not pod.node
    ] + [
        (f"DaemonSet {key}", each.pod_spec)
        for key, each in seen.daemon_sets.items()
        if each.metadata.namespace in namespaces and key not in graph.listed_by
    ]
    for subject, spec in candidates:
        if not spec.lacking_labels(node.labels, node.name) and (
            gates := untolerated(spec.tolerations, ours)
        ):
            yield Cause(
                f"{subject} is kept off this node by {listing(gates, 3)}, and an agent here may "
                "be waiting for it",
                "List it in a rule if it is a DaemonSet, or give it tolerations or an ungated "
                "node.",
            )


def other_obstacles(node: Node, verdicts: Verdicts) -> Iterable[Cause]:
    """Taints and cordons that keep pods away but that no rule governs."""
    for gate, taint in node.taints.items():
        if gate in verdicts or taint.key == "node.kubernetes.io/unschedulable":
            continue
        if is_ours(gate):
            advice = f"Make a rule select the node, or run: kubectl taint node {node.name} {gate}-"
            yield Cause(f"no rule governs taint {gate} on this node", advice)
        elif owner := names.TAINT_OWNERS.get(taint.key):
            yield Cause(
                f"{owner} has yet to lift its taint {gate}", f"Check on {owner} on this node."
            )
        elif repels(gate):
            yield Cause(f"taint {gate} is not a gate", f"kubectl describe node {node.name}")
    if node.cordoned_by_others:
        yield Cause("someone else cordoned the node", f"kubectl uncordon {node.name}")
