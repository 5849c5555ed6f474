"""Turning what happened to a node into Events and metrics.

It reads the changes that the watch reports, so that admission's taints and the reconciler's are
told in one place, and only once they are stored.
"""

from collections.abc import Callable

from webhook import metrics
from webhook.fleet.planner import Decision
from webhook.gates import plan
from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.messages.wording import duration, listing, printable
from webhook.metrics import timed_as
from webhook.objects.node import Node
from webhook.objects.record import NO_TROUBLE, contested_cause
from webhook.objects.states import Failed, failure_of
from webhook.objects.taints import Gate
from webhook.reconciler.events import Events
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_FAILURES_WORTH_AN_EVENT = 3


class Recorder:
    def __init__(self, events: Events, now: Callable[[], float]) -> None:
        self._events, self._now = events, now

    def node_changed(self, graph: Graph, old: Node | None, new: Node) -> None:
        old = old or Node(new.name)
        if old.taints != new.taints or old.record != new.record:
            self._tell_taints(graph, old, new)
        if len(new.marks) > len(old.marks):
            for step in graph.governing(new.labels):
                rule = step.rule
                if rule.mark in new.marks and rule.mark not in old.marks:
                    metrics.bootstrap_completed.labels(rule.name).inc()
                    if new.created and new.created >= rule.created:
                        age = self._now() - new.created
                        metrics.bootstrap_time.labels(timed_as(rule.name)).observe(age)

    def _tell_taints(self, graph: Graph, old: Node, new: Node) -> None:
        now = self._now()
        rules = {step.rule.gate: step.rule for step in graph.governing(new.labels)}
        added, adopted, removed = [], [], []
        was_held, is_held = old.record.held, new.record.held
        for gate, hold in is_held.items():
            trouble = new.record.troubles.get(gate, NO_TROUBLE)
            if hold.adopted and gate not in was_held:
                adopted.append(gate)
            elif trouble.contested(now) and trouble != old.record.troubles.get(gate):
                text = ". ".join(contested_cause(gate)[:2])
                self._events.add(new, "TaintContested", text, "Warning")
            elif gate in new.taints and gate not in old.taints:
                added.append(gate)
                _count(rules.get(gate), new, "add", now)
        for gate in old.taints.keys() - new.taints.keys() - is_held.keys():
            was = was_held.get(gate)
            if was or gate in rules:
                removed.append(gate)
                _count(rules.get(gate), new, "remove", now)
            if was and gate in rules:
                metrics.release.labels(timed_as(rules[gate].name)).observe(now - was.since)
                own = now - (was.turn or now)
                metrics.gate_time.labels(timed_as(rules[gate].name)).observe(own)
        for gate, state in new.record.gates.items():
            if isinstance(state, Failed) and state.failure != failure_of(old.record.state(gate)):
                # The test wrote part of this, and Events are read in terminals.
                message = printable(f"At {_described(gate, rules.get(gate))}, {state.failure}")
                self._events.add(new, "TestFailed", message, "Warning")
        for gate in new.record.released - old.record.released:
            message = f"Lifted taint {_described(gate, rules.get(gate))} at its deadline, unmet"
            self._events.add(new, "ReleasedAtDeadline", message, "Warning")
        for reason, verb, gates in (
            ("TaintAdded", "Added", added),
            ("TaintAdopted", "Adopted", adopted),
            ("TaintRemoved", "Removed", removed),
        ):
            if gates:
                named = (_described(gate, rules.get(gate)) for gate in sorted(gates))
                self._events.add(new, reason, f"{verb} taint {listing(named, 10)}")

    def decided(self, node: Node, decision: Decision, seconds: float) -> None:
        before, after = decision.earlier, decision.verdicts
        if decision.ran_out_of_aliases:
            message = "No alias is free. Add names to the policy's nodeAliases, or set hashSuffix."
            self._events.add(node, "AliasesExhausted", message, "Warning")
        for gate, verdict in after.items():
            was, rule = before.get(gate) if before else None, verdict.rule
            if before is None or verdict.state is not (was.state if was else State.READY):
                metrics.evaluation_time.labels(timed_as(rule.name)).observe(seconds / len(after))
                if verdict.state in (State.ACTIVE, State.DEFERRED):
                    for requirement in rule.conditions.failing(node):
                        metrics.condition_failures.labels(rule.name, requirement.type).inc()
            if verdict.overdue and not (was and was.overdue):
                self._events.add(node, "Overdue", _overdue_text(node, verdict), "Warning")

    def written(self, node: Node, wanted: Node) -> None:
        if plan.admission_missed(node, wanted):
            metrics.missed.inc()

    def write_failed(
        self, graph: Graph, node: Node, closed: Verdicts, error: Exception, failures: int
    ) -> None:
        for step in graph.governing(node.labels):
            gate = step.rule.gate
            if (tainted := gate in closed and closed[gate].tainted) != (gate in node.taints):
                reason = "AddTaintError" if tainted else "RemoveTaintError"
                metrics.failures.labels(step.rule.name, reason).inc()
        if failures == _FAILURES_WORTH_AN_EVENT:
            message = f"Cannot update the node, and will keep trying: {error}"
            self._events.add(node, "WriteFailed", message, "Warning")


def _described(gate: Gate, rule: Rule | None) -> str:
    return f'{gate} (rule "{rule.name}")' if rule else f"{gate} (no rule governs it)"


def _count(rule: Rule | None, node: Node, operation: str, now: float) -> None:
    if rule is None:
        return
    metrics.taint_operations.labels(rule.name, operation).inc()
    reported = [each.type for each in rule.conditions.conditions if each.type in node.conditions]
    if times := [since for each in reported if (since := node.conditions.changed_at(each))]:
        latency = metrics.reconciliation_latency.labels(timed_as(rule.name), f"{operation}_taint")
        latency.observe(max(0, now - max(times)))


def _overdue_text(node: Node, verdict: Verdict) -> str:
    rule = verdict.rule
    return (
        f'Rule "{rule.name}" has held the node for over {duration(rule.spec.deadline_seconds)}, '
        f"and still does. Run: kubectl readiness explain {node.name}"
    )
