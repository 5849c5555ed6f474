"""Running a command against a cluster."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

import click
import uvloop

from webhook.cli.options import Failure
from webhook.cluster import kubectl
from webhook.cluster.client import Client, connect, connect_through, is_pods_own
from webhook.cluster.errors import ApiError
from webhook.messages.wording import printable

type Target = kubectl.Proxy | None
"""None is the cluster of the pod that we run in. Our image has no kubectl."""
type Job[T] = Callable[[Client], Awaitable[T]]

_RETRIES = 10
"""As many as kubectl makes when the API server tells it to wait."""
_ADVICE = {
    401: "The cluster does not accept your credentials. Log in again.",
    403: "Ask a cluster administrator for that permission.",
    404: "Is node-readiness-webhook installed in this cluster?",
    429: "The API server is overloaded. Try again later.",
}


def on_cluster[T](kubeconfig: str | None, context: str | None, job: Job[T]) -> T:
    with _reached(kubeconfig, context) as target:
        return on_target(target, job)


def find_target(kubeconfig: str | None, context: str | None) -> Target:
    """It can be used until the command ends."""
    return click.get_current_context().with_resource(_reached(kubeconfig, context))


def on_target[T](target: Target, job: Job[T]) -> T:
    return run_connected(connect_through(target) if target else connect(), job, _RETRIES)


def run_connected[T](
    connection: AbstractAsyncContextManager[Client], job: Job[T], retries: int = 0
) -> T:
    async def connected() -> T:
        async with connection as client:
            client.retries = retries
            return await job(client)

    with _advised():
        return uvloop.run(connected())


@contextmanager
def _reached(kubeconfig: str | None, context: str | None) -> Iterator[Target]:
    if is_pods_own(kubeconfig, context):
        yield None
    else:
        with _advised(), kubectl.proxy(kubeconfig, context) as proxy:
            yield proxy


@contextmanager
def _advised() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.denied:
            raise click.ClickException(printable(str(error))) from error
        raise Failure(f"{error}\n{_ADVICE.get(error.status, '')}".strip()) from error
