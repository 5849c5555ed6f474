"""Names that lead nowhere, and what was probably meant."""

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property

from webhook.messages.wording import did_you_mean, quoted
from webhook.objects.daemonset import DaemonSet
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_MOST_COMPARED = 100


class Namesakes:
    """Finds the DaemonSet that a missing one was meant to be, without comparing every pair."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = keys

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        return {_letters(key.partition("/")[2]): key for key in self._keys}

    @cached_property
    def _by_namespace(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for namespace, _, name in (key.partition("/") for key in self._keys):
            found.setdefault(namespace, []).append(name)
        return found

    def closest(self, key: str) -> str | None:
        namespace, _, name = key.partition("/")
        if same := self._by_letters.get(_letters(name)):
            return same
        close = get_close_matches(
            name, self._by_namespace.get(namespace, [])[:_MOST_COMPARED], 1, 0.85
        )
        return f"{namespace}/{close[0]}" if close else None


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def misspelt_listings(rule: Rule, known: Container[str], namesakes: Namesakes) -> Iterator[str]:
    """A DaemonSet that is merely missing may be next in the same apply, and gets no warning."""
    for each in rule.spec.daemon_sets:
        if each.name and each.key not in known and (meant := namesakes.closest(each.key)):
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
