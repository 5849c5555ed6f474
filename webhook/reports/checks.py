"""The checks of `status` that need only a snapshot."""

from collections.abc import Iterable, Mapping

from webhook.fleet.preview import doubts
from webhook.fleet.snapshot import Snapshot
from webhook.gates import backstop
from webhook.messages.wording import counted, listing, quoted
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import Pod
from webhook.objects.states import Grace, Held, HoldCause
from webhook.objects.wire import Json, Wire
from webhook.reports.causes import taint_troubles
from webhook.rules.rule import Rule


class Check(Wire, frozen=True, omit_defaults=False):
    name: str
    healthy: bool | None
    """None if the check could not be made, or has no answer yet."""
    detail: str


def rollout_check(daemon_sets: Mapping[str, DaemonSet], gated: Iterable[Pod]) -> Check:
    stalled = {
        pod.daemon_set: pod.node
        for pod in gated
        if pod.daemon_set in daemon_sets and daemon_sets[pod.daemon_set].rolling
    }
    if not stalled:
        return Check("rollouts", True, "none waits on a gated pod")
    where = listing(f"{key} (node {node})" for key, node in sorted(stalled.items()))
    detail = f"a gated pod counts against maxUnavailable of {where}. Free or delete that node."
    return Check("rollouts", False, detail)


def backstop_check(snapshot: Snapshot, policy_spec: Json | None) -> Check:
    """`policy_spec` is None if the policy or its binding does not exist."""
    if policy_spec is None:
        return Check("backstop", True, "off, so a node that joins while we are down can take work")
    policy, nodes = backstop.Policy.of(policy_spec, snapshot.graph), snapshot.nodes.values()
    if held := sorted(node.name for node in nodes if policy.holds(snapshot.graph, node)):
        detail = f"holds {counted(len(held), 'node')} that the server has not seen"
        return Check("backstop", False, f"{detail}: {listing(held)}. {backstop.WAYS_OUT}")
    if not backstop.is_current(policy_spec, snapshot.graph):
        return Check("backstop", None, "has yet to catch up with the rules")
    return Check("backstop", True, "on, and holds no node")


def signals_check(snapshot: Snapshot) -> Check:
    """A signal that no working node reports is more likely a typo than a fleet-wide fault."""
    working = [node for node in snapshot.nodes.values() if not node.unopened]
    found = [
        f"rule {quoted(name)}: {doubt.text}. {doubt.next_step}"
        for name, rule in snapshot.graph.in_force.items()
        if any(_is_held_for_silence(node, rule) for node in working)
        for doubt in doubts(rule, working, snapshot.observe(snapshot.graph.now))
    ]
    return Check("signals", not found, " ".join(found) or "none looks misspelt")


def _is_held_for_silence(node: Node, rule: Rule) -> bool:
    state = node.record.state(rule.gate)
    is_held = isinstance(state, Held) and state.hold.cause is HoldCause.SILENCE
    return is_held or isinstance(state, Grace)


def taints_check(snapshot: Snapshot, now: float) -> Check:
    """The time is passed in because a watched snapshot's own is that of the last rule change."""
    troubled = [
        (node.name, trouble)
        for node in snapshot.nodes.values()
        for trouble in taint_troubles(node, now)
    ]
    if not troubled:
        return Check("taints", True, "nothing fights us over them")
    names, first = sorted({name for name, _ in troubled}), min(troubled)[1]
    return Check("taints", False, f"on {listing(names)}: {first.text}. {first.next_step}")
