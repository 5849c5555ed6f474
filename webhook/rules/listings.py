"""Which DaemonSets each rule lists, once its selectors are held against those that exist."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from webhook.objects.daemonset import DaemonSet
from webhook.objects.selectors import Selector
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.ready_pods import Listing


def resolved(graph: Graph, daemon_sets: Mapping[str, DaemonSet]) -> Graph:
    """`graph`, in which each selector has become the names that it stands for."""
    changed = {}
    for name, rule in graph.rules.items():
        if not rule.defects and any(each.selector is not None for each in rule.spec.daemon_sets):
            rule = changed[name] = _with_members(graph.enforcing(rule), rule, daemon_sets)
        listed = (daemon_sets.get(each.key) for each in rule.spec.daemon_sets)
        if rule.go_signal and any(
            each and rule.go_signal in each.pod_spec.go_signals for each in listed
        ):
            changed[name] = replace(rule, tests_on_go_signal=True)
    return graph.with_rules(changed.values()) if changed else graph


def reported_as_managed(rules: Iterable[Rule]) -> bool:
    """Whether the server may change listed DaemonSets. A new rule has no status to say so yet."""
    return all(rule.status.manages_daemon_sets for rule in rules)


def _with_members(graph: Graph, rule: Rule, daemon_sets: Mapping[str, DaemonSet]) -> Rule:
    listings = tuple(
        each
        if each.selector is None
        else replace(each, members=_members(graph, rule, each, each.selector, daemon_sets))
        for each in rule.spec.daemon_sets
    )
    named = [each for each in listings if each.selector is None]
    named += [
        replace(each, name=name, selector=None, members=())
        for each in listings
        for name in each.members
    ]
    pods = replace(rule.pods, daemon_sets=listings)
    signals = tuple(pods if each is rule.pods else each for each in rule.signals)
    return replace(rule, spec=replace(rule.spec, daemon_sets=tuple(named)), signals=signals)


def _members(
    graph: Graph, rule: Rule, own: Listing, selector: Selector, daemon_sets: Mapping[str, DaemonSet]
) -> tuple[str, ...]:
    # A later rule that singles a DaemonSet out has the better claim.
    narrower = [
        theirs.selector
        for other in graph.in_force.values()
        if graph.upstream(other) & graph.bit[rule.gate]
        for theirs in other.spec.daemon_sets
        if theirs.selector and theirs.namespace == own.namespace
        if set(theirs.selector.expressions) > set(selector.expressions)
    ]
    found = (
        each.metadata.name
        for key, each in daemon_sets.items()
        if each.metadata.namespace == own.namespace
        and selector.matches(labels := each.metadata.labels or {})
        and key not in graph.listed_by
        and each.pod_spec.go_signals <= {rule.go_signal}
        and not any(theirs.matches(labels) for theirs in narrower)
    )
    return tuple(sorted(found))
