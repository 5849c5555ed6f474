"""A queue of object keys, each worked on by one worker at a time and retried on its own."""

import asyncio
import logging
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable

from webhook import metrics
from webhook.cluster.errors import ApiError, backoff

log = logging.getLogger(__name__)


class WorkQueue:
    def __init__(
        self,
        kind: str,
        work: Callable[[str], Awaitable[None]],
        leads: Callable[[], bool],
        on_failure: Callable[[str, Exception, int], None] = lambda key, error, count: None,
    ) -> None:
        self._kind, self._work, self._leads, self._on_failure = kind, work, leads, on_failure
        self._urgent: OrderedDict[str, None] = OrderedDict()
        self._routine: OrderedDict[str, None] = OrderedDict()
        self._active: dict[str, bool] = {}
        """The keys being worked on, and whether each was added again meanwhile."""
        self._pending: set[str] = set()
        """The keys that are queued or being worked on, and whose last attempt did not fail."""
        # Two queues can be of one kind, so each adds its share to the gauge and never sets it.
        self._gauge = metrics.pending_work.labels(kind)
        self._failures: Counter[str] = Counter()
        self._retries: dict[str, asyncio.TimerHandle] = {}
        self._queued = asyncio.Semaphore(0)
        self._resume_at = 0.0
        self._stopped = False

    @property
    def busy(self) -> bool:
        """Whether first attempts are under way. Retries could go on for ever."""
        return bool(self._urgent) or any(key not in self._failures for key in self._active)

    def add(self, key: str, urgent: bool = True) -> None:
        if self._stopped:
            return
        if key in self._active:
            self._active[key] = True
        elif key in self._routine:
            if urgent and key not in self._failures:
                self._urgent[key] = self._routine.pop(key)
        elif key not in self._urgent and key not in self._retries:
            (self._urgent if urgent else self._routine)[key] = None
            self._queued.release()
            self._set_pending(key, key not in self._failures)

    def _set_pending(self, key: str, pending: bool) -> None:
        before = len(self._pending)
        (self._pending.add if pending else self._pending.discard)(key)
        self._gauge.inc(len(self._pending) - before)

    async def run(self, workers: int) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(workers):
                    tasks.create_task(self._worker())
        finally:
            for retry in self._retries.values():
                retry.cancel()
            self._gauge.dec(len(self._pending))
            self._pending.clear()
            # Listeners can still add keys while the term winds down, and no one will work on them.
            self._stopped = True

    async def _worker(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            await self._queued.acquire()
            # A process that was frozen wakes up here before it learns that it lost the Lease.
            while (pause := self._resume_at - clock()) > 0 or not self._leads():
                await asyncio.sleep(max(pause, 0.1))
            key, _ = (self._urgent or self._routine).popitem(last=False)
            self._active[key] = False
            try:
                await self._work(key)
                self._failures.pop(key, None)
            except Exception as error:
                self._failed(key, error)
            if again := self._active.pop(key):
                self.add(key)
            self._set_pending(key, again and key not in self._failures)
            if self._urgent or self._routine:
                await asyncio.sleep(0)

    def _failed(self, key: str, error: Exception) -> None:
        loop = asyncio.get_running_loop()
        self._failures[key] += 1
        count = self._failures[key]
        expected = isinstance(error, ApiError)
        if isinstance(error, ApiError) and error.status == 429:
            self._resume_at = max(self._resume_at, loop.time() + backoff(0, error))
        if not (isinstance(error, ApiError) and (error.conflict or error.gone)):
            context = {"kind": self._kind, "object": key, "attempt": count}
            log.warning("a write failed: %s", error, extra=context, exc_info=not expected)
            metrics.write_failures.labels(self._kind).inc()
            self._on_failure(key, error, count)
        self._retries[key] = loop.call_later(backoff(count, error), self._retry, key)

    def _retry(self, key: str) -> None:
        del self._retries[key]
        self.add(key, urgent=False)
