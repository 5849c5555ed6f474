"""The API server's time. Replicas and commands all go by it, so their own clocks need not agree."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache


class Clock:
    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def correct(self, date: str, sent: float, received: float) -> None:
        """`date` is an answer's Date header: a whole second, some time between the other two.

        That bounds the offset, and we move it only as far as we must. So a right clock stays put.
        """
        with suppress(ValueError):
            stamped = _seconds(date)
            self._offset = min(max(self._offset, stamped - received), stamped + 1 - sent)


@lru_cache(maxsize=2)
def _seconds(date: str) -> float:
    return parsedate_to_datetime(date).timestamp()
