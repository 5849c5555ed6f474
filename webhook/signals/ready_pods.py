"""`daemonSets`: each has a Ready pod on the node."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import counted, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.objects.pod import Pod
from webhook.objects.selectors import Selector
from webhook.objects.wire import Wire
from webhook.signals.pod_causes import pod_causes
from webhook.signals.signal import MET, SILENCE, Observations, Reading, RuleFacts, Signal, all_of

_REQUIREMENTS = ("Always", "WhereItRuns", "Never")


class Listing(Wire, frozen=True, dict=True):
    namespace: str = ""
    name: str = ""
    inject_tolerations: bool | None = None
    selector: Selector | None = None
    require: str = ""
    members: tuple[str, ...] = ()
    """The names that `selector` stands for. `rules.listings` fills these in."""

    @cached_property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        named = (self.name,) if self.selector is None else self.members
        return tuple(f"{self.namespace}/{name}" for name in named)

    @property
    def is_optional(self) -> bool:
        """Whether its DaemonSets are needed only on the nodes that they run on."""
        return self.selector is not None or self.require == "WhereItRuns"

    def __str__(self) -> str:
        return self.key if self.selector is None else f"{self.namespace}/{{{self.selector}}}"


class ReadyPods(Signal, frozen=True):
    daemon_sets: tuple[Listing, ...] = ()
    conditions: tuple[Wire, ...] = ()

    corrected_by_kubelet: ClassVar[bool] = True

    @property
    def used(self) -> bool:
        return bool(self.daemon_sets)

    @property
    def decides(self) -> bool:
        return bool(self.required)

    def require(self, listing: Listing) -> str:
        """By default, the DaemonSets of a rule with conditions only get their turn."""
        return listing.require or ("Never" if self.conditions else "Always")

    @cached_property
    def required(self) -> tuple[Listing, ...]:
        return tuple(each for each in self.daemon_sets if self.require(each) != "Never")

    @cached_property
    def watched_daemon_sets(self) -> tuple[str, ...]:
        return tuple(key for each in self.required for key in each.keys)

    @property
    def terms(self) -> object:
        return sorted((str(each), each.require == "WhereItRuns") for each in self.required)

    @cached_property
    def optional_agents(self) -> list[str]:
        """The DaemonSets that it waits for only where they run."""
        return [key for each in self.required if each.is_optional for key in each.keys]

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        field = "spec.daemonSets"
        for text, count in Counter(map(str, self.daemon_sets)).items():
            if count > 1:
                yield Fault(field, f"{quoted(text)} is listed more than once", "Keep one.")
        for each in self.daemon_sets:
            if bool(each.name) == (each.selector is not None):
                has = "both a name and" if each.name else "neither a name nor"
                advice = "Give one of the two. selector: {} means all of them."
                yield Fault(field, f"an entry has {has} a selector", advice)
            elif not (syntax.is_name(each.namespace) and syntax.is_name(each.name or "any")):
                advice = "Give its namespace and name as kubectl shows them."
                yield Fault(field, f"{quoted(str(each))} cannot name a DaemonSet", advice)
            yield from syntax.selector_faults(field, each.selector or Selector())
            if each.require not in ("", *_REQUIREMENTS):
                advice = f"Use {' or '.join(_REQUIREMENTS)}."
                yield Fault(field, f"require: {quoted(each.require)} is unknown", advice)

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        for each in self.required:
            known = [seen.daemon_sets[key] for key in each.keys if key in seen.daemon_sets]
            if known and each.require != "WhereItRuns":
                left_out = [node.name for node in nodes if not any(d.targets(node) for d in known)]
                if left_out:
                    yield Cause(
                        f"DaemonSet {each} does not run on {counted(len(left_out), 'node')} that "
                        f"it selects, such as {left_out[0]}, which can never meet it",
                        "Set require: WhereItRuns, or narrow the nodeSelector.",
                    )

    def evidence(self, node: Node, seen: Observations) -> dict[str, str]:
        return {key: f"{pod.run:x}" for key, pod in self._ready(node, seen)}

    def leftovers(self, node: Node, seen: Observations) -> dict[str, str]:
        born = math.inf if node.created is None else node.created
        return {key: f"{pod.run:x}" for key, pod in self._ready(node, seen) if pod.created < born}

    def _ready(self, node: Node, seen: Observations) -> Iterator[tuple[str, Pod]]:
        for key in self.watched_daemon_sets:
            yield from ((key, pod) for pod in _pods(key, node, seen) if pod.ready)

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        return all_of([_read(each, node, seen, stale) for each in self.required])

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        # If none of them runs here, that is the likeliest reason why another signal is unmet.
        none_runs = not any(_needed(each, node, seen) for each in self.daemon_sets)
        for each in self.daemon_sets:
            needed = _needed(each, node, seen)
            for key in each.keys if none_runs and each.name else needed:
                yield from pod_causes(key, node, seen)
            if not needed and each in self.required and not _read(each, node, seen, ()).met:
                yield Cause(
                    f"no DaemonSet of {each} runs on this node",
                    f"Check their node selectors: kubectl -n {each.namespace} get daemonsets",
                )


def _pods(key: str, node: Node, seen: Observations) -> tuple[Pod, ...]:
    return seen.pods[key].on(node.name) if key in seen.pods else ()


def _needed(
    listing: Listing, node: Node, seen: Observations, stale: Container[str] = ()
) -> Sequence[str]:
    if not listing.is_optional:
        return listing.keys
    if later := [gate for gate in node.taints if gate in stale]:
        node = node.without_taint(*later)
    return [
        key
        for key in listing.keys
        if _pods(key, node, seen)
        or key not in seen.daemon_sets
        or seen.daemon_sets[key].targets(node)
    ]


def _read(listing: Listing, node: Node, seen: Observations, stale: Container[str]) -> Reading:
    readings = [_read_one(key, node, seen, stale) for key in _needed(listing, node, seen, stale)]
    if not readings and listing.require != "WhereItRuns":
        return SILENCE if listing.keys else Reading(False, lacks_source=True)
    # The label that makes one of the others run here may be still to come.
    undecided = len(readings) < len(listing.keys) and node.awaits_labels
    return all_of([*readings, SILENCE] if undecided else readings)


def _read_one(key: str, node: Node, seen: Observations, stale: Container[str]) -> Reading:
    if key not in seen.pods:
        return Reading(False, lacks_source=True)
    pods = () if key in stale else seen.pods[key].on(node.name)
    if any(pod.ready for pod in pods):
        seconds = seen.daemon_sets[key].spec.min_ready_seconds if key in seen.daemon_sets else 0
        return Reading(True, min_stable=seconds) if seconds else MET
    is_unplaced = key in seen.daemon_sets and any(pod.unschedulable for pod in pods)
    if is_unplaced and seen.daemon_sets[key].pod_spec.go_signals and not node.unopened:
        return Reading(False, no_room=True)
    return Reading(False, (key,)) if any(pod.started for pod in pods) else SILENCE
