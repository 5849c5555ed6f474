"""Names that lead nowhere, and what was probably meant."""

import itertools
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from webhook.messages.wording import did_you_mean, quoted
from webhook.objects.daemonset import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_MOST_COMPARED = 100


def namesake(key: str, known: Collection[str]) -> str | None:
    """The DaemonSet that a missing one was probably meant to be."""
    namespace, _, name = key.partition("/")
    names = [each.partition("/") for each in known]
    if same := [each for each in names if _letters(each[2]) == _letters(name)]:
        return "".join(same[0])
    neighbours = [other for where, _, other in names if where == namespace]
    close = get_close_matches(name, neighbours[:_MOST_COMPARED], 1, 0.85)
    return f"{namespace}/{close[0]}" if close else None


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace(".", "")


def misspelt_listings(rule: Rule, known: Collection[str]) -> Iterator[str]:
    """A DaemonSet that is merely missing may be next in the same apply, and gets no warning."""
    for each in rule.spec.daemon_sets:
        if each.name and each.key not in known and (meant := namesake(each.key, known)):
            yield (
                f"rule {quoted(rule.name)} lists DaemonSet {each.key}, which does not exist. "
                f"Did you mean {meant}?"
            )


def unknown_go_signals(graph: Graph, daemon_set: DaemonSet) -> Iterator[str]:
    for label in sorted(daemon_set.pod_spec.go_signals):
        rule = graph.by_go_signal.get(label)
        start = f"DaemonSet {daemon_set.key} selects on {quoted(label)}, which no node will get"
        if rule is None:
            candidates = itertools.islice(graph.by_go_signal, _MOST_COMPARED)
            advice = did_you_mean(label, candidates) or "Name a rule that exists after the slash."
            yield f"{start}. {advice}"
        elif not rule.go_signal:
            yield f'{start}, as rule {quoted(rule.name)} has no dependsOn. Add dependsOn: ["*"].'
