"""What a rule would do if it were in force: for dry-run results and for warnings on apply."""

from collections.abc import Iterator, Mapping

from webhook.gates.verdict import Reason, Verdict
from webhook.messages.wording import counted, duration, quoted
from webhook.objects.node import Node
from webhook.objects.wire import Json
from webhook.rules.rule import Rule


def effects(rule: Rule, node: Node, verdict: Verdict | None) -> Iterator[str]:
    """What to count for one selected node, given a verdict reached with no budget in the way."""
    yield "affected"
    if any(each.type not in node.conditions for each in rule.conditions.conditions):
        yield "risky"
    if verdict is None or verdict.rule.name != rule.name:
        return
    tainted, hold = rule.gate in node.taints, verdict.hold
    if hold and hold.joining:
        if not tainted:
            yield "to_hold"
        return
    yield "in_service"
    if tainted:
        yield "out" if hold else "to_lift"
    elif hold or verdict.reason is Reason.GRACE_PERIOD:
        yield "to_take_out"


def _within_budget(rule: Rule, counts: Mapping[str, int]) -> int:
    return max(0, min(counts["to_take_out"], rule.budget(counts["in_service"]) - counts["out"]))


def dry_run_results(rule: Rule, counts: Mapping[str, int]) -> Json:
    taken_out = _within_budget(rule, counts)
    to_add, deferred = counts["to_hold"] + taken_out, counts["to_take_out"] - taken_out
    parts = [
        f"{counted(to_add, 'taint')} to add",
        f"{counts['to_lift']} to remove",
        *([f"{deferred} deferred by maxDisrupted"] if deferred else []),
        *([f"{counted(counts['risky'], 'node')} without a condition"] if counts["risky"] else []),
    ]
    return {
        "affectedNodes": counts["affected"],
        "taintsToAdd": to_add,
        "taintsToRemove": counts["to_lift"],
        "riskyOperations": counts["risky"],
        "summary": ", ".join(parts),
    }


def taint_warnings(rule: Rule, counts: Mapping[str, int], exact: bool) -> Iterator[str]:
    if counts["to_take_out"]:
        taken_out = _within_budget(rule, counts)
        deferred = counts["to_take_out"] - taken_out
        yield (
            f"{will(rule)} {'taint and cordon' if rule.spec.cordon else 'taint'} "
            f"{'' if exact else 'up to '}{counted(taken_out, 'node')} in service"
            + (f", if still unmet after {duration(rule.grace)}" if rule.grace else "")
            + (f"; maxDisrupted defers {deferred} more." if deferred else ".")
        )


def unknown_warning(rule: Rule) -> str:
    return (
        f"rule {quoted(rule.name)}: there was no time to count the nodes that it taints. "
        "Preview it alone with --dry-run=server."
    )


def will(rule: Rule) -> str:
    """The start of a sentence on what a rule is about to do."""
    name = quoted(rule.name)
    return f"without dryRun, rule {name} would" if rule.spec.dry_run else f"rule {name} will"
