"""Running a command against a cluster. Offline commands never import this."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import uvloop

from webhook.cli.options import Failure
from webhook.cluster.client import Client, connect
from webhook.cluster.errors import ApiError

T = TypeVar("T")

_ADVICE = {
    401: "The cluster does not accept your credentials. Log in again.",
    403: "Ask a cluster administrator for that permission.",
    404: "Is node-readiness-webhook installed in this cluster?",
}


def on_cluster(
    kubeconfig: str | None, context: str | None, job: Callable[[Client], Awaitable[T]]
) -> T:
    async def connected() -> T:
        async with connect(kubeconfig, context) as client:
            return await job(client)

    try:
        return uvloop.run(connected())
    except ApiError as error:
        raise Failure(f"{error}\n{_ADVICE.get(error.status, '')}".strip()) from error
