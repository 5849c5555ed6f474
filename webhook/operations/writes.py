"""Many writes from a command: several at a time, each retried, and none stopping the rest."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.nodes import patch_node, read_node
from webhook.objects.node import Node

type Job = Callable[[], Awaitable[object]]

_WRITERS = 16
_ATTEMPTS = 6


async def run_all(
    jobs: Iterable[tuple[str, Job]], advance: Callable[[], None] = lambda: None
) -> list[str]:
    """Each job comes with the object that it is for. Returns those that failed, and why."""
    remaining, failures = iter(jobs), []

    async def worker() -> None:
        for subject, job in remaining:
            try:
                await with_retries(job)
            except ApiError as error:
                failures.append(f"{subject}: {error}")
            advance()

    await asyncio.gather(*(worker() for _ in range(_WRITERS)))
    return failures


def node_change(client: Client, known: Node, change: Callable[[Node], Node]) -> Job:
    """The first attempt starts from `known`, and each later one reads the node again."""
    first_attempt = [known]

    async def job() -> None:
        node = first_attempt.pop() if first_attempt else await read_node(client, known.name)
        if node and (wanted := change(node)) != node:
            await patch_node(client, node, wanted)

    return job


async def with_retries(job: Job) -> None:
    """An object that is gone needs no write, so a 404 counts as success.

    A 429 gets here only once the client has given up on it.
    """
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await job()
            return
        except ApiError as error:
            if error.gone:
                return
            if attempt == _ATTEMPTS or error.refused or error.status in (401, 429):
                raise
            await asyncio.sleep(backoff(attempt - 1, error))
