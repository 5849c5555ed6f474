"""Which gates a DaemonSet must tolerate, and how it gets them without a needless restart."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import Gate, Taint, Toleration, evicts, tolerating
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


def to_tolerate(graph: Graph, rule: Rule, among: Iterable[Gate] | None = None) -> list[Taint]:
    """The taints that a pod working for `rule` can meet on a node and must not wait for.

    An upstream gate is always shallower than the rule, so "all but upstream" takes in every
    gate at the rule's depth or deeper, and the shallower ones on other branches.
    """
    upstream = graph.position[rule.name].upstream
    selector = rule.spec.node_selector
    awaited = {key for signal in rule.signals for key in signal.never_tolerated}
    taints = {
        other.taint: True
        for gate in sorted(graph.gates if among is None else among)
        if gate in graph.gates and not graph.bit[gate] & upstream
        for other in graph.gates[gate]
        if other.spec.node_selector.overlaps(selector) and not _is_waiver(graph, other)
        if other.taint.key not in awaited
    }
    return list(taints)


def _is_waiver(graph: Graph, rule: Rule) -> bool:
    """A waiver must restart nothing. Other suspended rules count, so that resuming does not."""
    return rule.spec.suspend and rule.spec.priority > graph.gates[rule.gate][-1].spec.priority


def needs(graph: Graph, daemon_set: str, among: Iterable[Gate] | None = None) -> list[Taint]:
    rules = [rule for rule in graph.listed_by.get(daemon_set, ()) if not _is_waiver(graph, rule)]
    taints = {taint for rule in rules for taint in to_tolerate(graph, rule, among)}
    return sorted(taints, key=lambda taint: (taint.gate, taint.value))


def needs_to_stay(graph: Graph, daemon_set: str) -> list[Taint]:
    """The part of `needs` without which a running pod would be evicted."""
    return needs(graph, daemon_set, [gate for gate in graph.gates if evicts(gate)])


def injects(graph: Graph, daemon_set: str) -> bool:
    """An operator fights edits whichever rule they are for, so one `false` is enough."""
    return all(
        listing.inject_tolerations is not False
        for rule in graph.listed_by.get(daemon_set, ())
        for listing in rule.spec.daemon_sets
        if listing.key == daemon_set
    )


class Injection(NamedTuple):
    tolerations: tuple[Toleration, ...]
    added: list[Gate]


def inject(
    graph: Graph, new: DaemonSet, old: DaemonSet | None = None, same_template: bool = False
) -> Injection | None:
    """The tolerations that `new` should be stored with, or None to leave it alone.

    `same_template` says that the two differ in nothing but tolerations. Unless the owner changed
    their own, the stored list is then kept as it is, order and leftovers included.
    """
    if not injects(graph, new.key):
        return None
    ours = new.added | (old.added if old else frozenset())
    base = tuple(each for each in new.tolerations if each not in ours)
    if (
        old
        and same_template
        and base == tuple(each for each in old.tolerations if each not in ours)
    ):
        kept = old.tolerations
    else:
        kept = base
    result = tolerating(kept, needs(graph, new.key))
    added = [f"{each.key}:{each.effect}" for each in set(result) - set(base)]
    return Injection(result, sorted(added))
