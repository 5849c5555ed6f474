"""Whether a rule or a policy may be stored. Only what an edit adds is held against it."""

from collections.abc import Collection, Container, Iterator

from webhook.rules import backstop, syntax
from webhook.rules.graph import Graph
from webhook.rules.model import RUN_LAST, Rule
from webhook.rules.outcome import Outcome
from webhook.rules.policy import PolicySpec
from webhook.rules.taints import Gate
from webhook.rules.wording import listing, quoted

MAX_RULES = 1000

Clash = tuple[str, list[str]]
"""A fault between rules, and their names."""


def validate_rule(rule: Rule, before: Graph, after: Graph, policy: PolicySpec) -> Outcome:
    """`after` is `before` with `rule` written."""
    old = before.rules.get(rule.name)
    if refusal := over_limit(rule.name, before.rules):
        return refusal
    known = {*_own_faults(old), *policy.violations(old)} if old else set()

    def fresh(faults: Iterator[str]) -> list[str]:
        return [f"rule {quoted(rule.name)}: {fault}" for fault in faults if fault not in known]

    clashes = list(_clashes(rule, before, after))
    faults = fresh(_own_faults(rule)) + fresh(_immutable_faults(rule, old))
    faults += [message for message, _ in clashes]
    warnings: list[str] = []
    if rule.spec.dry_run:
        trial = _clashes(rule.enforced(), after, after.with_rule(rule.enforced()))
        latent = fresh(policy.violations(rule)) + [message for message, _ in trial]
        warnings += [f"without dryRun this would be refused: {fault}" for fault in latent]
    elif not rule.unreadable:
        if old and old.spec.dry_run:
            known.clear()
        faults += fresh(policy.violations(rule))
    involved = frozenset(name for _, names in clashes for name in names)
    return Outcome(tuple(faults), tuple(warnings), involved)


def over_limit(name: str, stored: Collection[str]) -> Outcome | None:
    if name in stored or len(stored) < MAX_RULES:
        return None
    advice = "Delete or merge some first."
    return Outcome((f"rule {quoted(name)} is past the limit of {MAX_RULES} rules. {advice}",))


def may_clash(rules: list[Rule]) -> set[Gate]:
    """The only gates at which any of `rules`, written in any order, can fault another."""
    whole = Graph((rule.enforced() for rule in rules), now=0)
    if len(whole.rules) < len(rules):
        return {rule.gate for rule in rules}
    shared = {gate for gate, members in whole.gates.items() if len(members) > 1}
    return shared | {rule.gate for rule in whole.rules_on_cycles}


def _own_faults(rule: Rule) -> Iterator[str]:
    yield from rule.defects
    if rule.unreadable:
        return
    spec = rule.spec
    if not spec.node_selector.expressions:
        yield (
            "spec.nodeSelector: an empty selector would hold every node, the control plane too. "
            "Name a label, such as kubernetes.io/os: linux."
        )
    if rule.bootstrap_only and spec.condition_policy == "anyOf":
        yield (
            "spec.conditionPolicy: anyOf could pass a bootstrap-only gate for good on one "
            "condition. Use allOf, or enforcementMode: continuous."
        )
    for requirement in spec.conditions:
        if rule.bootstrap_only and requirement.default_status:
            yield (
                f"spec.conditions: defaultStatus on {quoted(requirement.type)} could pass a "
                "bootstrap-only gate before anything has reported. Remove it, or use "
                "enforcementMode: continuous."
            )
    for name in rule.dependencies:
        if not syntax.is_name(name):
            yield f'spec.dependsOn: {quoted(name)} cannot name a rule. Use a name or "{RUN_LAST}".'
    for each in spec.daemon_sets:
        if not (syntax.is_name(each.namespace) and syntax.is_name(each.name)):
            yield (
                f"spec.daemonSets: {quoted(each.key)} cannot name a DaemonSet. "
                "Give its namespace and name as kubectl shows them."
            )


def _immutable_faults(rule: Rule, old: Rule | None) -> Iterator[str]:
    if old is None or old.unreadable or rule.unreadable:
        return
    if rule.taint != old.taint:
        yield "spec.taint: it is immutable. Create a new rule, then delete this one."
    if rule.spec.enforcement_mode != old.spec.enforcement_mode:
        yield "spec.enforcementMode: it is immutable. Create a new rule, then delete this one."


def _clashes(rule: Rule, before: Graph, after: Graph) -> Iterator[Clash]:
    """A write can also close a cycle by resolving a name, or bring a deleted rule back."""
    name = quoted(rule.name)
    for member in sorted(after.rules_on_cycles, key=lambda each: each is not rule):
        was = before.in_force.get(member.name)
        new = set(after.cyclic(member)).difference(before.cyclic(was) if was else ())
        if new:
            path = after.cycle(member, min(new))
            yield (
                f"rule {name} would form {cycle_text(path)}",
                [r.name for r in after.rules_on_cycles],
            )
            break
    for member in after.in_force.values():
        was = before.in_force.get(member.name)
        if was is not member:
            known = {each.name for each in before.rivals(was)} if was else set()
            if rivals := [each.name for each in after.rivals(member) if each.name not in known]:
                yield f"rule {quoted(member.name)} {conflict_text(member, rivals)}", rivals


def cycle_text(path: list[str]) -> str:
    return f"a cycle: {' -> '.join(path)}. Remove one of these dependsOn entries."


def conflict_text(rule: Rule, rivals: list[str]) -> str:
    return (
        f"conflicts with {listing(map(quoted, rivals))}: both set {rule.gate} at priority "
        f"{rule.spec.priority}, and one node could match both. Make the selectors disjoint, "
        "or give one a higher priority."
    )


def missing_text(names: list[str]) -> str:
    return (
        f"depends on {listing(map(quoted, names))}, which does not exist. "
        "Joining nodes wait until you create it or correct dependsOn."
    )


def cautions(rule: Rule, graph: Graph, expected: Container[str] = ()) -> Iterator[str]:
    """What is allowed but probably not meant. Rules in `expected` are known to be on their way."""
    name = quoted(rule.name)
    if missing := [each for each in graph.missing(rule) if each not in expected]:
        yield f"rule {name} {missing_text(missing)}"
    if rule.expires <= graph.now:
        yield f"rule {name} has expired and governs no node. Move expiresAt, or delete the rule."
    if not rule.spec.node_selector.possible:
        yield f"rule {name} can select no node, as its nodeSelector contradicts itself."
    if not backstop.covers(rule):
        yield (
            f"rule {name} has too long a nodeSelector for the backstop, so its nodes can take work "
            "early while we are down. Give them a common label, and select on that."
        )


def deletion_warnings(name: str, graph: Graph) -> Iterator[str]:
    if dependents := graph.dependents(name):
        yield (
            f"rule {quoted(name)} stays Terminating, and enforced, while these depend on it: "
            f"{listing(dependents)}. To open its gate now, set spec.suspend: true."
        )


def validate_policy(policy: PolicySpec, old: PolicySpec | None, graph: Graph) -> Outcome:
    known = set(old.faults()) if old else set()
    faults = tuple(f"policy: {fault}" for fault in policy.faults() if fault not in known)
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
