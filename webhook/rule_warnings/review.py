"""The warnings on a rule that is being written, for the webhook and `check`."""

from collections.abc import Iterator, Mapping

from webhook.gates import backstop
from webhook.messages.wording import listing, quoted
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import repels
from webhook.rule_warnings.daemonsets import daemon_set_warnings
from webhook.rule_warnings.misspellings import misspelt_listings
from webhook.rule_warnings.probes import dra_warnings, probe_warnings
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.rules.validation import missing_fault


def rule_warnings(
    rule: Rule, before: Graph, after: Graph, daemon_sets: Mapping[str, DaemonSet]
) -> Iterator[str]:
    """For a rule that is admitted. Both graphs are resolved, and `after` has the rule."""
    stored = after.rules.get(rule.name, rule)
    # In a file, a later definition can have replaced it.
    rule = stored if stored.written_spec == rule.written_spec else rule
    yield from cautions(rule, after)
    yield from misspelt_listings(rule, daemon_sets)
    yield from probe_warnings(rule, daemon_sets)
    yield from dra_warnings(rule, daemon_sets)
    yield from daemon_set_warnings(rule, before, after.enforcing(rule), daemon_sets)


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
    if rule.replaces and not repels(rule.gate):
        yield (
            f"rule {name} lets work onto its nodes, and onFailure: Replace spares any node that "
            "has been open. Use the effect NoSchedule."
        )
    if rule.replaces and rule.spec.on_deadline == "Release" and not rule.test.used:
        yield (
            f"rule {name} releases a node at its deadline, so onFailure: Replace never applies. "
            "Remove one of the two."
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
