"""What a dry-run rule would do if it were in force."""

from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.gates.verdict import Verdict
from webhook.messages.wording import quoted
from webhook.objects.node import Node
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.rules.steps import governing
from webhook.signals.signal import Observations


def trial_verdicts(graph: Graph, node: Node, seen: Observations) -> dict[str, Verdict | None]:
    """For each dry-run rule that selects the node. None where another rule would keep the gate."""
    found = {}
    for name, rule in graph.dry_runs.items():
        if rule.spec.node_selector.matches(node.labels):
            steps = governing(graph.trial_lineups[name], node.labels)
            verdict = evaluate(graph, node, seen, no_room, steps=steps)[rule.gate]
            found[name] = verdict if verdict.rule.name == name else None
    return found


def will(rule: Rule) -> str:
    """The start of a sentence on what a rule is about to do."""
    name = quoted(rule.name)
    return f"without dryRun, rule {name} would" if rule.spec.dry_run else f"rule {name} will"
