"""The graph as people read it: rules by depth, each with what it comes after."""

from webhook.messages.wording import duration
from webhook.objects.wire import Wire
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_REQUIREMENTS = {"Never": " (not waited for)", "WhereItRuns": " (where it runs)"}


class Entry(Wire, frozen=True, omit_defaults=False):
    name: str
    depth: int
    gate: str
    selector: str
    after: list[str]
    missing: list[str]
    daemon_sets: list[str]
    waits_for: list[str]
    """Its signals other than `daemon_sets`."""
    notes: list[str]
    grace_period_seconds: int
    recheck_after: list[str]

    @property
    def timing(self) -> list[str]:
        recheck = ", ".join(self.recheck_after).lower() or "never"
        return [f"grace: {duration(self.grace_period_seconds)}", f"recheck: {recheck}"]


def by_depth(graph: Graph) -> list[Rule]:
    return sorted(graph.rules.values(), key=lambda rule: (graph.depth(rule), rule.name))


def outline(graph: Graph) -> list[Entry]:
    return [
        Entry(
            name=rule.name,
            depth=graph.depth(rule),
            gate=rule.gate,
            selector=str(rule.spec.node_selector),
            after=_after(graph.enforcing(rule), rule),
            missing=graph.missing(rule),
            daemon_sets=_listed(rule),
            waits_for=[words for signal in rule.signals for words in signal.summary()],
            notes=_notes(graph, rule),
            grace_period_seconds=rule.grace,
            recheck_after=list(rule.rechecks),
        )
        for rule in by_depth(graph)
    ]


def _listed(rule: Rule) -> list[str]:
    return [
        (f"{each} ({', '.join(each.members)})" if each.members else str(each))
        + _REQUIREMENTS.get(rule.pods.require(each), "")
        for each in rule.pods.daemon_sets
    ]


def _after(graph: Graph, rule: Rule) -> list[str]:
    """The rules that it names. For `"*"`, the last of those that it waits for."""
    after = set(rule.dependencies).difference(graph.missing(rule))
    if rule.runs_last and rule.name in graph.in_force:
        earlier = [each for gate in graph.waits_for(rule) for each in graph.gates[gate]]
        implied = 0
        for each in earlier:
            implied |= graph.upstream(each)
        after.update(each.name for each in earlier if not graph.bit[each.gate] & implied)
    return sorted(after)


def _notes(graph: Graph, rule: Rule) -> list[str]:
    notes = {
        "runs last": rule.runs_last,
        f"priority {rule.spec.priority}": rule.spec.priority != 0,
        f"stable for {rule.spec.stable_seconds}s": rule.spec.stable_seconds > 0,
        "released at its deadline": rule.spec.on_deadline == "Release",
        "replaces new nodes that fail": rule.replaces,
        "suspended": rule.spec.suspend,
        "dry run": rule.spec.dry_run,
        "expired": rule.expires <= graph.now,
        "terminating": rule.deleting,
        "invalid": bool(rule.defects),
        "on a cycle": rule.name in graph.in_force and bool(graph.cyclic(rule)),
    }
    return [note for note, applies in notes.items() if applies]
