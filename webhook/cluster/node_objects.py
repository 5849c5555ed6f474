"""Watches on collections such as CSINodes, each only for as long as a rule needs it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from webhook.cluster.client import Client
from webhook.cluster.watch import Watch
from webhook.signals.signal import NodeObjects


class NodeObjectCache:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._watches: dict[str, tuple[Watch[Any], asyncio.Task[None]]] = {}
        self.by_path: dict[str, Mapping[str, Any]] = {}
        """Half a list would look like an outage, so a collection is here only once it is whole."""
        self.node_listeners: list[Callable[[str], None]] = []
        self.coverage_listeners: list[Callable[[], None]] = []

    def follow(self, collections: Iterable[NodeObjects]) -> None:
        wanted = dict(collections)
        for path in self._watches.keys() - wanted.keys():
            watch, filling = self._watches.pop(path)
            watch.stop()
            filling.cancel()
            self.by_path.pop(path, None)
        for path in wanted.keys() - self._watches.keys():
            watch = Watch(self._client, path, wanted[path])
            watch.start()
            self._watches[path] = watch, asyncio.create_task(self._publish(path, watch))

    async def filled(self) -> None:
        if fillings := [filling for _, filling in self._watches.values()]:
            await asyncio.wait(fillings)

    async def _publish(self, path: str, watch: Watch[Any]) -> None:
        await watch.filled.wait()
        self.by_path[path] = watch.items
        watch.listeners.append(self._changed)
        for listener in self.coverage_listeners:
            listener()

    def _changed(self, old: Any, new: Any) -> None:
        for listener in self.node_listeners:
            listener((new or old).key)
