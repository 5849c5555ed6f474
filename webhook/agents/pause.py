"""The next step in giving a running DaemonSet more tolerations, without replacing a pod.

1. One write adds them to the template, and pauses the rollout by switching it to `OnDelete`.
2. Each pod that was up to date gets them, with the hash of the new revision.
3. The pause ends once the DaemonSet's status shows that the controller has seen those pods.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from webhook.objects import names
from webhook.objects.daemonset import ON_DELETE, DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import GENERATION_LABEL, HASH_LABEL, DaemonSetPods, Pod
from webhook.objects.revisions import History
from webhook.objects.taints import Taint, tolerating
from webhook.objects.wire import Json

PATIENCE_SECONDS = 60
"""How long an owner's rollout goes first, as `kubectl rollout status` fails during a pause."""


class PodWrite(NamedTuple):
    pod: Pod
    labels: Json
    taints: Sequence[Taint] = ()

    @property
    def patch(self) -> Json:
        patch: Json = {"metadata": {"resourceVersion": self.pod.version, "labels": self.labels}}
        if (complete := tolerating(self.pod.tolerations, self.taints)) != self.pod.tolerations:
            patch["spec"] = {"tolerations": msgspec.to_builtins(list(complete))}
        return patch


class Begin(NamedTuple):
    taints: Sequence[Taint]
    rehearsal: PodWrite | None
    """To try as a dry run first. There is none if no pod is running."""


class WritePods(NamedTuple):
    writes: list[PodWrite]


class End(NamedTuple):
    """The controller has seen every pod that we changed."""


class Wait(NamedTuple):
    for_rollout: bool = False
    obstacle: str = ""
    """What a user should be told, if anything."""


type Step = Begin | WritePods | End | Wait


def next_step(
    history: History,
    daemon_set: DaemonSet,
    pods: DaemonSetPods,
    nodes: Mapping[str, Node],
    coming: Sequence[Taint] = (),
    to_stay: Sequence[Taint] = (),
    waited: float | None = None,
) -> Step:
    """The template should come to tolerate `coming`, and even an outdated pod `to_stay`.

    `waited` is for how long the owner's rollout has gone first, if it has.
    """

    def counted(name: str) -> bool:
        return name in nodes and daemon_set.counts(nodes[name])

    wait = _reason_to_wait(daemon_set, pods, waited) if coming else Wait()
    if wait is None:
        running = next((pod for pod in pods if pod.started and pod.live), None)
        return Begin(coming, PodWrite(running, {HASH_LABEL: "new"}, coming) if running else None)
    if writes := [write for pod in pods if (write := _next_write(history, pod, to_stay))]:
        # The status says nothing of a pod that it does not count. But the controller sees writes
        # in their order, so one pod that it does count is kept for last.
        writes.sort(key=lambda each: counted(each.pod.node))
        mixed = counted(writes[0].pod.node) != counted(writes[-1].pod.node)
        return WritePods(writes[:-1] if mixed else writes)
    if not (daemon_set.paused and history.current):
        return wait
    # Of each node, the status counts the oldest pod.
    oldest = (min(found, key=lambda pod: pod.created) for found in pods.by_node.values())
    outdated = sum(pod.revision != history.current.hash and counted(pod.node) for pod in oldest)
    return End() if daemon_set.observed and daemon_set.outdated <= outdated else wait


def _reason_to_wait(ds: DaemonSet, pods: DaemonSetPods, waited: float | None) -> Wait | None:
    if ds.strategy == ON_DELETE or not pods.by_node:
        return None
    if not ds.observed:
        return Wait(for_rollout=waited is not None)
    # A pod that is starting is the tail of a rollout only if we saw the rest of it.
    rolling = ds.rolling or (waited is not None and ds.status.number_unavailable > 0)
    if rolling and (waited or 0) < PATIENCE_SECONDS:
        return Wait(for_rollout=True)
    if surged := [node for node, found in pods.by_node.items() if sum(p.live for p in found) > 1]:
        obstacle = (
            f"its rollout has two pods on node {min(surged)}, and a pause would delete one. "
            "Let that rollout finish, or undo it."
        )
        return Wait(for_rollout=True, obstacle=obstacle)
    return None


def _next_write(history: History, pod: Pod, to_stay: Sequence[Taint]) -> PodWrite | None:
    labels: Json = {}
    if history.current and pod.carried_from is not None:
        labels = put_back(pod)
    if history.current and pod.revision in history.extended and (labels or history.owner.paused):
        labels[HASH_LABEL] = history.current.hash
        to_stay = [*history.owner.added_taints, *to_stay]
    if labels or (to_stay and tolerating(pod.tolerations, to_stay) != pod.tolerations):
        return PodWrite(pod, labels, to_stay)
    return None


def put_back(pod: Pod) -> Json:
    """The labels that undo what an earlier release did to a pod that it labelled `carried`."""
    return {GENERATION_LABEL: pod.carried_from or None, names.CARRIED_LABEL: None}


def admitted(
    sent: DaemonSet, old: DaemonSet | None, begins: bool, may_go_on: bool
) -> tuple[str, str | None]:
    """The strategy and the annotation to store. The annotation keeps the owner's own strategy."""
    paused = old.paused if old else None
    own = sent.strategy
    # A pause leaves `rollingUpdate` in place, so an `OnDelete` without it is the owner's.
    if own == ON_DELETE and sent.spec.update_strategy.rolling_update:
        own = sent.paused or paused or own
    ended_by_hand = (sent.metadata.annotations or {}).get(names.PAUSED) == ""
    if begins or (paused and may_go_on and not ended_by_hand):
        return ON_DELETE, own
    return own, None


def ending(daemon_set: DaemonSet, annotation: str | None = None) -> Json:
    """The patch that ends a pause with no help from our webhook."""
    return {
        "metadata": {"annotations": {names.PAUSED: annotation}},
        "spec": {"updateStrategy": {"type": daemon_set.paused}},
    }


def way_out(daemon_set: DaemonSet) -> str:
    meta, patch = daemon_set.metadata, msgspec.json.encode(ending(daemon_set, "")).decode()
    return (
        "To end the pause, which lets the controller replace the pods that are left, run: "
        f"kubectl -n {meta.namespace} patch daemonset {meta.name} -p '{patch}'"
    )
