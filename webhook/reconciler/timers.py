"""At most one timer for each key."""

import asyncio
import math
from collections.abc import Callable


class Timers:
    def __init__(self, fire: Callable[[str], None]) -> None:
        self._fire = fire
        self._handles: dict[str, asyncio.TimerHandle] = {}

    def set(self, key: str, seconds: float) -> None:
        """Replaces the key's timer. With infinity, there is none."""
        self.cancel(key)
        if seconds < math.inf:
            # A timer can fire a millisecond early, and would find that nothing is due yet.
            loop = asyncio.get_running_loop()
            self._handles[key] = loop.call_later(seconds + 0.002, self._fire, key)

    def cancel(self, key: str) -> None:
        if handle := self._handles.pop(key, None):
            handle.cancel()

    def cancel_all(self) -> None:
        for key in list(self._handles):
            self.cancel(key)
