"""uvicorn, set up so that it never closes a connection that the API server is about to use."""

import asyncio
import socket
import ssl
from collections.abc import Generator
from contextlib import contextmanager

from starlette.types import ASGIApp

from webhook.lazy_imports import lazy_within

# uvicorn would otherwise load its command line and what it needs to run several processes.
with lazy_within("uvicorn"):
    from uvicorn import Config, Server
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

DRAIN_SECONDS = 5
"""After SIGTERM, keep answering while the Service's endpoints catch up, and retire connections."""
_IDLE_SECONDS = 120
"""Longer than the API server's own 90 s, so that it is always the one to hang up."""
_REQUEST_SECONDS = 5
_HEAD_BYTES = 64 * 1024
_TOO_SLOW = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class _Protocol(HttpToolsProtocol):
    """uvicorn limits neither the size of a request's head nor the time that a request takes."""

    _in_head = True
    _unfinished = 0
    """Bytes so far of a request that has not all arrived."""
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_IDLE_SECONDS, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lift_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        begins = not self._unfinished
        self._unfinished += len(data)
        super().data_received(data)
        if self._in_head and self._unfinished > _HEAD_BYTES:
            self.transport.abort()
        elif begins and self._unfinished:
            self._lift_deadline()
            self._deadline = self.loop.call_later(_REQUEST_SECONDS, self._give_up)

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_head, self._unfinished = True, 0
        self._lift_deadline()
        super().on_message_complete()

    def _lift_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _give_up(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(_TOO_SLOW)
            self.transport.close()
            # Closing waits for a TLS farewell, which such a client may never send.
            self._deadline = self.loop.call_later(0.1, self.transport.abort)


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((host, port))
    return listener


class Listener(Server):
    def __init__(
        self, app: ASGIApp, hosts: list[str], port: int, tls: ssl.SSLContext | None = None
    ):
        super().__init__(
            Config(
                app,
                http=_Protocol,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                timeout_keep_alive=_IDLE_SECONDS,
                timeout_lame_duck=DRAIN_SECONDS if tls else 0,
                timeout_graceful_shutdown=3,
                ssl_context_factory=(lambda *_: tls) if tls else None,
            )
        )
        # Bound now, to fail early. Until `listen`, connections are refused and not left hanging.
        self._sockets = [_bound(host, port) for host in hosts]

    async def listen(self) -> None:
        await self.serve(self._sockets)

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Two listeners share the process, and its owner stops them in turn."""
        yield
