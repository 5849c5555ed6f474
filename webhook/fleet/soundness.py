"""Whether a rule can do its job, which is its Ready condition."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from webhook.agents.tolerations import coming, lacking, may_change
from webhook.fleet.snapshot import Snapshot, node_objects_to_watch
from webhook.messages.wording import listing
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.taints import evicts
from webhook.rule_warnings.daemonsets import what_to_give
from webhook.rule_warnings.misspellings import namesake
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


class Soundness(NamedTuple):
    ready: bool
    reason: str
    message: str


class Obstacle(NamedTuple):
    """A kind of trouble that only the leader can find out about."""

    reason: str
    lead: str

    def key(self, rule: Rule) -> str:
        return f"{rule.name}: {self.lead}"

    def of(self, snapshot: Snapshot, rule: Rule, key: str = "") -> Soundness | None:
        """A command, and a new leader until it has tried for itself, repeat the rule's status."""
        stored = snapshot.latest_rules.get(rule.name, rule).status.ready.message
        said = stored.removeprefix(self.lead) if stored.startswith(self.lead) else ""
        found = snapshot.obstacles.get(key or self.key(rule), said)
        return Soundness(False, self.reason, self.lead + found) if found else None


NO_TEST_RIGHTS = Obstacle("MissingRights", "We may not run tests in that namespace. Run: ")
JOB_REFUSED = Obstacle("JobRefused", "The API server refuses the test's Job: ")
NO_REPLACE_RIGHTS = Obstacle(
    "MissingRights",
    "Failed nodes stay held. To have them replaced, set the chart value replacement.enabled. "
    "We may not: ",
)
ENFORCED = Soundness(True, "Enforced", "The rule is in force.")


def soundness(snapshot: Snapshot, rule: Rule) -> Soundness:
    graph, daemon_sets = snapshot.graph, snapshot.daemon_sets
    if rule.defects:
        return Soundness(False, "Invalid", f"The rule is not enforced. {rule.defects[0]}")
    if rule.expires <= graph.now:
        return Soundness(True, "Expired", "The rule has expired and governs no node.")
    graph = graph.enforcing(rule)
    if rule.name in graph.in_force:
        if cyclic := graph.cyclic(rule):
            cycle = validation.cycle_fault("is on", graph.cycle(rule, cyclic[0]))
            return Soundness(False, "Cycle", f"The rule {cycle}")
        if older := [each.name for each in graph.rivals(rule) if each.precedence < rule.precedence]:
            conflict = validation.conflict_fault(rule, older)
            return Soundness(
                False, "Conflict", f"The rule {conflict} Until then the older governs."
            )
    if missing := graph.missing(rule):
        return Soundness(
            False, "MissingDependency", f"The rule {validation.missing_fault(graph, missing)}"
        )
    if absent := [each.key for each in rule.spec.daemon_sets if each.key not in daemon_sets]:
        meant = namesake(absent[0], daemon_sets)
        advice = f"Did you mean {meant}?" if meant else "Create it, or correct daemonSets."
        message = f"DaemonSet {listing(absent)} does not exist. {advice}"
        return Soundness(False, "MissingDaemonSet", message)
    required = rule.pods.required
    if empty := [str(each) for each in required if not each.keys and each.require != "WhereItRuns"]:
        message = f"No DaemonSet is left for {listing(empty)}. Create one, or correct the selector."
        return Soundness(False, "MissingDaemonSet", message)
    for each in node_objects_to_watch([rule]):
        if cause := each.unserved(snapshot.observe(graph.now)):
            message = f"No node can pass, as {cause.text}. {cause.next_step}"
            return Soundness(False, "MissingAPI", message)
    if held_up := _held_up(snapshot, rule) or _test_trouble(snapshot, rule):
        return held_up
    if exposed := _would_evict(snapshot, rule):
        message = (
            f"The taint is added to no running node, as it would evict {listing(exposed)}. "
            + _way_to_safety(replace(snapshot, graph=graph), exposed[0])
        )
        return Soundness(False, "AwaitingTolerations", message)
    if not rule.spec.suspend and (stuck := _left_lacking(graph, daemon_sets, rule)):
        return Soundness(False, "MissingTolerations", what_to_give(graph, stuck))
    if rule.replaces and (no_rights := NO_REPLACE_RIGHTS.of(snapshot, rule)):
        return no_rights
    if rule.spec.dry_run:
        return Soundness(True, "DryRun", "The rule only reports, in status.dryRunResults.")
    if rule.spec.suspend:
        return Soundness(True, "Suspended", "The rule's gate is open.")
    if rule.deleting:
        dependents = listing(graph.dependents(rule.name)) or "none"
        return Soundness(True, "Terminating", f"The rule stays for its dependents: {dependents}.")
    return ENFORCED


def _held_up(snapshot: Snapshot, rule: Rule) -> Soundness | None:
    for key in (each.key for each in rule.spec.daemon_sets):
        daemon_set = snapshot.daemon_sets[key]
        if daemon_set.paused:
            kind = Obstacle("RolloutPaused", f"DaemonSet {key} is still paused: ")
        else:
            kind = Obstacle("MissingTolerations", f"DaemonSet {key} cannot get its tolerations: ")
        found = kind.of(snapshot, rule, key)
        if found and (daemon_set.paused or coming(snapshot.graph, daemon_set)):
            return found
    return None


def _test_trouble(snapshot: Snapshot, rule: Rule) -> Soundness | None:
    if not rule.test.used:
        return None
    for cause in rule.test.causes(Node(""), snapshot.observe(snapshot.graph.now)):
        return Soundness(False, "MissingPodTemplate", f"{cause.text}. {cause.next_step}")
    return NO_TEST_RIGHTS.of(snapshot, rule) or JOB_REFUSED.of(snapshot, rule)


def _would_evict(snapshot: Snapshot, rule: Rule) -> list[str]:
    """A dry-run rule adds no tolerations, so name only the DaemonSets that never would get any."""
    if not (evicts(rule.gate) and rule.name in snapshot.graph.dry_runs):
        return snapshot.at_risk.get(rule.gate, [])
    trial = snapshot.graph.enforcing(rule)
    keys = replace(snapshot, graph=trial).at_risk.get(rule.gate, [])
    return [key for key in keys if not may_change(trial, snapshot.daemon_sets[key])]


def _way_to_safety(snapshot: Snapshot, key: str) -> str:
    graph, daemon_set = snapshot.graph, snapshot.daemon_sets[key]
    if lacking(graph, daemon_set) and not may_change(graph, daemon_set):
        return what_to_give(graph, daemon_set)
    if not graph.manages_daemon_sets:
        return "Replace its pods that lack the toleration, as the chart's manageDaemonSets is off."
    return (
        "We are adding the toleration. If this lasts, our log names the refusal: "
        "allow that write, or delete the pod that refuses it."
    )


def _left_lacking(
    graph: Graph, daemon_sets: Mapping[str, DaemonSet], rule: Rule
) -> DaemonSet | None:
    """A DaemonSet of the rule's that a gate keeps off new nodes, and that we may not change."""
    listings = graph.in_force[rule.name].spec.daemon_sets if rule.name in graph.in_force else ()
    for each in listings:
        daemon_set = daemon_sets.get(each.key)
        if daemon_set and not may_change(graph, daemon_set) and lacking(graph, daemon_set):
            return daemon_set
    return None
