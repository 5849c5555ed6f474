"""A rule's status, as a function of the graph and the ledger."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from webhook.rules import forecast, validation
from webhook.rules.agents import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.ledger import Ledger
from webhook.rules.model import Rule
from webhook.rules.node import Node
from webhook.rules.state import State, Verdict, status_of
from webhook.rules.taints import Toleration, evicts, untolerated
from webhook.rules.tolerations import injects, needs, to_tolerate
from webhook.rules.wire import Json, timestamp
from webhook.rules.wording import listing

EVALUATIONS_SHOWN = 20


class Soundness(NamedTuple):
    ready: bool
    reason: str
    message: str


def soundness(graph: Graph, rule: Rule, daemon_sets: Mapping[str, DaemonSet]) -> Soundness:
    if rule.defects:
        return Soundness(False, "Invalid", f"The rule is not enforced. {rule.defects[0]}")
    if rule.expires <= graph.now:
        return Soundness(True, "Expired", "The rule has expired and governs no node.")
    graph = graph.trials.get(rule.name, graph)
    if rule.name in graph.in_force:
        if cyclic := graph.cyclic(rule):
            cycle = validation.cycle_text(graph.cycle(rule, cyclic[0]))
            return Soundness(False, "Cycle", f"The rule is on {cycle}")
        if older := [each.name for each in graph.rivals(rule) if each.precedence < rule.precedence]:
            conflict = validation.conflict_text(rule, older)
            return Soundness(
                False, "Conflict", f"The rule {conflict} Until then the older governs."
            )
    if missing := graph.missing(rule):
        return Soundness(False, "MissingDependency", f"The rule {validation.missing_text(missing)}")
    if absent := [each.key for each in rule.spec.daemon_sets if each.key not in daemon_sets]:
        message = f"DaemonSet {listing(absent)} does not exist. Create it, or correct daemonSets."
        return Soundness(False, "MissingDaemonSet", message)
    if exposed := _left_exposed(graph, rule, daemon_sets):
        message = (
            f"The taint is added to no running node, as it would evict {listing(exposed)}. "
            "Give that DaemonSet its rule's status.tolerations."
        )
        return Soundness(False, "AwaitingTolerations", message)
    if rule.spec.dry_run:
        return Soundness(True, "DryRun", "The rule only reports, in status.dryRunResults.")
    if rule.spec.suspend:
        return Soundness(True, "Suspended", "The rule's gate is open.")
    if rule.deleting:
        dependents = listing(graph.dependents(rule.name)) or "none"
        return Soundness(True, "Terminating", f"The rule stays for its dependents: {dependents}.")
    return Soundness(True, "Enforced", "The rule is in force.")


def _left_exposed(graph: Graph, rule: Rule, daemon_sets: Mapping[str, DaemonSet]) -> list[str]:
    """The DaemonSets that lack a toleration for an evicting gate and will not get it from us."""
    return [
        key
        for key in (graph.listed_by if evicts(rule.gate) else ())
        if key in daemon_sets
        and not injects(graph, key)
        and untolerated(daemon_sets[key].tolerations, needs(graph, key, [rule.gate]))
    ]


def node_counts(rule: Rule, ledger: Ledger) -> dict[str, int]:
    counts = ledger.counts[rule.name]
    by_state = {state.lower(): counts[state] for state in State}
    return {"selected": counts["selected"], **by_state, "overdue": counts["overdue"]}


def rule_status(
    graph: Graph,
    rule: Rule,
    ledger: Ledger,
    nodes: Mapping[str, Node],
    daemon_sets: Mapping[str, DaemonSet],
    now: float,
) -> Json:
    """The same facts give the same status, times included, so an unchanged one is not written."""
    ready, reason, message = soundness(graph, rule, daemon_sets)
    was = rule.status.ready
    since = was.since if was.status == str(ready) else None
    status: Json = {
        "observedGeneration": rule.metadata.generation,
        "depth": graph.depth(rule),
        "nodes": node_counts(rule, ledger),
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
    if rule.go_signal:
        status["activeSelector"] = f"{rule.go_signal}=true"
    placed = graph.trials.get(rule.name, graph)
    if rule.name in placed.in_force:
        gates = dict.fromkeys(taint.gate for taint in to_tolerate(placed, rule))
        status["tolerations"] = msgspec.to_builtins([Toleration.of(gate) for gate in gates])
    if rule.name in graph.trials:
        status["dryRunResults"] = forecast.dry_run_results(rule, ledger.counts[rule.name])
    if held := ledger.held_longest(rule, EVALUATIONS_SHOWN):
        status["nodeEvaluations"] = [_evaluation(nodes[name], verdict) for name, verdict in held]
    return status


def _evaluation(node: Node, verdict: Verdict) -> Json:
    assert verdict.hold
    return {
        "nodeName": node.name,
        "taintStatus": "Present" if verdict.rule.gate in node.taints else "Absent",
        "lastEvaluationTime": timestamp(verdict.hold.since),
        "conditionResults": [
            {**msgspec.to_builtins(each), "currentStatus": status_of(each, node)}
            for each in verdict.rule.spec.conditions
        ],
    }
