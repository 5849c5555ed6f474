"""Whether a rule or a policy may be stored. Only what an edit adds is held against it."""

import itertools
from collections.abc import Iterator

from webhook.messages.fault import Fault, Outcome
from webhook.messages.wording import did_you_mean, listing, quoted, whole_listing
from webhook.objects import syntax
from webhook.rules.graph import Graph
from webhook.rules.policy import PolicySpec
from webhook.rules.rule import RUN_LAST, Rule
from webhook.signals.signal import RuleFacts

MAX_RULES = 1000
_MOST_COMPARED = 50

type Clash = tuple[Fault, list[str]]
"""A fault between rules, and their names."""


def validate_rule(rule: Rule, before: Graph, after: Graph, policy: PolicySpec) -> Outcome:
    """`after` is `before` with `rule` written."""
    old = before.rules.get(rule.name)
    if old is None and len(before.rules) >= MAX_RULES:
        return Outcome((too_many(rule.name),))
    known = {*_own_faults(old), *policy.violations(old)} if old else set()

    def fresh(faults: Iterator[Fault]) -> list[Fault]:
        return [fault.of(subject(rule.name)) for fault in faults if fault not in known]

    clashes = list(_clashes(rule, before, after))
    faults = fresh(_own_faults(rule)) + fresh(_immutable_faults(rule, old))
    faults += [fault for fault, _ in clashes]
    warnings: list[str] = []
    if rule.spec.dry_run:
        trial = _clashes(rule.enforced(), after, after.with_rule(rule.enforced()))
        latent = fresh(policy.violations(rule)) + [fault for fault, _ in trial]
        warnings += [f"without dryRun this would be refused: {fault}" for fault in latent]
    elif not rule.unreadable:
        if old and old.spec.dry_run:
            known.clear()
        faults += fresh(policy.violations(rule))
    involved = frozenset(name for _, names in clashes for name in names)
    return Outcome(tuple(faults), tuple(warnings), involved)


def subject(name: str) -> str:
    return f"rule {quoted(name)}"


def too_many(name: str) -> Fault:
    cause = f"is past the limit of {MAX_RULES} rules"
    return Fault("", cause, "Delete or merge some first.", subject(name))


def _own_faults(rule: Rule) -> Iterator[Fault]:
    yield from rule.defects
    if rule.unreadable:
        return
    for name in rule.dependencies:
        if not syntax.is_name(name):
            advice = f'Use a name or "{RUN_LAST}".'
            yield Fault("spec.dependsOn", f"{quoted(name)} cannot name a rule", advice)
    for signal in rule.signals:
        yield from signal.faults(RuleFacts(rule.bootstrap_only, rule.taint.key))


def _immutable_faults(rule: Rule, old: Rule | None) -> Iterator[Fault]:
    if old is None or old.unreadable or rule.unreadable:
        return
    advice = "Create a new rule with a higher priority, then delete this one."
    if rule.taint != old.taint:
        yield Fault("spec.taint", "it is immutable", advice)
    if rule.spec.enforcement_mode != old.spec.enforcement_mode:
        yield Fault("spec.enforcementMode", "it is immutable", advice)


def _clashes(rule: Rule, before: Graph, after: Graph) -> Iterator[Clash]:
    """A write can also close a cycle by resolving a name, or bring a deleted rule back."""
    for member in sorted(after.rules_on_cycles, key=lambda each: each is not rule):
        was = before.in_force.get(member.name)
        new = set(after.cyclic(member)).difference(before.cyclic(was) if was else ())
        if new:
            path = after.cycle(member, min(new))
            yield (
                cycle_fault("would form", path).of(subject(rule.name)),
                [r.name for r in after.rules_on_cycles],
            )
            break
    for member in after.in_force.values():
        was = before.in_force.get(member.name)
        if was is not member:
            known = {each.name for each in before.rivals(was)} if was else set()
            if rivals := [each.name for each in after.rivals(member) if each.name not in known]:
                yield conflict_fault(member, rivals).of(subject(member.name)), rivals


def cycle_fault(verb: str, path: list[str]) -> Fault:
    return Fault(
        "", f"{verb} a cycle: {' -> '.join(path)}", "Remove one of these dependsOn entries."
    )


def conflict_fault(rule: Rule, rivals: list[str]) -> Fault:
    return Fault(
        "",
        f"conflicts with {listing(map(quoted, rivals))}: both set {rule.gate} at priority "
        f"{rule.spec.priority}, and one node could match both",
        "Give this rule a higher priority, also if it replaces the other under a new name. Or make "
        "the selectors disjoint, and apply the other rule first: each is judged against what is "
        "stored.",
    )


def missing_fault(graph: Graph, names: list[str]) -> Fault:
    meant = did_you_mean(names[0], itertools.islice(graph.rules, _MOST_COMPARED))
    verb, them = ("does", "it") if len(names) == 1 else ("do", "them")
    return Fault(
        "",
        f"depends on {listing(map(quoted, names))}, which {verb} not exist",
        f"{meant} Joining nodes wait until you create {them} or correct dependsOn.".lstrip(),
    )


def deletion_warnings(name: str, graph: Graph) -> Iterator[str]:
    if dependents := graph.dependents(name):
        yield (
            f"rule {quoted(name)} stays Terminating, and enforced, while these depend on it: "
            f"{whole_listing(dependents, 'kubectl readiness graph')}. To open its gate now, set "
            "spec.suspend: true."
        )


def validate_policy(policy: PolicySpec, old: PolicySpec | None, graph: Graph) -> Outcome:
    known = set(old.faults()) if old else set()
    faults = tuple(fault.of("policy") for fault in policy.faults() if fault not in known)
    warnings = []
    if offenders := [name for name, rule in graph.rules.items() if any(policy.violations(rule))]:
        warnings.append(
            f"policy: these rules go against selectorKeys and stay in force: {listing(offenders)}. "
            "Edit them to comply."
        )
    pools = policy.node_aliases
    for index, pool in enumerate(pools):
        if any(pool.node_selector.overlaps(earlier.node_selector) for earlier in pools[:index]):
            warnings.append(
                f"policy: spec.nodeAliases[{index}] overlaps an earlier entry. "
                "A node that matches both gets its name from the earlier one."
            )
    return Outcome(faults, tuple(warnings))
