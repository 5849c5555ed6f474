"""What holds a node in the end: the causes that someone can act on, the likeliest first."""

from collections.abc import Iterable, Iterator
from itertools import chain

from webhook.gates import backstop, plan
from webhook.gates.verdict import State, Verdicts
from webhook.messages.fault import Cause
from webhook.messages.wording import listing
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument
from webhook.objects.taints import Toleration, is_ours, is_passing, repels, untolerated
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
    return [*roots, *(each for each in other_obstacles(wanted, verdicts) if each.next_step)]


def kept_off(evaluated: EvaluatedNode, unbound: Iterable[PodDocument]) -> Iterator[Cause]:
    """Unlisted pods that only our taints keep off the node, and that it may be waiting for.

    Keeping pods off is what the taints are for, so each needs a reason to be named.
    """
    graph, (_, node, verdicts, seen, _) = evaluated.graph, evaluated
    turns = [each for each in verdicts.values() if each.state is State.ACTIVE]
    unready_in = {
        listed.namespace
        for verdict in turns
        for listed in verdict.rule.spec.daemon_sets
        if listed.key in seen.pods
        and any(pod.started and not pod.ready for pod in seen.pods[listed.key].on(node.name))
    }
    pods = [pod for pod in unbound if not pod.daemon_set]
    unlisted = [each for key, each in seen.daemon_sets.items() if key not in graph.listed_by]
    near = {*unready_in, "kube-system"} if unready_in else set()
    is_stuck = unready_in or any(each.overdue for each in turns)
    likeliest_first: list[Iterable[PodDocument | DaemonSet]] = [
        (pod for pod in pods if pod.node or names.HOSTNAME in (pod.spec.node_selector or ())),
        (pod for pod in pods if pod.metadata.namespace in near),
        (each for each in unlisted if each.metadata.namespace in unready_in),
        (each for each in unlisted if any(o.controller for o in each.metadata.owner_references)),
        unlisted if is_stuck else (),
    ]
    ours = [taint for gate, taint in node.taints.items() if gate in verdicts and repels(gate)]
    theirs = [node.taints[gate] for gate in node.lasting_taints]
    for each in {id(each): each for each in chain(*likeliest_first) if turns}.values():
        kind, spec = (
            ("pod", each.spec) if isinstance(each, PodDocument) else ("DaemonSet", each.pod_spec)
        )
        is_elsewhere = spec.lacking_labels(node.labels, node.name) or untolerated(
            spec.tolerations, theirs
        )
        if not is_elsewhere and (gates := untolerated(spec.tolerations, ours)):
            yield Cause(
                f"{kind} {each.metadata.namespace}/{each.metadata.name} is kept off this node by "
                f"{listing(gates, 3)}, and the node may be waiting for it",
                f"If so, {'list it in a rule, or ' * (kind == 'DaemonSet')}have it tolerate "
                f"{listing(str(Toleration.of(gate)) for gate in gates)}.",
            )


def other_obstacles(node: Node, verdicts: Verdicts) -> Iterable[Cause]:
    """Taints and cordons that keep pods away but that no rule governs."""
    for gate, taint in node.taints.items():
        if gate in verdicts or taint.key == "node.kubernetes.io/unschedulable":
            continue
        remove = f"kubectl taint node {node.name} {gate}-"
        if meant := next(
            (e.rule for e in verdicts.values() if e.rule.taint.key == taint.key), None
        ):
            yield Cause(
                f"taint {gate} stays, as rule {meant.name} lifts that key only with the effect "
                f"{meant.taint.effect}",
                f"Change the effect where the taint is set, as in the node pool. Then: {remove}",
            )
        elif is_ours(gate):
            advice = f"Make a rule select the node, or run: {remove}"
            yield Cause(f"no rule governs taint {gate} on this node", advice)
        elif owner := names.TAINT_OWNERS.get(taint.key):
            yield Cause(
                f"{owner} has yet to lift its taint {gate}", f"Check on {owner} on this node."
            )
        elif repels(gate):
            # One that says what the node is for, as on a GPU node, is no fault.
            advice = f"kubectl describe node {node.name}" if is_passing(taint) else ""
            yield Cause(f"taint {gate} is not a gate", advice)
    if node.cordoned_by_others:
        yield Cause("someone else cordoned the node", f"kubectl uncordon {node.name}")
