"""Undoing all that we did, for an uninstall or an emergency. It needs no running server."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from webhook.cluster import paths, snapshot
from webhook.cluster.backstop import open_node
from webhook.cluster.client import STRATEGIC, Client
from webhook.cluster.jobs import OURS, delete_job
from webhook.cluster.lease import live_holder
from webhook.cluster.nodes import read_node, withdraw_request
from webhook.gates import plan
from webhook.objects import names
from webhook.objects.jobs import Job as TestJob
from webhook.objects.node import Node
from webhook.objects.pod import UNGATE, Pod
from webhook.objects.wire import dig
from webhook.operations import pauses
from webhook.operations.ownership import disown
from webhook.operations.writes import Job, node_change, run_all, with_retries
from webhook.rules.rule import Rule

_STOP_SECONDS = 45
_QUIET_SECONDS = 1.5
"""How long the Lease must stay free. It is also free for a moment between two leaders."""


class CannotStop(Exception):
    """The server is in another namespace, or a replica still leads."""


class Traces(NamedTuple):
    pods: list[Pod]
    unfinished: list[str]
    """The DaemonSets that are paused, or have pods with the label `carried`."""
    strays: list[Pod]
    """The pods that have that label and no DaemonSet."""
    rules: Sequence[Rule] = ()
    nodes: Sequence[Node] = ()
    tests: Sequence[TestJob] = ()
    """Those that have not ended, and may have devices."""
    pulls: Sequence[str] = ()
    """The pods that pull images ahead."""

    @property
    def with_finalizer(self) -> list[Rule]:
        return [rule for rule in self.rules if names.FINALIZER in rule.metadata.finalizers]

    @property
    def total(self) -> int:
        others = [*self.unfinished, *self.strays, *self.tests, *self.pulls, *self.with_finalizer]
        return len(self.nodes) + len(self.pods) + len(others)


async def find_traces_on_agents(client: Client) -> Traces:
    """What a server that may no longer change DaemonSets cannot finish by itself."""
    gated = await snapshot.read_gated_pods(client)
    daemon_sets = await snapshot.read_daemon_sets(client)
    carried = await pauses.find_carried_pods(client)
    owners = {pod.daemon_set for pod in carried}
    unfinished = [key for key, each in daemon_sets.items() if each.paused or key in owners]
    return Traces(gated, unfinished, [pod for pod in carried if pod.daemon_set not in daemon_sets])


async def find_traces(client: Client) -> Traces:
    # With the CRD gone, the records on the nodes still say what is ours.
    rules = list((await snapshot.read_graph_if_installed(client)).rules.values())
    nodes = (await snapshot.read_nodes(client)).values()
    marked = [
        node
        for node in nodes
        if plan.cleaned(node, rules) != node or node.has_birth_taint or node.replacement_requested
    ]
    on_agents = await find_traces_on_agents(client)
    jobs = [TestJob.decode(raw) async for raw in client.items(paths.JOBS, OURS)]
    tests = [job for job in jobs if job.ended is None]
    pulling = client.items(paths.PODS, {"labelSelector": names.PREFETCH_LABEL})
    pulls = [Pod.decode(raw).key async for raw in pulling]
    return on_agents._replace(rules=rules, nodes=marked, tests=tests, pulls=pulls)


async def stop_server(client: Client, namespace: str) -> None:
    for collection in paths.WEBHOOK_CONFIGURATIONS:
        configuration = await client.find(paths.of(collection, names.APP))
        for webhook in dig(configuration, "webhooks") or ():
            actual = dig(webhook, "clientConfig", "service", "namespace")
            if actual not in (None, namespace):
                raise CannotStop(f"the server is not in {namespace}. Pass --namespace {actual}.")
        await with_retries(partial(client.request, "DELETE", paths.of(collection, names.APP)))
    for collection in (paths.ADMISSION_BINDINGS, paths.ADMISSION_POLICIES):
        await with_retries(partial(client.request, "DELETE", paths.of(collection, names.APP)))
    await with_retries(partial(_scale_to_zero, client, paths.own(paths.DEPLOYMENTS, namespace)))
    began = quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < _QUIET_SECONDS:
        lease = await client.find(paths.own(paths.LEASES, namespace))
        if holder := live_holder(lease, client.clock.now()):
            quiet_since = time.monotonic()
            if quiet_since - began > _STOP_SECONDS:
                raise CannotStop(f"{holder} still leads. Stop that process and run this again.")
        await asyncio.sleep(0.2)


async def _scale_to_zero(client: Client, deployment: str) -> None:
    """This also disowns `replicas`, or the server-side apply that brings us back would conflict."""
    await client.patch(f"{deployment}/scale", {"spec": {"replicas": 0}})
    await disown(client, deployment)


async def remove(client: Client, traces: Traces, advance: Callable[[], None]) -> list[str]:
    """Returns what could not be cleaned, and why. One failure does not stop the rest."""

    async def clean_node(node: Node, change: Job) -> None:
        await change()
        # Lifting a taint takes the request back, but someone else may have lifted the last one.
        latest = await read_node(client, node.name) if node.replacement_requested else None
        if latest and latest.replacement_requested:
            await withdraw_request(client, latest)
        if node.has_birth_taint:
            await open_node(client, node.name)

    def node_job(node: Node) -> Job:
        change = node_change(client, node, lambda each: plan.cleaned(each, traces.rules))
        return partial(clean_node, node, change)

    async def free_rule(name: str) -> None:
        rule = Rule.parse(await client.get(path := paths.of(paths.RULES, name)))
        await client.patch(path, rule.finalizer_patch(present=False))

    async def delete_pod(key: str) -> None:
        await client.request("DELETE", paths.of(paths.PODS, key))

    async def ungate(key: str) -> None:
        await client.patch(paths.of(paths.PODS, key), UNGATE, STRATEGIC)

    jobs: list[tuple[str, Job]] = [
        *((f"node {each.name}", node_job(each)) for each in traces.nodes),
        *((f"Job {job.key}", partial(delete_job, client, job)) for job in traces.tests),
        *((f"pod {key}", partial(delete_pod, key)) for key in traces.pulls),
        *((f"pod {pod.key}", partial(ungate, pod.key)) for pod in traces.pods),
        *((f"pod {pod.key}", partial(pauses.put_back, client, pod)) for pod in traces.strays),
        *((f"rule {rule.name}", partial(free_rule, rule.name)) for rule in traces.with_finalizer),
    ]
    failures = await run_all(jobs, advance)
    # These wait for the DaemonSet controller, which must delay the release of no node.
    for key in traces.unfinished:
        job = partial(pauses.finish, client, key)
        failures += await run_all([(f"DaemonSet {key}", job)], advance)
    return failures
