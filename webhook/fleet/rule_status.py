"""A rule's status, as a function of the cluster and the counts."""

import msgspec
from msgspec.structs import replace

from webhook.agents.tolerations import to_tolerate
from webhook.fleet.counts import FleetCounts
from webhook.fleet.replacement import has_failed
from webhook.fleet.snapshot import Snapshot
from webhook.fleet.soundness import soundness
from webhook.fleet.tallies import Tally
from webhook.gates.verdict import State, Verdict
from webhook.messages.wording import counted, duration
from webhook.objects.node import Node
from webhook.objects.taints import Toleration
from webhook.objects.wire import Json, timestamp
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

EVALUATIONS_SHOWN = 20


def node_counts(rule: Rule, fleet: FleetCounts) -> dict[str, int]:
    counts = fleet.by_rule[rule.name]
    by_state = {state.lower(): counts[state] for state in State}
    return {"selected": sum(by_state.values()), **by_state, "overdue": counts[Tally.OVERDUE]}


def outlook(snapshot: Snapshot, rule: Rule, fleet: FleetCounts) -> str:
    """What is about to happen, which the counts do not show. Nothing, as a rule."""
    if rule.name in (graph := snapshot.graph).dry_runs:
        return f"without dryRun: {_dry_run_results(graph, rule, fleet)['summary']}"
    parts = []
    if waiting := fleet.by_rule[rule.name][Tally.IN_GRACE]:
        parts.append(
            f"{waiting} unmet, to be tainted within the budget after {duration(rule.grace)}"
        )
    if waiting := sum(fleet.budgets.claims(rule.name).values()):
        parts.append(f"{waiting} to be tainted once the budget has room")
    if rule.replaces and (waiting := _unreplaced(snapshot, rule, fleet)):
        parts.append(
            f"{waiting} not replaced, as the allowance is used up. Find the cause, then edit "
            "the rule to fill it"
        )
    return "; ".join(parts)


def _unreplaced(snapshot: Snapshot, rule: Rule, fleet: FleetCounts) -> int:
    allowance = snapshot.latest_rules.get(rule.name, rule).allowance
    held = () if allowance.left else fleet.held_longest(rule, len(fleet.entries))
    failed = (node for name, verdict in held if has_failed(node := snapshot.nodes[name], verdict))
    return sum(not (node.replacement_requested or allowance.paid_for(node.uid)) for node in failed)


def _dry_run_results(graph: Graph, rule: Rule, fleet: FleetCounts) -> Json:
    counts, taken_out = fleet.by_rule[rule.name], fleet.budgets.would_grant(graph, rule.name)
    to_add, risky = counts[Tally.TO_HOLD] + taken_out, counts[Tally.RISKY]
    deferred = sum(fleet.budgets.claims(rule.name).values()) - taken_out
    parts = [
        f"{counted(to_add, 'taint')} to add",
        f"{counts[Tally.TO_LIFT]} to remove",
        *([f"{deferred} deferred by maxDisrupted"] if deferred else []),
        *([f"{counted(risky, 'node')} without a condition"] if risky else []),
    ]
    return {
        "affectedNodes": counts[Tally.AFFECTED],
        "taintsToAdd": to_add,
        "taintsToRemove": counts[Tally.TO_LIFT],
        "riskyOperations": risky,
        "summary": ", ".join(parts),
    }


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
        "effective": rule.effective,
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
    if coming := outlook(snapshot, rule, fleet):
        status["outlook"] = coming
    if not graph.manages_daemon_sets:
        status["manageDaemonSets"] = False
    if rule.go_signal:
        status["activeSelector"] = f"{rule.go_signal}=true"
    placed = graph.enforcing(rule)
    if rule.name in placed.in_force:
        gates = dict.fromkeys(taint.gate for taint in to_tolerate(placed, rule))
        status["tolerations"] = msgspec.to_builtins([Toleration.of(gate) for gate in gates])
    if rule.name in graph.dry_runs:
        status["dryRunResults"] = _dry_run_results(graph, rule, fleet)
    if held := fleet.held_longest(rule, EVALUATIONS_SHOWN):
        status["nodeEvaluations"] = [_evaluation(nodes[name], verdict) for name, verdict in held]
    return status


def _evaluation(node: Node, verdict: Verdict) -> Json:
    assert verdict.hold
    return {
        "nodeName": node.name,
        "taintStatus": "Present" if verdict.rule.gate in node.taints else "Absent",
        "cause": verdict.hold.cause,
        "lastEvaluationTime": timestamp(verdict.hold.since),
        "conditionResults": [
            {
                **msgspec.to_builtins(replace(each, max_age_seconds=None)),
                "currentStatus": each.status_on(node),
            }
            for each in verdict.rule.conditions.conditions
        ],
    }
