"""Checking the nodes that have no news of their own, as after a change to the rules."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable

_LINE_PAUSE_SECONDS = 0.01


class Sweep:
    """It checks one node for each turn of the event loop, so that reviews never wait for it."""

    def __init__(
        self,
        nodes: Collection[str],
        check: Callable[[str], None],
        next_in_line: Callable[[], Iterable[str]],
    ) -> None:
        """`next_in_line` gives the nodes whose turn for a budget or an alias has come."""
        self._nodes, self._check, self._next_in_line = nodes, check, next_in_line
        self._unchecked: set[str] = set()
        # A request in the middle of a sweep puts the nodes that were checked at the back, so
        # that frequent requests starve no node.
        self._order: OrderedDict[str, None] = OrderedDict()
        self._sweep_wakeup, self._line_wakeup = asyncio.Event(), asyncio.Event()
        self.request()

    @property
    def complete(self) -> bool:
        """Whether every node has been checked since the last request."""
        return not self._requested and not self._unchecked

    def request(self) -> None:
        self._requested = True
        self._sweep_wakeup.set()

    def checked(self, name: str) -> None:
        self._unchecked.discard(name)
        self._line_wakeup.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._serve_the_line())
            while await self._sweep_wakeup.wait():
                self._sweep_wakeup.clear()
                await self._sweep()

    async def _sweep(self) -> None:
        while self._requested or self._order:
            if self._requested:
                self._unchecked = set(self._nodes)
                self._order.update(dict.fromkeys(self._nodes))
                self._requested = False
            else:
                self._check(self._order.popitem(last=False)[0])
            await asyncio.sleep(0)

    async def _serve_the_line(self) -> None:
        """Apart from the sweep, so that a run of rule edits keeps no sick node in service."""
        while await self._line_wakeup.wait():
            self._line_wakeup.clear()
            for name in self._next_in_line():
                self._check(name)
                await asyncio.sleep(0)
            await asyncio.sleep(_LINE_PAUSE_SECONDS)
