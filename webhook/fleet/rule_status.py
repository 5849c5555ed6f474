"""A rule's status, as a function of the cluster and the counts."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.fleet.counts import FleetCounts
from webhook.fleet.snapshot import Snapshot
from webhook.gates import forecast
from webhook.gates.budget import Claim, Tally
from webhook.gates.daemonset_warnings import what_to_give
from webhook.gates.tolerations import lacking, may_change, to_tolerate
from webhook.gates.verdict import State, Verdict
from webhook.messages.wording import duration, listing
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.taints import Toleration, evicts
from webhook.objects.wire import Json, timestamp
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.ready_pods import ReadyPods

EVALUATIONS_SHOWN = 20


class Soundness(NamedTuple):
    ready: bool
    reason: str
    message: str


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
        meant = snapshot.namesakes.closest(absent[0])
        advice = f"Did you mean {meant}?" if meant else "Create it, or correct daemonSets."
        message = f"DaemonSet {listing(absent)} does not exist. {advice}"
        return Soundness(False, "MissingDaemonSet", message)
    pod_signals = (each for each in rule.signals if isinstance(each, ReadyPods))
    required = (each for signal in pod_signals for each in signal.required)
    if empty := [str(each) for each in required if not each.keys and each.require != "WhereItRuns"]:
        message = f"No DaemonSet is left for {listing(empty)}. Create one, or correct the selector."
        return Soundness(False, "MissingDaemonSet", message)
    if exposed := _would_evict(snapshot, rule):
        message = (
            f"The taint is added to no running node, as it would evict {listing(exposed)}. "
            + _way_to_safety(replace(snapshot, graph=graph), exposed[0])
        )
        return Soundness(False, "AwaitingTolerations", message)
    if not rule.spec.suspend and (stuck := _left_lacking(graph, daemon_sets, rule)):
        return Soundness(False, "MissingTolerations", what_to_give(graph, stuck))
    if rule.spec.dry_run:
        return Soundness(True, "DryRun", "The rule only reports, in status.dryRunResults.")
    if rule.spec.suspend:
        return Soundness(True, "Suspended", "The rule's gate is open.")
    if rule.deleting:
        dependents = listing(graph.dependents(rule.name)) or "none"
        return Soundness(True, "Terminating", f"The rule stays for its dependents: {dependents}.")
    return Soundness(True, "Enforced", "The rule is in force.")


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


def node_counts(rule: Rule, fleet: FleetCounts) -> dict[str, int]:
    counts = fleet.by_rule[rule.name] if not rule.spec.dry_run else Counter()
    by_state = {state.lower(): counts[state] for state in State}
    return {"selected": counts[Tally.SELECTED], **by_state, "overdue": counts[Tally.OVERDUE]}


def outlook(graph: Graph, rule: Rule, fleet: FleetCounts) -> str:
    """What is about to happen, which the counts do not show. Nothing, as a rule."""
    usage = fleet.by_rule[rule.name]
    if rule.name in graph.dry_runs:
        return f"without dryRun: {forecast.dry_run_results(rule, usage)['summary']}"
    parts = []
    if waiting := usage[Tally.IN_GRACE]:
        parts.append(
            f"{waiting} unmet, to be tainted within the budget after {duration(rule.grace)}"
        )
    if waiting := sum(count for key, count in usage.items() if isinstance(key, Claim)):
        parts.append(f"{waiting} to be tainted once the budget has room")
    return "; ".join(parts)


def rule_status(snapshot: Snapshot, rule: Rule, fleet: FleetCounts, now: float) -> Json:
    """The same facts give the same status, times included, so an unchanged one is not written."""
    graph, nodes, was = snapshot.graph, snapshot.nodes, rule.status.ready
    # `rule` has the latest status, but only the graph's copy has its selectors resolved.
    rule = graph.rules[rule.name]
    ready, reason, message = soundness(snapshot, rule)
    since = was.since if was.status == str(ready) else None
    status: Json = {
        "observedGeneration": rule.metadata.generation,
        "depth": graph.depth(rule),
        "nodes": node_counts(rule, fleet),
        "conditions": [
            {
                "type": "Ready",
                "status": str(ready),
                "reason": reason,
                "message": message,
                "observedGeneration": rule.metadata.generation,
                "lastTransitionTime": timestamp(since or now),
            }
        ],
    }
    if coming := outlook(graph, rule, fleet):
        status["outlook"] = coming
    if rule.go_signal:
        status["activeSelector"] = f"{rule.go_signal}=true"
    placed = graph.enforcing(rule)
    if rule.name in placed.in_force:
        gates = dict.fromkeys(taint.gate for taint in to_tolerate(placed, rule))
        status["tolerations"] = msgspec.to_builtins([Toleration.of(gate) for gate in gates])
    if rule.name in graph.dry_runs:
        status["dryRunResults"] = forecast.dry_run_results(rule, fleet.by_rule[rule.name])
    if held := fleet.held_longest(rule, EVALUATIONS_SHOWN):
        status["nodeEvaluations"] = [_evaluation(nodes[name], verdict) for name, verdict in held]
    return status


def _evaluation(node: Node, verdict: Verdict) -> Json:
    assert verdict.hold
    return {
        "nodeName": node.name,
        "taintStatus": "Present" if verdict.rule.gate in node.taints else "Absent",
        "cause": verdict.hold.why,
        "lastEvaluationTime": timestamp(verdict.hold.since),
        "conditionResults": [
            {
                **msgspec.to_builtins(replace(each, max_age_seconds=None)),
                "currentStatus": each.status_on(node),
            }
            for each in verdict.rule.conditions.conditions
        ],
    }
