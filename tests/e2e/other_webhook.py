"""Someone else's mutating webhook, beside ours."""

import json
import ssl
from base64 import b64encode
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from ipaddress import IPv4Address

from aiohttp import web

from certs.issue import new_ca, new_serving
from webhook.cluster import paths

_CONFIGURATIONS = paths.WEBHOOK_CONFIGURATIONS[0]


def issue_certificate(plane, host):
    """Returns the CA's certificate, and the files of a serving certificate and its key."""
    now, files = datetime.now(UTC), [plane.folder / name for name in ("other.crt", "other.key")]
    pair = new_serving(ca := new_ca(now), [IPv4Address(host)], now)
    for file, content in zip(files, pair, strict=True):
        file.write_bytes(content)
    return ca.certificate, files


async def register(plane, url, ca, resource, operation):
    rule = {"apiGroups": ["*"], "apiVersions": ["v1"], "resources": [resource]}
    webhook = {
        "name": "other.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "clientConfig": {"url": url, "caBundle": b64encode(ca).decode()},
        "rules": [{**rule, "operations": [operation]}],
    }
    await plane.client.save(_CONFIGURATIONS, {"metadata": {"name": "other"}, "webhooks": [webhook]})


@asynccontextmanager
async def another_webhook(plane, resource, patch):
    """It applies this JSON Patch to every update of the resource."""

    async def answer(request):
        review = await request.json()
        response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = b64encode(json.dumps(patch).encode()).decode()
        return web.json_response({**review, "response": response})

    ca, files = issue_certificate(plane, "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*files)
    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    await register(plane, f"https://127.0.0.1:{runner.addresses[0][1]}/", ca, resource, "UPDATE")
    try:
        yield
    finally:
        await plane.client.request("DELETE", paths.of(_CONFIGURATIONS, "other"))
        await runner.cleanup()
