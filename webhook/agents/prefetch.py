"""Which image to pull ahead on a joining node, and the pod that pulls it.

A pull cannot be called off, and a kubelet makes one at a time. So each image has a pod of its own,
and what comes next is decided only when that is done.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.objects import names
from webhook.objects.jobs import digest
from webhook.objects.node import Node
from webhook.objects.wire import Json
from webhook.rules.graph import Graph
from webhook.signals.signal import Observations, Progress

_LONGEST_PULL_SECONDS = 1800


class _Need(NamedTuple):
    image: str
    is_due: bool
    """It is the turn of the agent or test that runs it."""


def may_pull(node: Node, verdicts: Verdicts) -> bool:
    """Until it is Ready, a node has no network for our pod."""
    states = [each.state for each in verdicts.values() if each.hold]
    return bool(states) and State.FAILED not in states and node.unopened and node.ready


def next_image(
    graph: Graph, node: Node, verdicts: Verdicts, seen: Observations, tried: Mapping[str, bool]
) -> str | None:
    """`tried` says, of each image that we have had a pod for, whether it arrived."""
    held = [each for each in verdicts.values() if each.hold]
    held.sort(key=lambda each: (each.state is State.WAITING, graph.depth(each.rule)))
    needs = [need for each in held for need in _needs(each, node, seen)]
    # More rules may be about to select the node, and their agents come before any workload.
    if not node.awaits_labels:
        rules = (step.checked_by for step in graph.governing(node.labels))
        needs += [_Need(image, False) for rule in rules for image in rule.spec.prefetch_images]
    if all(is_due or image in tried for image, is_due in needs):
        return None
    for image, is_due in needs:
        # Our pull of an image that is due waits for the agent's own, and so tells when that ends.
        if image not in tried:
            return image
        if is_due and not tried[image]:
            break
    return None


def _needs(verdict: Verdict, node: Node, seen: Observations) -> Iterator[_Need]:
    rule, is_due = verdict.checked_by, verdict.state is not State.WAITING
    for listing in rule.spec.daemon_sets:
        # One that the rule cannot do without may still be waiting for a label.
        is_certain = listing.name and listing in rule.pods.required and not listing.is_optional
        for key in listing.keys:
            agent, pods = seen.daemon_sets.get(key), seen.pods.get(key)
            has_them = pods and any(pod.has_images for pod in pods.on(node.name))
            if agent and not has_them and (is_certain or agent.targets(node)):
                yield from (_Need(image, is_due) for image in agent.pod_spec.images)
    progress = verdict.reading and verdict.reading.progress
    if progress in (None, Progress.DUE) and (template := rule.test.template(seen)):
        yield from (_Need(image, is_due and bool(progress)) for image in template.images)


def pulling_pod(node: Node, image: str, secrets: tuple[str, ...]) -> Json:
    """Its container cannot start, as no image has a program that is named after this Node."""
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    container = {
        "name": "pull",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": [f"/never-runs-{node.uid}"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "metadata": {
            # One name for the node, so that not even two leaders can have two pulls under way.
            "name": f"prefetch-{digest(node.uid)}",
            "labels": {names.PREFETCH_LABEL: "true"},
            # With this, autoscalers and drains take it for one of the node's own pods.
            "ownerReferences": [{**owner, "controller": True}],
        },
        "spec": {
            "nodeName": node.name,
            "containers": [container],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": _LONGEST_PULL_SECONDS,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": each} for each in secrets],
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
        },
    }
