"""What a write means for the DaemonSets that rules list."""

from collections.abc import Iterable, Iterator, Mapping

from webhook.agents import tolerations
from webhook.messages.wording import listing, quoted, whole_listing
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import untolerated
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_SEE_ALL = "kubectl readiness graph"


def daemon_set_warnings(
    rule: Rule, before: Graph, after: Graph, daemon_sets: Mapping[str, DaemonSet]
) -> Iterator[str]:
    """Of what a DaemonSet lacks, only what the write of `rule` has a part in."""
    if rule.name not in after.in_force:
        return
    manual: list[str] = []
    for key in sorted(after.listed_by.keys() & daemon_sets.keys()):
        daemon_set, listers = daemon_sets[key], after.listed_by[key]
        if is_own := any(each.name == rule.name for each in listers):
            yield from go_signal_warnings([rule], daemon_set)
            yield from _out_of_turn(after, rule, daemon_set)
        if tolerations.may_change(after, daemon_set):
            continue
        has_moved = is_own or any(_has_moved(each, before, after) for each in listers)
        needed = tolerations.needs(after, key, None if has_moved else [rule.gate])
        if not untolerated(daemon_set.tolerations, needed):
            continue
        if tolerations.injects(after, key):
            yield f"rule {quoted(rule.name)}: {what_to_give(after, daemon_set)}"
        else:
            manual.append(key)
    if manual:
        yield (
            f"rule {quoted(rule.name)}: these DaemonSets lack tolerations and have "
            f"{_setting(after)}: {whole_listing(manual, _SEE_ALL)}. Give them their rule's "
            "status.tolerations."
        )


def _setting(graph: Graph) -> str:
    """What keeps us from adding tolerations."""
    by_chart = "" if graph.manages_daemon_sets else ", as the chart's manageDaemonSets is off"
    return f"injectTolerations: false{by_chart}"


def _out_of_turn(graph: Graph, rule: Rule, daemon_set: DaemonSet) -> Iterator[str]:
    """With no scheduling gate, only a taint or a go signal makes an agent wait."""
    if graph.manages_daemon_sets or rule.go_signal in daemon_set.pod_spec.go_signals:
        return
    upstream = [e.taint for gate in graph.members(graph.upstream(rule)) for e in graph.gates[gate]]
    lacking = untolerated(daemon_set.tolerations, upstream)
    if skipped := sorted({taint.gate for taint in upstream}.difference(lacking)):
        yield (
            f"rule {quoted(rule.name)}: DaemonSet {daemon_set.key} tolerates {listing(skipped)}, "
            "and the chart's manageDaemonSets is off, so it can start before its turn. Narrow its "
            "tolerations to the rule's status.tolerations."
        )


def _has_moved(rule: Rule, before: Graph, after: Graph) -> bool:
    """Whether some gate has ceased to be upstream of it, and must now be tolerated."""
    return rule.name not in before.in_force or bool(before.upstream(rule) & ~after.upstream(rule))


def what_to_give(graph: Graph, daemon_set: DaemonSet) -> str:
    """For a DaemonSet that lacks tolerations which we will not add."""
    gates = listing(dict.fromkeys(taint.gate for taint in tolerations.lacking(graph, daemon_set)))
    lack = f"DaemonSet {daemon_set.key} does not tolerate {gates}"
    if (operator := daemon_set.operator) and tolerations.injects(graph, daemon_set.key):
        return (
            f"{lack}, and {operator.kind} {quoted(operator.name)} owns it. Give that operator "
            "the status.tolerations of the rule that lists it, or set injectTolerations: true."
        )
    return f"{lack}, and has {_setting(graph)}. Give it its rule's status.tolerations."


def go_signal_warnings(listers: Iterable[Rule], daemon_set: DaemonSet) -> Iterator[str]:
    for rule in listers:
        if not rule.bootstrap_only and rule.go_signal in daemon_set.pod_spec.go_signals:
            yield (
                f"DaemonSet {daemon_set.key} selects on the go signal of continuous rule "
                f"{quoted(rule.name)}, so its pod goes each time the rule is met, and the gate can "
                "flap. Make the rule bootstrap-only, or drop that selector."
            )
