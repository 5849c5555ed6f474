"""What a write means for the DaemonSets that rules list."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from webhook.gates import tolerations
from webhook.messages.wording import listing, quoted, whole_listing
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import Gate, untolerated
from webhook.rules.graph import Graph
from webhook.rules.order import GateSet
from webhook.rules.rule import Rule
from webhook.rules.trial import Trial

_SEE_ALL = "kubectl readiness graph"


def daemon_set_warnings(
    rule: Rule,
    before: Graph,
    after: Graph | Trial,
    daemon_sets: Mapping[str, DaemonSet],
    lacking_before: Callable[[str], GateSet] | None = None,
) -> Iterator[str]:
    """Looks only at the gates that the write can add to each DaemonSet, so as to stay linear.

    Whoever reviews many rules of one graph passes `lacking_gates` in it, with a memory.
    """
    if rule.name not in after.in_force:
        return
    manual: list[str] = []
    for key in sorted(key for key in daemon_sets if key in after.listed_by):
        daemon_set, among = daemon_sets[key], _added_gates(rule, before, after, key)
        if among is None and any(lister.name == rule.name for lister in after.listed_by[key]):
            yield from go_signal_warnings([rule], daemon_set)
        if lacking_before and after is before:
            lacking = lacking_before(key)
            if among is not None:
                lacking &= after.bit.get(rule.gate, 0)
        else:
            lacking = lacking_gates(after, daemon_set, among)
        if not lacking:
            continue
        if not tolerations.injects(after, key):
            manual.append(key)
        elif not tolerations.may_change(after, daemon_set):
            yield f"rule {quoted(rule.name)}: {what_to_give(after, daemon_set)}"
    if manual:
        yield (
            f"rule {quoted(rule.name)}: these DaemonSets lack tolerations and have "
            f"injectTolerations: false: {whole_listing(manual, _SEE_ALL)}. Give them their rule's "
            "status.tolerations."
        )


def lacking_gates(
    graph: Graph | Trial, daemon_set: DaemonSet, among: set[Gate] | None = None
) -> GateSet:
    needed = tolerations.needs(graph, daemon_set.key, among)
    return sum(graph.bit[gate] for gate in untolerated(daemon_set.tolerations, needed))


def _added_gates(rule: Rule, before: Graph, after: Graph | Trial, key: str) -> set[Gate] | None:
    """Those that the write can add to what the DaemonSet needs, or None for any."""
    gates = {rule.gate}
    for lister in after.listed_by[key]:
        if lister.name == rule.name or lister is not before.in_force.get(lister.name):
            return None
        if after is not before:
            gates.update(before.members(before.upstream(lister) & ~after.upstream(lister)))
    return gates


def what_to_give(graph: Graph | Trial, daemon_set: DaemonSet) -> str:
    """For a DaemonSet that lacks tolerations which we will not add."""
    gates = listing(dict.fromkeys(taint.gate for taint in tolerations.lacking(graph, daemon_set)))
    lack = f"DaemonSet {daemon_set.key} does not tolerate {gates}"
    if (operator := daemon_set.operator) and tolerations.injects(graph, daemon_set.key):
        return (
            f"{lack}, and {operator.kind} {quoted(operator.name)} owns it. Give that operator "
            "the status.tolerations of the rule that lists it, or set injectTolerations: true."
        )
    return f"{lack}, and has injectTolerations: false. Give it its rule's status.tolerations."


def go_signal_warnings(listers: Iterable[Rule], daemon_set: DaemonSet) -> Iterator[str]:
    for rule in listers:
        if not rule.bootstrap_only and rule.go_signal in daemon_set.pod_spec.go_signals:
            yield (
                f"DaemonSet {daemon_set.key} selects on the go signal of continuous rule "
                f"{quoted(rule.name)}, so its pod goes each time the rule is met, and the gate can "
                "flap. Make the rule bootstrap-only, or drop that selector."
            )
