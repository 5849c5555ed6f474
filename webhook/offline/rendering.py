"""What `render` prints: every document in install order, as admission would leave it."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from webhook.agents import tolerations
from webhook.objects.daemonset import DaemonSet
from webhook.objects.wire import Json, dig
from webhook.offline.bundle import Bundle
from webhook.offline.documents import Document, Place, install_rank
from webhook.rules.graph import Graph


class _Kept(NamedTuple):
    place: Place
    kind: str
    name: str
    text: str


class Rendering:
    """Keeps the documents as JSON, since they take about seven times the memory once parsed."""

    def __init__(self) -> None:
        self._kept: list[_Kept] = []

    def keeping(self, documents: Iterable[Document]) -> Iterator[Document]:
        for each in documents:
            text = json.dumps(each.content, ensure_ascii=False, separators=(",", ":"))
            self._kept.append(_Kept(each.place, each.kind, each.name, text))
            yield each

    def is_unicode(self) -> bool:
        """JSON input can hold half a surrogate pair, which YAML has no way to write."""
        try:
            return all(each.text.encode() for each in self._kept)
        except UnicodeEncodeError:
            return False

    def contents(self, bundle: Bundle, reverse: bool) -> Iterator[Json]:
        """One at a time, and without the annotation that calls tolerations ours."""
        graph = bundle.graph
        ordered = sorted(self._kept, key=lambda each: install_rank(each.kind, each.name, graph))
        for place, _, _, text in reversed(ordered) if reverse else ordered:
            content, daemon_set = json.loads(text), bundle.listed.get(place)
            yield _injected(graph, daemon_set, content) if daemon_set else content


def _injected(graph: Graph, daemon_set: DaemonSet, content: Json) -> Json:
    injection = tolerations.inject(graph, daemon_set)
    pod = dig(content, "spec", "template", "spec")
    if injection and pod and injection.tolerations != daemon_set.tolerations:
        written = dict(zip(daemon_set.tolerations, pod.get("tolerations") or (), strict=True))
        pod["tolerations"] = [
            written.get(each, msgspec.to_builtins(each)) for each in injection.tolerations
        ]
    return content
