"""`daemonSets`: each has a Ready pod on the node."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import listing, quoted
from webhook.objects import names, syntax
from webhook.objects.node import Node
from webhook.objects.taints import Taint, untolerated
from webhook.objects.wire import Wire
from webhook.signals.signal import MET, SILENCE, Observations, Reading, Signal, all_of


class Listing(Wire, frozen=True, dict=True):
    namespace: str = ""
    name: str = ""
    inject_tolerations: bool = True

    @cached_property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class ReadyPods(Signal, frozen=True):
    daemon_sets: tuple[Listing, ...] = ()
    conditions: tuple[Wire, ...] = ()

    default_grace: ClassVar[int] = 300
    """Long enough for a rollout to replace the pod."""

    @property
    def used(self) -> bool:
        return bool(self.daemon_sets)

    @property
    def decides(self) -> bool:
        return bool(self.watched_daemon_sets)

    @cached_property
    def watched_daemon_sets(self) -> tuple[str, ...]:
        """In a rule with conditions, the DaemonSets get their turn and the conditions decide."""
        return () if self.conditions else tuple(each.key for each in self.daemon_sets)

    def faults(self, bootstrap_only: bool) -> Iterator[Fault]:
        for each in self.daemon_sets:
            if not (syntax.is_name(each.namespace) and syntax.is_name(each.name)):
                yield Fault(
                    "spec.daemonSets",
                    f"{quoted(each.key)} cannot name a DaemonSet",
                    "Give its namespace and name as kubectl shows them.",
                )

    def read(self, node: Node, seen: Observations) -> Reading:
        return all_of([_read(key, node, seen) for key in self.watched_daemon_sets])

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for each in self.daemon_sets:
            yield from _causes(each.key, node, seen)


def _read(key: str, node: Node, seen: Observations) -> Reading:
    if key not in seen.pods:
        return Reading(False, lacks_source=True)
    pods = seen.pods[key].on(node.name)
    if any(pod.ready for pod in pods):
        seconds = seen.daemon_sets[key].spec.min_ready_seconds if key in seen.daemon_sets else 0
        return Reading(True, min_stable=seconds) if seconds else MET
    return Reading(False, (key,)) if any(pod.started for pod in pods) else SILENCE


def _causes(key: str, node: Node, seen: Observations) -> Iterator[Cause]:
    daemon_set = seen.daemon_sets.get(key)
    namespace, _, name = key.partition("/")
    pods = seen.pods[key].on(node.name) if key in seen.pods else ()
    if daemon_set is None:
        yield Cause(f"DaemonSet {key} does not exist", "Create it, or correct the rule.")
    elif pods:
        if not any(pod.ready for pod in pods):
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
