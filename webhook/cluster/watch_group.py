"""Watches that start and stop as the rules need them."""

import asyncio
from collections.abc import Callable, Collection

from webhook.cluster.watch import Keyed, Watch


class WatchGroup[T: Keyed]:
    def __init__(self, make: Callable[[str], Watch[T]]) -> None:
        self._make = make
        self._fillings: dict[str, asyncio.Task[bool]] = {}
        self.watches: dict[str, Watch[T]] = {}

    def follow(self, wanted: Collection[str]) -> None:
        for name in self.watches.keys() - wanted:
            self.watches.pop(name).stop()
            self._fillings.pop(name).cancel()
        for name in set(wanted) - self.watches.keys():
            watch = self.watches[name] = self._make(name)
            watch.start()
            self._fillings[name] = asyncio.create_task(watch.filled.wait())

    async def filled(self) -> None:
        """A watch that is dropped meanwhile counts as filled."""
        if self._fillings:
            await asyncio.wait(self._fillings.values())
