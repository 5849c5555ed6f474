"""The least that could do each job, on the same libraries. Each runs as a process of its own."""

import asyncio
import sys

import msgspec
import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from webhook.admission.review import decode_request
from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC, connect


def empty_webhook(host, certificate, key):
    async def allow(request):
        answer = {"uid": decode_request(await request.body()).uid, "allowed": True}
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": answer,
        }
        return Response(msgspec.json.encode(review), media_type="application/json")

    uvicorn.run(
        Starlette(routes=[Route("/nodes", allow, methods=["POST"])]),
        host=host,
        port=8443,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=120,
    )


async def watch_and_patch():
    async with connect() as client:
        version = (await client.get(paths.NODES, params={"limit": "1"}))["metadata"][
            "resourceVersion"
        ]
        params = {"watch": "true", "resourceVersion": version}
        async with client.open("GET", paths.NODES, params=params, timeout=3600) as response:
            print("watching", flush=True)
            async for line in response.content:
                node = msgspec.json.decode(line)["object"]
                met = any(
                    c["type"] == "a" and c["status"] == "True" for c in node["status"]["conditions"]
                )
                if met and any(
                    t["key"].startswith("readiness") for t in node["spec"].get("taints", ())
                ):
                    path = paths.of(paths.NODES, node["metadata"]["name"])
                    await client.patch(path, {"spec": {"taints": None}}, STRATEGIC)


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*sys.argv[2:])
    if asyncio.iscoroutine(result):
        uvloop.run(result)
