"""An image registry behind one slow link to each node, so that a pull takes a known time."""

import asyncio
import base64
import gzip
import hashlib
import io
import json
import os
import tarfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from tests.nodes.network import GATEWAY

PORT = 5000
HOST = f"{GATEWAY}:{PORT}"
PASSWORD = base64.b64encode(b"puller:open-sesame").decode()
"""For the images whose name starts with `private`."""
_TICKS_A_SECOND, _BYTES_A_TICK = 10, 4096
_OCI = "application/vnd.oci.image"


class Pulled(NamedTuple):
    image: str
    address: str
    began: float


def _sha(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _layer(name, content, *links):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo(name).replace(mode=0o755)
        entry.size = len(content)
        tar.addfile(entry, io.BytesIO(content))
        for each in links:
            link = tarfile.TarInfo(each).replace(linkname=f"/{name}")
            link.type = tarfile.SYMTYPE
            tar.addfile(link)
    return _sha(archive.getvalue()), gzip.compress(archive.getvalue(), 1)


@cache
def _busybox():
    programs = (f"bin/{each}" for each in ("sh", "sleep", "test", "touch", "wget", "ls"))
    return _layer("bin/busybox", Path("/bin/busybox").read_bytes(), *programs)


class Registry:
    def __init__(self):
        self._content, self._slow = {}, {}
        self._link_free_at = defaultdict(float)
        self.pulls, self.ran = [], []
        """Each pull that has begun, and each image whose own command has run."""

    def add(self, name, seconds, user=""):
        """With the link to itself, a pull takes this long. Returns the image's reference."""
        padding = os.urandom(int(seconds * _TICKS_A_SECOND * _BYTES_A_TICK))
        layers = _busybox(), _layer("padding", padding)
        self._slow[_sha(layers[1][1])] = name
        command = ["wget", "-qO-", f"http://{HOST}/ran/{name}"]
        config = {
            "os": "linux",
            "architecture": "amd64",
            "config": {"Env": ["PATH=/bin"], "User": user, "Entrypoint": command},
            "rootfs": {"type": "layers", "diff_ids": [plain for plain, _ in layers]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._store(json.dumps(config).encode(), "config.v1+json"),
            "layers": [self._store(packed, "layer.v1.tar+gzip") for _, packed in layers],
        }
        self._content[name] = json.dumps(manifest).encode()
        self._store(self._content[name], "manifest.v1+json")
        return f"{HOST}/{name}:1"

    def pulled_on(self, machine):
        return [each.image for each in self.pulls if each.address == machine.address]

    def _store(self, data, kind):
        self._content[_sha(data)] = data
        return {"mediaType": f"{_OCI}.{kind}", "digest": _sha(data), "size": len(data)}

    async def serve(self, request):
        name, kind, reference = (request.match_info[each] for each in ("name", "kind", "reference"))
        is_known = request.headers.get("Authorization") == f"Basic {PASSWORD}"
        if name.startswith("private") and not is_known:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="test"'})
        if (data := self._content.get(name if reference == "1" else reference)) is None:
            raise web.HTTPNotFound
        media = f"{_OCI}.manifest.v1+json" if kind == "manifests" else "application/octet-stream"
        headers = {"Content-Type": media, "Docker-Content-Digest": _sha(data)}
        if request.method == "HEAD" or reference not in self._slow:
            return web.Response(body=data, headers=headers)
        self.pulls.append(Pulled(name, request.remote, time.monotonic()))
        response = web.StreamResponse(headers=headers | {"Content-Length": str(len(data))})
        await response.prepare(request)
        for start in range(0, len(data), _BYTES_A_TICK):
            # A late wake-up is made good, so that a busy machine does not slow the link.
            now, free = time.monotonic(), self._link_free_at
            earliest = now - 0.5 if start else now
            free[request.remote] = max(free[request.remote], earliest) + 1 / _TICKS_A_SECOND
            await asyncio.sleep(free[request.remote] - now)
            await response.write(data[start : start + _BYTES_A_TICK])
        return response

    async def note_a_run(self, request):
        self.ran.append(request.match_info["name"])
        return web.Response()


@asynccontextmanager
async def slow_registry():
    registry, app = Registry(), web.Application()
    app.router.add_get("/v2/{name}/{kind}/{reference}", registry.serve)
    app.router.add_get("/ran/{name}", registry.note_a_run)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, GATEWAY, PORT).start()
        yield registry
    finally:
        await runner.cleanup()
