"""Which DaemonSets each rule lists, once its selectors are held against those that exist."""

from collections.abc import Mapping

from msgspec.structs import replace

from webhook.objects.daemonset import DaemonSet
from webhook.objects.selectors import Selector
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.ready_pods import Listing, ReadyPods

_Index = dict[tuple[str, tuple[str, str | None] | None], list[DaemonSet]]
"""The DaemonSets of a namespace that have a label, or with None all of them."""


def resolved(graph: Graph, daemon_sets: Mapping[str, DaemonSet]) -> Graph:
    """`graph`, in which each selector has become the names that it stands for."""
    index: _Index = {}
    for each in daemon_sets.values():
        for label in (None, *(each.metadata.labels or {}).items()):
            index.setdefault((each.metadata.namespace, label), []).append(each)
    selecting = [rule for rule in graph.in_force.values() if _selectors(rule)]
    changed = {}
    for name, rule in graph.rules.items():
        if not rule.defects and _selectors(rule):
            rule = changed[name] = _with_members(graph.enforcing(rule), rule, selecting, index)
        listed = (daemon_sets.get(each.key) for each in rule.spec.daemon_sets)
        if rule.go_signal and any(
            each and rule.go_signal in each.pod_spec.go_signals for each in listed
        ):
            changed[name] = replace(rule, tests_on_go_signal=True)
    return graph.with_rules(changed.values()) if changed else graph


def _selectors(rule: Rule) -> list[tuple[str, Selector]]:
    listings = rule.spec.daemon_sets
    return [(each.namespace, each.selector) for each in listings if each.selector is not None]


def _candidates(index: _Index, namespace: str, selector: Selector) -> list[DaemonSet]:
    """A short list that has every DaemonSet which `selector` matches."""
    narrowed = (
        [each for value in values for each in index.get((namespace, (key, value)), ())]
        for key, (values, negated) in selector.allowed.items()
        if not negated and None not in values
    )
    return min(narrowed, key=len, default=index.get((namespace, None), []))


def _with_members(graph: Graph, rule: Rule, selecting: list[Rule], index: _Index) -> Rule:
    downstream = [
        each
        for other in selecting
        if other.name in graph.position
        and graph.position[other.name].upstream & graph.bit[rule.gate]
        for each in _selectors(other)
    ]

    def is_member(selector: Selector, daemon_set: DaemonSet) -> bool:
        labels, namespace = daemon_set.metadata.labels or {}, daemon_set.metadata.namespace
        return (
            selector.matches(labels)
            and daemon_set.key not in graph.listed_by
            and daemon_set.pod_spec.go_signals <= {rule.go_signal}
            # A later rule that singles it out has the better claim.
            and not any(
                where == namespace
                and theirs.matches(labels)
                and set(theirs.expressions) > set(selector.expressions)
                for where, theirs in downstream
            )
        )

    def filled(listing: Listing) -> Listing:
        if (selector := listing.selector) is None:
            return listing
        candidates = _candidates(index, listing.namespace, selector)
        found = (each for each in candidates if is_member(selector, each))
        return replace(listing, members=tuple(sorted(each.metadata.name for each in found)))

    listings = tuple(map(filled, rule.spec.daemon_sets))
    named = [each for each in listings if each.selector is None]
    named += [
        replace(each, name=name, selector=None, members=())
        for each in listings
        for name in each.members
    ]
    signals = [
        replace(each, daemon_sets=listings) if isinstance(each, ReadyPods) else each
        for each in rule.signals
    ]
    return replace(rule, spec=replace(rule.spec, daemon_sets=tuple(named)), signals=tuple(signals))
