"""Undoing all that we did, for an uninstall or an emergency. It needs no running server."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from webhook.cluster import paths, snapshot
from webhook.cluster.backstop import open_node
from webhook.cluster.client import JSON_PATCH, STRATEGIC, Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.lease import live_holder
from webhook.cluster.nodes import patch_node, read_node
from webhook.gates import plan
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.pod import UNGATE, Pod
from webhook.objects.revisions import PodRevision
from webhook.objects.wire import dig
from webhook.operations.carried_pods import find_carried_pods, settle_pod
from webhook.rules.rule import Rule

_WRITERS = 16
_ATTEMPTS = 6
_STOP_SECONDS = 45
_QUIET_SECONDS = 1.5
"""The Lease is also free for a moment while it passes from one replica to the other."""


class StillRunning(Exception):
    pass


class Traces(NamedTuple):
    rules: list[Rule]
    nodes: list[Node]
    pods: list[Pod]
    carried: list[PodRevision]

    @property
    def finalized(self) -> list[Rule]:
        return [rule for rule in self.rules if names.FINALIZER in rule.metadata.finalizers]

    @property
    def total(self) -> int:
        return len(self.nodes) + len(self.pods) + len(self.carried) + len(self.finalized)


async def find_traces(client: Client) -> Traces:
    rules = []
    try:
        rules = list((await snapshot.read_graph(client)).rules.values())
    except ApiError as error:
        # With the CRD gone, the records on the nodes still say what is ours.
        if not error.gone:
            raise
    nodes = (await snapshot.read_nodes(client)).values()
    marked = [node for node in nodes if plan.cleaned(node, rules) != node or node.has_birth_taint]
    gated = await snapshot.read_gated_pods(client)
    return Traces(rules, marked, gated, await find_carried_pods(client))


async def stop_server(client: Client, namespace: str) -> None:
    for collection in paths.WEBHOOK_CONFIGURATIONS:
        configuration = await client.find(paths.of(collection, names.APP))
        for webhook in dig(configuration, "webhooks") or ():
            if (actual := dig(webhook, "clientConfig", "service", "namespace")) not in (
                None,
                namespace,
            ):
                raise StillRunning(f"the server is not in {namespace}. Pass --namespace {actual}.")
        await _persist(partial(client.request, "DELETE", paths.of(collection, names.APP)))
    for collection in (paths.ADMISSION_BINDINGS, paths.ADMISSION_POLICIES):
        await _persist(partial(client.request, "DELETE", paths.of(collection, names.APP)))
    await _persist(partial(_scale_to_zero, client, paths.own(paths.DEPLOYMENTS, namespace)))
    began = quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < _QUIET_SECONDS:
        lease = await client.find(paths.own(paths.LEASES, namespace))
        if holder := live_holder(lease, client.clock.now()):
            quiet_since = time.monotonic()
            if quiet_since - began > _STOP_SECONDS:
                raise StillRunning(f"{holder} still leads. Stop that process and run this again.")
        await asyncio.sleep(0.2)


async def _scale_to_zero(client: Client, deployment: str) -> None:
    """Then give the field up, or the server-side apply that brings us back would conflict."""
    await client.patch(f"{deployment}/scale", {"spec": {"replicas": 0}})
    metadata = (await client.get(deployment))["metadata"]
    for index, entry in enumerate(metadata.get("managedFields", ())):
        if entry["manager"] == names.APP:
            version = metadata["resourceVersion"]
            patch = [
                {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                {"op": "remove", "path": f"/metadata/managedFields/{index}"},
            ]
            await client.patch(deployment, patch, JSON_PATCH)
            return


async def remove(client: Client, traces: Traces, advance: Callable[[], None]) -> list[str]:
    """Returns what could not be cleaned, and why. One failure does not stop the rest."""
    failures = []

    async def clean_node(name: str, known: list[Node]) -> None:
        node = known.pop() if known else await read_node(client, name)
        if node and (cleaned := plan.cleaned(node, traces.rules)) != node:
            await patch_node(client, node, cleaned)
        if node and node.has_birth_taint:
            await open_node(client, name)

    async def free_rule(name: str) -> None:
        rule = Rule.parse(await client.get(path := paths.of(paths.RULES, name)))
        await client.patch(path, rule.finalizer_patch(present=False))

    settle = partial(settle_pod, client, {})
    jobs: list[tuple[str, Callable[[], Awaitable[object]]]] = [
        *((f"node {each.name}", partial(clean_node, each.name, [each])) for each in traces.nodes),
        *(
            (
                f"pod {pod.key}",
                partial(client.patch, paths.of(paths.PODS, pod.key), UNGATE, STRATEGIC),
            )
            for pod in traces.pods
        ),
        *((f"pod {pod.key}", partial(settle, pod.key)) for pod in traces.carried),
        *((f"rule {rule.name}", partial(free_rule, rule.name)) for rule in traces.finalized),
    ]
    remaining = iter(jobs)

    async def worker() -> None:
        for subject, job in remaining:
            try:
                await _persist(job)
            except ApiError as error:
                failures.append(f"{subject}: {error}")
            advance()

    await asyncio.gather(*(worker() for _ in range(_WRITERS)))
    return failures


async def _persist(job: Callable[[], Awaitable[object]]) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await job()
            return
        except ApiError as error:
            if error.gone:
                return
            if attempt == _ATTEMPTS or error.refused or error.status == 401:
                raise
            await asyncio.sleep(backoff(attempt - 1, error))
