"""Carrying a DaemonSet's running pods over to a template with more tolerations.

The DaemonSet controller leaves a pod alone if it has the current revision's hash, or the
template's generation. So each pod gets the tolerations and the next generation, then the template
changes, and then each pod gets the new hash.

If the owner changes the template first, that generation is theirs and the pods would miss their
rollout. Nothing has to be remembered to notice that: a revision is ours if all that it changes is
to add tolerations that we added.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile

import msgspec
from msgspec import Struct

from webhook.gates import tolerations
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import PodDocument
from webhook.objects.revisions import (
    GENERATION_LABEL,
    HASH_LABEL,
    PodRevision,
    Revision,
    pod_generation,
)
from webhook.objects.taints import Taint, Toleration, tolerating
from webhook.objects.wire import Json
from webhook.rules.graph import Graph

Labels = dict[str, str | None]


class History(Struct, frozen=True, dict=True):
    daemon_set: DaemonSet
    revisions: tuple[Revision, ...]
    """Newest first."""

    @cached_property
    def current(self) -> Revision | None:
        """None until the controller has dealt with the template."""
        newest = self.revisions[0] if self.revisions and self.daemon_set.observed else None
        tied = newest and any(each.number == newest.number for each in self.revisions[1:])
        if newest and not tied and newest.tolerations == self.daemon_set.tolerations:
            return newest
        return None

    @cached_property
    def extended(self) -> dict[str, Revision]:
        """By hash, the revisions that lack nothing of the current one but tolerations of ours."""
        if (current := self.current) is None:
            return {}
        now, ours = set(current.tolerations), self.daemon_set.added
        return {
            each.hash: each
            for each in self.revisions
            if each.rest == current.rest and now - ours <= set(each.tolerations) < now
        }

    @property
    def superseded(self) -> list[Revision]:
        """The revisions that `rollout undo` would go back to, only to find nothing to undo."""
        return list(takewhile(lambda each: each.hash in self.extended, self.revisions[1:]))


def new_pod(
    graph: Graph, owner: DaemonSet, pod: PodDocument
) -> tuple[tuple[Toleration, ...], Labels]:
    """The tolerations and further labels of a new pod, whose template we may be about to change."""
    own = pod.spec.tolerations
    if not tolerations.may_change(graph, owner):
        return own, {}
    complete = tolerating(own, tolerations.needs(graph, owner.key))
    generation = pod_generation(pod.metadata)
    carries = complete != own and owner.template_generation
    return complete, _ahead(generation) if carries and generation else {}


def _ahead(generation: int) -> Labels:
    """The labels that keep a pod of this generation up to date through the next one."""
    return {GENERATION_LABEL: str(generation + 1), names.CARRIED_LABEL: "true"}


def overtaken(daemon_set: DaemonSet, pods: Iterable[PodRevision]) -> dict[str, PodRevision]:
    """The carried pods whose generation has come, by our change or by the owner's."""
    generation = daemon_set.template_generation or 0
    return {pod.key: pod for pod in pods if pod.carried and (pod.generation or 0) <= generation}


def put_back(pod: PodRevision) -> Json:
    return _patch(pod, _behind(pod), pod.tolerations)


def next_patch(
    pod: PodRevision, history: History, coming: Sequence[Taint] = (), to_stay: Sequence[Taint] = ()
) -> Json | None:
    """The pod's next step, if it has one.

    The template is about to tolerate `coming`. Even an outdated pod must tolerate `to_stay`.
    """
    current, generation = history.current, history.daemon_set.template_generation
    labels: Labels = {}
    needed = list(to_stay)
    if pod.terminating or current is None:
        pass
    elif generation is not None and pod.generation is not None and pod.hash in history.extended:
        added = set(current.tolerations) - set(history.extended[pod.hash].tolerations)
        needed += [
            Taint(each.key, effect=each.effect) for each in current.tolerations if each in added
        ]
        labels = {
            HASH_LABEL: current.hash,
            GENERATION_LABEL: str(generation),
            names.CARRIED_LABEL: None,
        }
    elif pod.carried:
        if coming and generation and (pod.hash, pod.generation) == (current.hash, generation + 1):
            needed += coming
        else:
            labels = _behind(pod)
    elif coming and generation and _up_to_date(pod, current, generation):
        needed += coming
        labels = {HASH_LABEL: current.hash, **_ahead(generation)}
    complete = tolerating(pod.tolerations, needed)
    return _patch(pod, labels, complete) if labels or complete != pod.tolerations else None


def _up_to_date(pod: PodRevision, current: Revision, generation: int) -> bool:
    """A controller that gives its pods no generation would take no notice of ours."""
    return pod.generation == generation or (pod.generation is not None and pod.hash == current.hash)


def _behind(pod: PodRevision) -> Labels:
    generation = str(pod.generation - 1) if pod.generation else None
    return {GENERATION_LABEL: generation, names.CARRIED_LABEL: None}


def _patch(pod: PodRevision, labels: Labels, complete: tuple[Toleration, ...]) -> Json:
    patch: Json = {"metadata": {"resourceVersion": pod.version, "labels": labels}}
    if complete != pod.tolerations:
        patch["spec"] = {"tolerations": msgspec.to_builtins(list(complete))}
    return patch
