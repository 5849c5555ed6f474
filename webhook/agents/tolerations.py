"""Which gates a DaemonSet must tolerate, and how it gets them without a needless restart."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import Gate, Taint, Toleration, evicts, tolerating, untolerated
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

WRITER = f"{names.APP}-pause"


def to_tolerate(graph: Graph, rule: Rule, among: Collection[Gate] | None = None) -> list[Taint]:
    """The taints that a pod working for `rule` can meet on a node and must not wait for.

    An upstream gate is always shallower than the rule, so "all but upstream" takes in every
    gate at the rule's depth or deeper, and the shallower ones on other branches.
    """
    awaited, upstream = rule.awaited_taint_keys, graph.upstream(rule)
    others = graph.overlapping(rule.spec.node_selector, among)
    taints = {
        other.taint: True
        for other in sorted(others, key=lambda other: other.gate)
        if not graph.bit[other.gate] & upstream and not _is_waiver(graph, other)
        if other.taint.key not in awaited
    }
    return list(taints)


def _is_waiver(graph: Graph, rule: Rule) -> bool:
    """A waiver must change no DaemonSet. Other suspended rules count, so resuming needs none."""
    return rule.spec.suspend and rule.spec.priority > graph.gates[rule.gate][-1].spec.priority


def needs(graph: Graph, daemon_set: str, among: Collection[Gate] | None = None) -> list[Taint]:
    """`to_tolerate` for all the rules that list it."""
    listers = (rule for rule in graph.listed_by.get(daemon_set, ()) if not _is_waiver(graph, rule))
    taints = {taint for rule in listers for taint in to_tolerate(graph, rule, among)}
    return sorted(taints, key=lambda taint: (taint.gate, taint.value))


def needs_to_stay(graph: Graph, daemon_set: str) -> list[Taint]:
    """The part of `needs` without which a running pod would be evicted."""
    return needs(graph, daemon_set, [gate for gate in graph.gates if evicts(gate)])


def _choices(graph: Graph, daemon_set: str) -> set[bool | None]:
    """What the rules that list it say in `injectTolerations`, unless the chart overrules them."""
    if not graph.manages_daemon_sets:
        return {False}
    return {
        listing.inject_tolerations
        for rule in graph.listed_by.get(daemon_set, ())
        for listing in rule.spec.daemon_sets
        if listing.key == daemon_set
    }


def injects(graph: Graph, daemon_set: str) -> bool:
    """An operator fights edits whichever rule they are for, so one `false` is enough."""
    return False not in _choices(graph, daemon_set)


def may_change(graph: Graph, daemon_set: DaemonSet) -> bool:
    """Whether we may start a change, and not only add to one that the owner makes.

    An operator may compare its pods' hashes itself, and drain a node over one that differs.
    """
    choices = _choices(graph, daemon_set.key)
    return False not in choices and (daemon_set.operator is None or True in choices)


def lacking(graph: Graph, daemon_set: DaemonSet) -> list[Taint]:
    needed = needs(graph, daemon_set.key)
    gates = set(untolerated(daemon_set.tolerations, needed))
    return [taint for taint in needed if taint.gate in gates]


def coming(graph: Graph, daemon_set: DaemonSet) -> list[Taint]:
    """The taints that we are about to have its template tolerate."""
    return lacking(graph, daemon_set) if may_change(graph, daemon_set) else []


def write_name(daemon_set: DaemonSet, taints: Iterable[Taint]) -> str:
    """The field manager under which the leader asks the webhook for these tolerations.

    It names them, so that a replica that knows of a newer rule adds nothing unrehearsed. It is not
    the name that earlier releases act on, as they would add them with no pause.
    """
    gates = sorted({taint.gate for taint in taints})
    return names.hashed(WRITER, " ".join([daemon_set.key, *gates]))


class Injection(NamedTuple):
    tolerations: tuple[Toleration, ...]
    added: list[Gate]


def inject(
    graph: Graph,
    new: DaemonSet,
    old: DaemonSet | None = None,
    same_template: bool = False,
    writer: str = "",
) -> Injection | None:
    """The tolerations that `new` should be stored with, or None to leave it alone.

    Ours stay as they are stored, order and leftovers included, so that going back to an earlier
    manifest gives the template that its pods still have. Only our own, rehearsed write adds to
    them. Where we may make no such write, an owner's change of the template does.

    `same_template` says that the two differ in nothing but tolerations.
    """
    if not injects(graph, new.key):
        return None
    ours = new.added | (old.added if old else frozenset())
    # A client that replaces the object drops our annotation, so only an empty one is a claim.
    if (new.metadata.annotations or {}).get(names.ADDED_TOLERATIONS) == "":
        ours -= set(new.tolerations)
    base = tuple(each for each in new.tolerations if each not in ours)
    if old is None:
        result = tolerating(base, needs(graph, new.key))
    elif (taints := coming(graph, old)) and writer == write_name(old, taints):
        # In the order that a DaemonSet gets when it is created, in case it is ever made again.
        result = tolerating(base, sorted(old.added_taints + taints, key=lambda each: each.gate))
    else:
        same_own = base == tuple(each for each in old.tolerations if each not in ours)
        result = old.tolerations if same_own else tolerating(base, old.added_taints)
        if not ((same_template and same_own) or may_change(graph, new)):
            result = tolerating(result, needs(graph, new.key))
    added = [f"{each.key}:{each.effect}" for each in set(result) - set(base)]
    return Injection(result, sorted(added))
