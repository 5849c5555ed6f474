"""Why a node stands where it does at a gate, down to the root cause, and what to do next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.rules import names, validation
from webhook.rules.agents import DaemonSet, Pod
from webhook.rules.graph import Graph
from webhook.rules.node import Node
from webhook.rules.state import Reason, State, Verdict, Verdicts, failing
from webhook.rules.taints import Taint, untolerated
from webhook.rules.wording import duration, listing


class Cause(NamedTuple):
    text: str
    next_step: str = ""


class Scene(NamedTuple):
    graph: Graph
    node: Node
    verdicts: Verdicts
    daemon_sets: Mapping[str, DaemonSet]
    pods: Sequence[Pod]
    """The pods that are on the node or meant for it."""


def causes(scene: Scene, verdict: Verdict) -> Iterator[Cause]:
    rule = verdict.rule
    match verdict.reason:
        case Reason.BLOCKED:
            if missing := scene.graph.missing(rule):
                text, _, advice = validation.missing_text(missing).partition(". ")
                yield Cause(text, advice)
            if blockers := _blockers(scene, verdict):
                yield Cause(f"waits for {listing(blockers)}")
        case Reason.SUSPENDED:
            yield Cause("the rule is suspended")
        case Reason.EXEMPT:
            yield Cause(f"the node has the label {names.EXEMPT_LABEL}=true")
        case Reason.GRACE_PERIOD:
            left = duration(verdict.changes_at - scene.graph.now)
            yield Cause(f"in its grace period, for at most {left} more")
        case Reason.OVER_BUDGET:
            yield Cause(f"left in service, as maxDisrupted ({rule.max_disrupted}) is used up")
        case Reason.UNPROTECTED:
            yield Cause(
                "left in service, as the taint would evict a listed DaemonSet",
                "Give each listed DaemonSet its rule's status.tolerations.",
            )
    if verdict.state in (State.ACTIVE, State.DEFERRED):
        for each in rule.spec.daemon_sets:
            yield from _agent_causes(scene, each.key)
        yield from _condition_causes(scene.node, verdict)


def _blockers(scene: Scene, verdict: Verdict) -> list[str]:
    upstream = scene.graph.position[verdict.rule.name].upstream
    return [
        each.rule.name
        for gate, each in scene.verdicts.items()
        if each.state is not State.READY and scene.graph.bit[gate] & upstream
    ]


def _condition_causes(node: Node, verdict: Verdict) -> Iterator[Cause]:
    for wanted in failing(verdict.rule, node):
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


def _agent_causes(scene: Scene, key: str) -> Iterator[Cause]:
    node, daemon_set = scene.node, scene.daemon_sets.get(key)
    namespace, _, name = key.partition("/")
    pods = [pod for pod in scene.pods if pod.daemon_set == key]
    if daemon_set is None:
        yield Cause(f"DaemonSet {key} does not exist", "Create it, or correct the rule.")
    elif pods:
        if all(pod.trouble for pod in pods):
            yield Cause(
                f"pod {pods[0].key} {pods[0].trouble}",
                f"kubectl -n {namespace} describe pod {pods[0].key.partition('/')[2]}",
            )
    elif labels := daemon_set.pod_spec.lacking_labels(node.labels):
        yield Cause(
            f"DaemonSet {key} runs only on nodes with {labels}, which this node lacks",
            "Label the node, or check that whatever sets the label can run while it is held.",
        )
    elif taints := untolerated(daemon_set.tolerations, _repelling(node)):
        yield Cause(
            f"DaemonSet {key} does not tolerate {listing(taints)}",
            f"Add the toleration: kubectl -n {namespace} edit daemonset {name}",
        )
    else:
        yield Cause(
            f"DaemonSet {key} has no pod for this node",
            f"kubectl -n {namespace} describe daemonset {name}",
        )


def _repelling(node: Node) -> list[Taint]:
    """The DaemonSet controller tolerates Kubernetes' own node taints, bar this one, by itself."""
    return [
        taint
        for taint in node.taints.values()
        if taint.effect != "PreferNoSchedule"
        and (not taint.key.startswith("node.kubernetes.io/") or taint.gate == names.NOT_READY_GATE)
    ]
