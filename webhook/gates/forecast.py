"""What a dry-run rule would do if it were in force."""

from collections.abc import Iterator
from enum import StrEnum

from webhook.gates import budget
from webhook.gates.budget import Claim, Usage
from webhook.gates.evaluate import judge
from webhook.gates.subject import Subject, Upstream
from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.messages.wording import counted, quoted
from webhook.objects.node import Node
from webhook.objects.wire import Json
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


class Effect(StrEnum):
    AFFECTED = "affected"
    RISKY = "risky"
    """The node lacks one of the rule's conditions."""
    TO_HOLD = "to hold"
    TO_LIFT = "to lift"


def trial_verdict(graph: Graph, rule: Rule, subject: Subject, verdicts: Verdicts) -> Verdict | None:
    """Its verdict on a node that it selects, or None where another rule would keep the gate.

    Judging that gate alone, beside the real `verdicts`, costs no more than an enforced rule does.
    """
    if rule.gate in verdicts and verdicts[rule.gate].rule.precedence < rule.precedence:
        return None
    upstream = verdicts.keys() - {rule.gate} if rule.runs_last else graph.named(rule)
    blocked = bool(graph.missing(rule)) or any(
        verdicts[gate].state is not State.READY for gate in upstream if gate in verdicts
    )
    return judge(rule.without_grace, subject, Upstream(unready=blocked))


def effects(rule: Rule, node: Node, verdict: Verdict | None) -> Iterator[Effect]:
    yield Effect.AFFECTED
    if any(each.type not in node.conditions for each in rule.conditions.conditions):
        yield Effect.RISKY
    if verdict and verdict.tainted != (rule.gate in node.taints):
        yield Effect.TO_HOLD if verdict.tainted else Effect.TO_LIFT


def dry_run_results(rule: Rule, usage: Usage) -> Json:
    taken_out, risky = budget.grantable(rule, usage), usage[Effect.RISKY]
    to_add = usage[Effect.TO_HOLD] + taken_out
    deferred = sum(count for key, count in usage.items() if isinstance(key, Claim)) - taken_out
    parts = [
        f"{counted(to_add, 'taint')} to add",
        f"{usage[Effect.TO_LIFT]} to remove",
        *([f"{deferred} deferred by maxDisrupted"] if deferred else []),
        *([f"{counted(risky, 'node')} without a condition"] if risky else []),
    ]
    return {
        "affectedNodes": usage[Effect.AFFECTED],
        "taintsToAdd": to_add,
        "taintsToRemove": usage[Effect.TO_LIFT],
        "riskyOperations": risky,
        "summary": ", ".join(parts),
    }


def will(rule: Rule) -> str:
    """The start of a sentence on what a rule is about to do."""
    name = quoted(rule.name)
    return f"without dryRun, rule {name} would" if rule.spec.dry_run else f"rule {name} will"
