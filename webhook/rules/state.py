"""The one function that says where a node stands at each gate, and why."""

import math
from collections.abc import Callable, Container, Mapping
from enum import StrEnum

from msgspec import Struct

from webhook.rules.agents import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.model import Requirement, Rule
from webhook.rules.names import AWAITING_LABELS
from webhook.rules.node import Hold, Node
from webhook.rules.taints import Gate


class State(StrEnum):
    WAITING = "Waiting"
    ACTIVE = "Active"
    READY = "Ready"
    DEFERRED = "Deferred"


class Reason(StrEnum):
    BLOCKED = "Blocked"
    UNMET = "Unmet"
    MET = "Met"
    MARKED = "Bootstrapped"
    SUSPENDED = "Suspended"
    EXEMPT = "Exempt"
    GRACE_PERIOD = "GracePeriod"
    OVER_BUDGET = "OverBudget"
    MISSING_DAEMONSET = "MissingDaemonSet"
    UNPROTECTED = "AwaitingTolerations"


class World(Struct, frozen=True):
    """Everything beyond the rules and the node that a verdict depends on."""

    now: float
    ready_pods: Mapping[str, Container[str]] = {}
    """For each DaemonSet that exists, the nodes where it has a Ready pod."""
    has_budget: Callable[[Rule], bool] = lambda rule: True
    unprotected: Container[Gate] = frozenset()
    """NoExecute gates whose taint would still evict a pod that is meant to tolerate it."""


class Verdict(Struct, frozen=True, gc=False):
    rule: Rule
    state: State
    reason: Reason
    hold: Hold | None = None
    """Set when the taint is on."""
    overdue: bool = False
    unmet_since: float | None = None

    @property
    def changes_at(self) -> float:
        """When time alone gives another verdict."""
        if self.hold and not self.overdue:
            return self.hold.since + self.rule.spec.deadline_seconds + 1
        if self.reason is Reason.GRACE_PERIOD and self.unmet_since is not None:
            return self.unmet_since + self.rule.grace
        return math.inf


Verdicts = dict[Gate, Verdict]

# Looking a member up on an enum costs as much as the rest of a verdict.
_WAITING, _ACTIVE, _READY = State.WAITING, State.ACTIVE, State.READY
_BLOCKED, _UNMET, _MET, _MARKED = Reason.BLOCKED, Reason.UNMET, Reason.MET, Reason.MARKED


def evaluate(graph: Graph, node: Node, world: World, previous: Verdicts | None = None) -> Verdicts:
    """A verdict for each gate that is governed on `node`, upstream first.

    `previous` is the last result for this node, which is where a grace period is counted from.
    """
    verdicts = {}
    closed = 0
    for rule, bit, upstream, lacks_dependency in graph.governing(node.labels):
        verdict = judge(rule, node, world, lacks_dependency or upstream & closed != 0, previous)
        if verdict.state is not _READY:
            closed |= bit
        verdicts[rule.gate] = verdict
    return verdicts


def judge(
    rule: Rule, node: Node, world: World, blocked: bool, previous: Verdicts | None = None
) -> Verdict:
    """The verdict at one gate, which `rule` governs."""
    if rule.spec.suspend:
        return Verdict(rule, _READY, Reason.SUSPENDED)
    if node.exempt:
        return Verdict(rule, _READY, Reason.EXEMPT)
    if node.marks and rule.bootstrap_only and not rule.marks.isdisjoint(node.marks):
        return Verdict(rule, _READY, _MARKED)

    now, gate = world.now, rule.gate
    hold = node.record.held.get(gate)
    if hold is None:
        joining, tainted = is_joining(rule, node, now), gate in node.taints
        if joining or tainted:
            hold = Hold(int(now), joining, tainted)
    if not (hold and blocked) and is_met(rule, node, world):
        return Verdict(rule, _READY, _MET)

    since = None
    if hold is None:
        since = _unmet_since(rule, node, now, previous)
        if reason := _reason_to_defer(rule, world, since):
            return Verdict(rule, State.DEFERRED, reason, unmet_since=since)
        hold = Hold(int(now), cordon=rule.spec.cordon)
    # `since` is rounded down, so a whole second more makes sure that the deadline has passed.
    overdue = now >= hold.since + rule.spec.deadline_seconds + 1
    if blocked:
        return Verdict(rule, _WAITING, _BLOCKED, hold, overdue, since)
    return Verdict(rule, _ACTIVE, _UNMET, hold, overdue, since)


def is_joining(rule: Rule, node: Node, now: float) -> bool:
    """For a node with no hold on record. Once it has one, the record says."""
    if node.created is None:
        return True
    young = rule.created <= node.created and now - node.created <= rule.spec.deadline_seconds
    return (young or node.never_opened) and rule.gate not in node.record.passed


def is_met(rule: Rule, node: Node, world: World) -> bool:
    spec = rule.spec
    if not spec.conditions:
        return all(node.name in world.ready_pods.get(key, ()) for key in rule.deciding_daemon_sets)
    any_of = spec.condition_policy == "anyOf"
    for requirement in spec.conditions:
        if (status_of(requirement, node) == requirement.required_status) is any_of:
            return any_of
    return not any_of


def status_of(requirement: Requirement, node: Node) -> str:
    condition = node.conditions.get(requirement.type)
    return condition.status if condition else requirement.default_status or "Unknown"


def failing(rule: Rule, node: Node) -> list[Requirement]:
    return [each for each in rule.spec.conditions if status_of(each, node) != each.required_status]


def _unmet_since(rule: Rule, node: Node, now: float, previous: Verdicts | None) -> float:
    """Our own clock where we saw it happen. A reporter's timestamps only bridge a restart."""
    if previous is not None:
        before = previous.get(rule.gate)
        # The pods of a DaemonSet that has only just appeared are owed a whole grace period.
        if before is None or before.reason is Reason.MISSING_DAEMONSET:
            return now
        return before.unmet_since or now
    conditions = [node.conditions.get(each.type) for each in failing(rule, node)]
    times = [(each and each.since) or now for each in conditions]
    return min(now, max(rule.created, *times)) if times else now


def _reason_to_defer(rule: Rule, world: World, unmet_since: float) -> Reason | None:
    if any(key not in world.ready_pods for key in rule.deciding_daemon_sets):
        return Reason.MISSING_DAEMONSET
    if world.now < unmet_since + rule.grace:
        return Reason.GRACE_PERIOD
    if rule.gate in world.unprotected:
        return Reason.UNPROTECTED
    if rule.max_disrupted is not None and not world.has_budget(rule):
        return Reason.OVER_BUDGET
    return None


def served(graph: Graph, daemon_set: str, verdicts: Verdicts) -> list[Verdict]:
    """The verdicts at the gates that `daemon_set` serves and that are governed on this node."""
    gates = (rule.gate for rule in graph.listed_by.get(daemon_set, ()))
    return [verdicts[gate] for gate in gates if gate in verdicts]


def pod_must_wait(graph: Graph, daemon_set: str, verdicts: Verdicts) -> bool:
    """Whether a pod of `daemon_set` belongs behind the scheduling gate on this node."""
    found = served(graph, daemon_set, verdicts)
    return bool(found) and all(
        each.state is _WAITING and each.hold and each.hold.joining for each in found
    )


def pod_may_go(graph: Graph, daemon_set: str, node: Node, verdicts: Verdicts) -> bool:
    """A gated pod also waits for the go signal, and so for the write that lifts upstream taints."""
    return not pod_must_wait(graph, daemon_set, verdicts) and all(
        each.rule.go_signal in node.labels
        for each in served(graph, daemon_set, verdicts)
        if each.state is _ACTIVE and each.rule.go_signal
    )


def awaits_labels(graph: Graph, daemon_set: DaemonSet, node: Node) -> bool:
    """Whether a label that is still to come could put this DaemonSet's pod behind a gate."""
    pending = {taint.key for taint in node.taints.values()}.intersection(AWAITING_LABELS)
    if not pending or node.exempt or _labels_nodes(daemon_set):
        return False
    gates = [rule.gate for rule in graph.listed_by.get(daemon_set.key, ())]
    return not any(graph.governor(gate, node.labels) for gate in gates) and any(
        rule.spec.depends_on and rule.spec.node_selector.could_come_to_match(node.labels)
        for gate in gates
        for rule in graph.gates[gate]
    )


def _labels_nodes(daemon_set: DaemonSet) -> bool:
    """A cloud controller must not wait for its own work."""
    name = daemon_set.metadata.name
    return any(each.key in AWAITING_LABELS for each in daemon_set.tolerations) or any(
        part in name for part in ("cloud-controller", "cloud-node-manager", "cloud-provider")
    )
