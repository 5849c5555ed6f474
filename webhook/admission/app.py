"""The two Starlette apps: which path goes to which handler, and the health port."""

import asyncio
from collections.abc import Callable
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router

from webhook.admission.daemonsets import admit_daemon_set
from webhook.admission.endpoint import Allowance, Endpoint, Handler
from webhook.admission.nodes import admit_node
from webhook.admission.own_pods import admit_own_pod
from webhook.admission.pods import admit_pod
from webhook.admission.rule_writes import RuleWriteSerializer
from webhook.admission.rules import admit_policy, admit_rule, warn_of_deletion
from webhook.admission.workloads import admit_workload
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.reservations import Reservations
from webhook.gates.births import Births


def admission_app(client: Client, caches: Caches, namespace: str, pulls: bool = False) -> Router:
    """A bare router, as each `Endpoint` deals with its own errors and needs no middleware."""
    serializer = RuleWriteSerializer(Reservations(client, namespace, caches.rules), caches)
    handlers: dict[str, Handler] = {
        "nodes": partial(admit_node, caches, Births()),
        "own-pods": partial(admit_own_pod, caches),
        "workloads": partial(admit_workload, caches, namespace),
        "rules": partial(admit_rule, client, caches, serializer, pulls),
        "rule-deletions": partial(warn_of_deletion, client, caches),
        "policies": partial(admit_policy, caches),
    }
    if caches.manages_daemon_sets:
        handlers["pods"] = partial(admit_pod, client, caches, namespace)
        handlers["daemonsets"] = partial(admit_daemon_set, caches)
    allowance = Allowance()
    return Router(
        [
            Route(f"/{name}", Endpoint(name, handler, allowance), methods=["POST"])
            for name, handler in handlers.items()
        ]
    )


def health_app(obstacle: Callable[[], str | None]) -> Starlette:
    async def healthz(_: Request) -> Response:
        """Says only that the event loop turns: a restart does not bring an API server back."""
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        problem = obstacle()
        return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)

    async def metrics(_: Request) -> Response:
        """In a thread, so that reviews go on. Starlette's own would first import anyio's."""
        return Response(await asyncio.to_thread(generate_latest), media_type=CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]
    )
