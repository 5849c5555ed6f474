"""Sending Events, after the writes that they report and at a bounded rate."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from webhook import metrics
from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, backoff
from webhook.objects.names import APP
from webhook.objects.node import Node
from webhook.objects.wire import Json, timestamp

log = logging.getLogger(__name__)

_PER_SECOND = 50
_BACKLOG = 10_000
_ATTEMPTS = 5


class _Event(NamedTuple):
    node: str
    uid: str
    type: str
    reason: str
    message: str
    nanoseconds: int

    def document(self) -> Json:
        when = timestamp(self.nanoseconds / 1e9)
        return {
            "metadata": {"name": f"{self.node[:230].rstrip('.-')}.{self.nanoseconds:x}"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Node",
                "name": self.node,
                "uid": self.uid,
            },
            "type": self.type,
            "reason": self.reason,
            "message": self.message[:1024],
            "source": {"component": APP},
            "firstTimestamp": when,
            "lastTimestamp": when,
            "count": 1,
        }


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client
        # Warnings have a line of their own, so that a scale-up cannot bury them.
        self._backlogs: dict[str, deque[_Event]] = {
            kind: deque(maxlen=_BACKLOG) for kind in ("Warning", "Normal")
        }
        self._waiting = asyncio.Event()

    def add(self, node: Node, reason: str, message: str, kind: str = "Normal") -> None:
        """It is logged at once, as its Event can go out minutes later, or never."""
        log.info(message, extra={"node": node.name, "reason": reason})
        backlog = self._backlogs[kind]
        if len(backlog) == _BACKLOG:
            metrics.events_dropped.inc()
        backlog.append(_Event(node.name, node.uid, kind, reason, message, time.time_ns()))
        self._waiting.set()

    async def run(self, until_calm: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._waiting.wait()
            await until_calm()
            for _ in range(_PER_SECOND // 10):
                if backlog := self._backlogs["Warning"] or self._backlogs["Normal"]:
                    await self._send(backlog.popleft())
                else:
                    self._waiting.clear()
            await asyncio.sleep(0.1)

    async def _send(self, event: _Event) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await self._client.save(paths.within(paths.EVENTS, "default"), event.document())
                return
            except ApiError as error:
                if error.conflict:
                    return
                await asyncio.sleep(backoff(attempt, error))
        metrics.events_dropped.inc()
