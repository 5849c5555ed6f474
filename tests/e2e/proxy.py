"""Sits between a replica and the real API server, to fail, delay or silence chosen requests."""

import asyncio
import ssl
import time
from contextlib import suppress

import aiohttp
from aiohttp import web

from webhook.objects.names import APP


def failure(code, **headers):
    body = {"kind": "Status", "code": code, "message": "injected fault"}
    return web.json_response(body, status=code, headers=headers)


def is_watch(request, resource):
    return "watch" in request.query and request.path.endswith(resource)


class FaultProxy:
    def __init__(self, cluster, user=APP):
        self._plane, self._user = cluster.plane, user
        self.intercept = None
        """Gets each request first. It may wait, and may return an answer of its own."""
        self.brief = False
        """Ends each watch after its first events, as the API server does in a burst."""
        self.log = []
        self._streams = {}
        self._silenced = set()

    async def __aenter__(self):
        context = ssl.create_default_context(cafile=self._plane.folder / "ca.crt")
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context, limit=0))
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._token = (self._plane.folder / f"{self._user}.token").read_text()
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.kubeconfig = self._plane.write_kubeconfig("proxied", self._token, url)
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    def silence(self, resource):
        """The open watches on `resource` deliver nothing more, and never close."""
        self._silenced |= {each for each, path in self._streams.items() if path.endswith(resource)}

    async def expire(self, resource):
        """The open watches on `resource` get a 410 inside the stream."""
        event = b'{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old"}}\n'
        for stream, path in list(self._streams.items()):
            if path.endswith(resource):
                with suppress(OSError):
                    await stream.write(event)

    def rewrite(self, chunk):
        return chunk

    def requests(self, method, path):
        return [when for when, *request in self.log if request == [method, path]]

    async def _handle(self, request):
        self.log.append((time.monotonic(), request.method, request.path))
        body = await request.read()
        if self.intercept and (answer := await self.intercept(request)) is not None:
            return answer
        url = f"https://127.0.0.1:{self._plane.port}{request.raw_path}"
        headers = {k: v for k, v in request.headers.items() if k != "Host"}
        # Kubernetes' own programs send no token over plain HTTP.
        headers.setdefault("Authorization", f"Bearer {self._token}")
        stream = web.StreamResponse()
        try:
            async with self._session.request(
                request.method, url, data=body, headers=headers
            ) as real:
                stream.set_status(real.status)
                stream.content_type = real.content_type
                await stream.prepare(request)
                if "watch" in request.query:
                    self._streams[stream] = request.path
                async for chunk in real.content.iter_any():
                    if stream not in self._silenced:
                        await stream.write(self.rewrite(chunk))
                    if self.brief and "watch" in request.query and chunk.endswith(b"\n"):
                        break
            if stream in self._silenced:
                await asyncio.Event().wait()
        except aiohttp.ClientError, OSError:
            if request.transport:
                request.transport.abort()
        finally:
            self._streams.pop(stream, None)
        return stream
