"""What a rule would do if it were in force: for dry-run results and for warnings on apply."""

from collections.abc import Iterator, Mapping

from webhook.rules import tolerations
from webhook.rules.agents import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.model import Rule
from webhook.rules.node import Node
from webhook.rules.state import Reason, Verdict
from webhook.rules.taints import untolerated
from webhook.rules.wire import Json
from webhook.rules.wording import counted, duration, listing, quoted


def effects(rule: Rule, node: Node, verdict: Verdict | None) -> Iterator[str]:
    """What to count for one selected node, given a verdict reached with no budget in the way."""
    yield "affected"
    if any(each.type not in node.conditions for each in rule.spec.conditions):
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
            f"{_subject(rule)} {'taint and cordon' if rule.spec.cordon else 'taint'} "
            f"{'' if exact else 'up to '}{counted(taken_out, 'node')} in service"
            + (f", if still unmet after {duration(rule.grace)}" if rule.grace else "")
            + (f"; maxDisrupted defers {deferred} more." if deferred else ".")
        )


def unknown_warning(rule: Rule) -> str:
    return (
        f"rule {quoted(rule.name)}: there was no time to count the nodes that it taints. "
        "Preview it alone with --dry-run=server."
    )


def daemon_set_warnings(
    rule: Rule, before: Graph, after: Graph, daemon_sets: Mapping[str, DaemonSet]
) -> Iterator[str]:
    """Looks only at the gates that the write can add to each DaemonSet, so as to stay linear."""
    restarted: list[str] = []
    manual: list[str] = []
    for key in sorted(after.listed_by.keys() & daemon_sets.keys()):
        among = {rule.gate}
        for lister in after.listed_by[key]:
            if lister is not before.in_force.get(lister.name):
                among.update(after.gates)
            else:
                was, now = before.position[lister.name], after.position[lister.name]
                among.update(before.members(was.upstream & ~now.upstream))
        if untolerated(daemon_sets[key].tolerations, tolerations.needs(after, key, among)):
            (restarted if tolerations.injects(after, key) else manual).append(key)
    if restarted:
        yield f"{_subject(rule)} restart these DaemonSets to add tolerations: {listing(restarted)}."
    if manual:
        yield (
            f"rule {quoted(rule.name)}: these DaemonSets lack tolerations and have "
            f"injectTolerations: false: {listing(manual)}. Give them their rule's "
            "status.tolerations."
        )


def _subject(rule: Rule) -> str:
    name = quoted(rule.name)
    return f"without dryRun, rule {name} would" if rule.spec.dry_run else f"rule {name} will"
