"""Which DaemonSets each rule lists, once its selectors are held against those that exist."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from webhook.objects.daemonset import DaemonSet
from webhook.objects.selectors import Expression, Selector
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.rules.trial import Trial, trial_of
from webhook.signals.ready_pods import Listing, ReadyPods

_Index = dict[tuple[str, tuple[str, str | None] | None], list[DaemonSet]]
"""The DaemonSets of a namespace that have a label, or with None all of them."""


class _Claims:
    """The selectors by which rules list DaemonSets, found by any one of their expressions."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._with: dict[
            tuple[str, Expression | None], dict[frozenset[Expression], list[Rule]]
        ] = {}
        for rule in rules:
            for namespace, selector in _selectors(rule):
                whole = frozenset(selector.expressions)
                for each in (None, *whole):
                    self._with.setdefault((namespace, each), {}).setdefault(whole, []).append(rule)

    def narrower(self, namespace: str, selector: Selector) -> Iterator[tuple[Rule, Selector]]:
        """Those that have all the expressions of `selector`, and more."""
        own = frozenset(selector.expressions)
        shortest = min((self._with.get((namespace, each), {}) for each in (None, *own)), key=len)
        for whole, rules in shortest.items():
            if whole > own:
                theirs = Selector(match_expressions=tuple(whole))
                yield from ((rule, theirs) for rule in rules)


def resolved(graph: Graph, daemon_sets: Mapping[str, DaemonSet]) -> Graph:
    """`graph`, in which each selector has become the names that it stands for."""
    index: _Index = {}
    for each in daemon_sets.values():
        for label in (None, *(each.metadata.labels or {}).items()):
            index.setdefault((each.metadata.namespace, label), []).append(each)
    claims = _Claims(graph.in_force.values())
    changed = {}
    for name, rule in graph.rules.items():
        if not rule.defects and _selectors(rule):
            tried = trial_of(graph, rule) if name in graph.dry_runs else graph
            rule = changed[name] = _with_members(tried, rule, claims, index)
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


def _with_members(graph: Graph | Trial, rule: Rule, claims: _Claims, index: _Index) -> Rule:
    def is_member(daemon_set: DaemonSet, selector: Selector, better: list[Selector]) -> bool:
        labels = daemon_set.metadata.labels or {}
        return (
            selector.matches(labels)
            and daemon_set.key not in graph.listed_by
            and daemon_set.pod_spec.go_signals <= {rule.go_signal}
            and not any(each.matches(labels) for each in better)
        )

    def filled(listing: Listing) -> Listing:
        if (selector := listing.selector) is None:
            return listing
        # A later rule that singles a DaemonSet out has the better claim.
        better = [
            theirs
            for other, theirs in claims.narrower(listing.namespace, selector)
            if graph.upstream(other) & graph.bit[rule.gate]
        ]
        candidates = _candidates(index, listing.namespace, selector)
        found = (each for each in candidates if is_member(each, selector, better))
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
