"""Checking the nodes that have no news of their own, as after a change to the rules."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable


class Sweep:
    """It checks one node for each turn of the event loop, so that reviews never wait for it."""

    def __init__(
        self,
        nodes: Collection[str],
        check: Callable[[str], None],
        next_in_line: Callable[[], Iterable[str]],
    ) -> None:
        """`next_in_line` gives the nodes to check again once every node has been checked."""
        self._nodes, self._check, self._next_in_line = nodes, check, next_in_line
        self._requested = True
        self._unchecked: set[str] = set()
        # A request in the middle of a sweep puts the nodes that were checked at the back, so
        # that frequent requests starve no node.
        self._order: OrderedDict[str, None] = OrderedDict()
        self._wakeup = asyncio.Event()

    @property
    def complete(self) -> bool:
        """Whether every node has been checked since the last request."""
        return not self._requested and not self._unchecked

    def request(self) -> None:
        self._requested = True
        self._wakeup.set()

    def checked(self, name: str) -> None:
        self._unchecked.discard(name)
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            self._wakeup.clear()
            while self._requested or self._order:
                if self._requested:
                    self._unchecked = set(self._nodes)
                    self._order.update(dict.fromkeys(self._nodes))
                    self._requested = False
                else:
                    self._check(self._order.popitem(last=False)[0])
                await asyncio.sleep(0)
            for name in self._next_in_line() if self.complete else ():
                self._check(name)
                await asyncio.sleep(0)
            await self._wakeup.wait()
