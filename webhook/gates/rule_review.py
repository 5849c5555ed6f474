"""The verdict and the warnings on a rule that is being written, for the webhook and `check`."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from webhook.gates import backstop
from webhook.gates.daemonset_warnings import daemon_set_warnings
from webhook.gates.misspellings import Namesakes, misspelt_listings, unknown_go_signals
from webhook.gates.probe_warnings import probe_warnings
from webhook.messages.fault import Outcome
from webhook.messages.wording import listing, quoted
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.listings import resolved
from webhook.rules.order import GateSet
from webhook.rules.policy import PolicySpec
from webhook.rules.rule import Rule
from webhook.rules.trial import trial_of
from webhook.rules.validation import missing_fault, validate_rule


class Surroundings(NamedTuple):
    policy: PolicySpec
    known: Mapping[str, DaemonSet]
    """Every DaemonSet."""
    namesakes: Namesakes
    daemon_sets: Mapping[str, DaemonSet]
    """Those that will not simply be created with their tolerations."""
    together_with: Graph | None = None
    """All the rules, if this one is applied along with others to a cluster that has none."""
    lacking: Callable[[str], GateSet] | None = None
    """The gates of `together_with` that one of `daemon_sets` should tolerate and does not."""


def review_rule(rule: Rule, before: Graph, after: Graph, around: Surroundings) -> Outcome:
    """`after` is `before` with `rule` written."""
    outcome = validate_rule(rule, before, after, around.policy)
    if outcome.faults:
        return outcome
    graph = around.together_with or after
    warnings = [*outcome.warnings, *cautions(rule, graph)]
    warnings += misspelt_listings(rule, around.known, around.namesakes)
    warnings += probe_warnings(rule, graph, around.known, around.together_with is not None)
    if not around.together_with:
        listed = (around.known.get(each.key) for each in rule.spec.daemon_sets)
        warnings += [text for each in listed if each for text in unknown_go_signals(graph, each)]
    if around.daemon_sets and around.together_with:
        # The graph has its selectors resolved, unless a later definition has replaced it.
        last = graph.rules.get(rule.name, rule)
        written = last if last.written_spec == rule.written_spec else rule
        tried = trial_of(graph, written) if rule.spec.dry_run else graph
        warnings += daemon_set_warnings(rule, graph, tried, around.daemon_sets, around.lacking)
    elif around.daemon_sets:
        enforced = after.with_rule(rule.enforced()) if rule.spec.dry_run else after
        earlier, enforced = (resolved(each, around.daemon_sets) for each in (before, enforced))
        warnings += daemon_set_warnings(rule, earlier, enforced, around.daemon_sets)
    return outcome._replace(warnings=tuple(warnings))


def cautions(rule: Rule, graph: Graph) -> Iterator[str]:
    """What is allowed but probably not meant."""
    name = quoted(rule.name)
    if missing := graph.missing(rule):
        yield f"rule {name} {missing_fault(graph, missing)}"
    if rule.expires <= graph.now:
        yield f"rule {name} has expired and governs no node. Move expiresAt, or delete the rule."
    if not rule.spec.node_selector.possible:
        yield f"rule {name} can select no node, as its nodeSelector contradicts itself."
    if not rule.spec.node_selector.expressions:
        yield (
            f"rule {name} has an empty nodeSelector, so it holds every node, the control plane "
            "too. If you did not mean that, name a label."
        )
    if not rule.bootstrap_only and rule.gate.startswith(names.STARTUP_TAINT_PREFIX):
        yield (
            f"rule {name} is continuous, but Cluster Autoscaler takes a node with a startup-taint. "
            f"key for one that is still starting. Start the key with {names.STATUS_TAINT_PREFIX}."
        )
    awaited = rule.awaited_taint_keys
    others = graph.in_force.values() if any(key in graph.by_taint_key for key in awaited) else ()
    if owners := [each.name for each in others if each.taint.key in awaited]:
        yield (
            f"rule {name} waits for the taint of rule {listing(map(quoted, owners))} to go, which "
            "is not checked for cycles. Use dependsOn for that."
        )
    if not backstop.covers(rule):
        yield (
            f"rule {name} has too long a nodeSelector for the backstop, so its nodes can take work "
            "early while we are down. Give them a common label, and select on that."
        )
