"""Watches on collections such as CSINodes, each only for as long as a rule needs it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Raw

from webhook.cluster.client import Client
from webhook.cluster.watch import Watch
from webhook.cluster.watch_group import WatchGroup
from webhook.signals.signal import NodeObjects


class NodeObjectCache:
    def __init__(self, client: Client) -> None:
        self._decoders: dict[str, Callable[[Raw], Any]] = {}
        self._collections: WatchGroup[Any] = WatchGroup(
            lambda path: Watch(client, path, self._decoders[path]), self._publish
        )
        self.by_path: dict[str, Mapping[str, Any]] = {}
        """Half a list would look like an outage, so a collection is here only once it is whole."""
        self.node_listeners: list[Callable[[str], None]] = []
        self.coverage_listeners: list[Callable[[], None]] = []

    def follow(self, collections: Iterable[NodeObjects]) -> None:
        self._decoders = dict(collections)
        self._collections.follow(self._decoders)
        for path in self.by_path.keys() - self._decoders.keys():
            del self.by_path[path]

    async def filled(self) -> None:
        await self._collections.filled()

    def _publish(self, path: str, watch: Watch[Any]) -> None:
        self.by_path[path] = watch.items
        watch.listeners.append(self._changed)
        for listener in self.coverage_listeners:
            listener()

    def _changed(self, old: Any, new: Any) -> None:
        for listener in self.node_listeners:
            listener((new or old).key)
