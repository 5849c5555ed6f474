"""Running a command against a cluster. Offline commands never import this."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import click
import uvloop

from webhook.cli.options import Failure
from webhook.cluster.client import Client, connect_to
from webhook.cluster.errors import ApiError
from webhook.cluster.kubeconfig import Target, choose
from webhook.messages.wording import printable

_RETRIES = 10
"""As many as kubectl makes when the API server tells it to wait."""
_ADVICE = {
    401: "The cluster does not accept your credentials. Log in again.",
    403: "Ask a cluster administrator for that permission.",
    404: "Is node-readiness-webhook installed in this cluster?",
    429: "The API server is overloaded. Try again later.",
}


def on_cluster[T](
    kubeconfig: str | None, context: str | None, job: Callable[[Client], Awaitable[T]]
) -> T:
    return on_target(find_target(kubeconfig, context), job)


def find_target(kubeconfig: str | None, context: str | None) -> Target:
    with _advised():
        return choose(kubeconfig, context)


def on_target[T](
    target: Target, job: Callable[[Client], Awaitable[T]], retries: int = _RETRIES
) -> T:
    async def connected() -> T:
        async with connect_to(target, retries) as client:
            return await job(client)

    with _advised():
        return uvloop.run(connected())


@contextmanager
def _advised() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if "denied the request" in str(error):
            raise click.ClickException(printable(str(error))) from error
        raise Failure(f"{error}\n{_ADVICE.get(error.status, '')}".strip()) from error
