"""A TCP balancer that stands in for kube-proxy: it picks a backend for each new connection."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress

type Address = tuple[str, int]


class Balancer:
    def __init__(self, backends: Callable[[], Sequence[Address]]) -> None:
        self._backends = backends
        self._turns = itertools.count()
        self._clients: set[asyncio.StreamWriter] = set()

    async def listen(self, address: Address) -> None:
        self._server = await asyncio.start_server(self._connect, *address)

    def close(self) -> None:
        self._server.close()
        for client in self._clients:
            client.transport.abort()

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        try:
            if backends := self._backends():
                backend = backends[next(self._turns) % len(backends)]
                answers, requests = await asyncio.open_connection(*backend)
                await asyncio.gather(_pipe(reader, requests), _pipe(answers, writer))
        except OSError, asyncio.CancelledError:
            pass
        finally:
            self._clients.discard(writer)
            writer.close()


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()
