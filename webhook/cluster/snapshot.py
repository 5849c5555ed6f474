"""One look at a cluster, for commands that run once. Unlike a watch, it fails when a read does."""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec.structs import replace

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.jobs import read_tests
from webhook.cluster.node_objects import read_node_objects
from webhook.fleet.snapshot import Snapshot, node_objects_to_watch, pods_to_report_on, pods_to_watch
from webhook.fleet.soundness import NO_TEST_RIGHTS
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.jobs import Attempt, TestNamespace
from webhook.objects.node import Node
from webhook.objects.pod import DaemonSetPods, Pod, PodDocument, by_daemon_set, decode_pod
from webhook.objects.selectors import Selector
from webhook.rules.graph import Graph
from webhook.rules.listings import reported_as_managed, resolved
from webhook.rules.policy import Policy, PolicySpec
from webhook.rules.rule import Rule
from webhook.signals.devices import RESOURCE_SLICES


async def read_graph(client: Client) -> Graph:
    rules = [Rule.decode(raw) async for raw in client.items(paths.RULES)]
    return Graph(rules, client.clock.now(), manages_daemon_sets=reported_as_managed(rules))


async def read_graph_if_installed(client: Client) -> Graph:
    try:
        return await read_graph(client)
    except ApiError as error:
        if not error.gone:
            raise
        return Graph([], client.clock.now())


async def read_nodes(client: Client, selector: Selector | None = None) -> dict[str, Node]:
    found = client.items(paths.NODES, {"labelSelector": str(selector)} if selector else None)
    return {(node := Node.decode(raw)).name: node async for raw in found}


async def read_daemon_sets(client: Client) -> dict[str, DaemonSet]:
    found = [DaemonSet.decode(raw) async for raw in client.items(paths.DAEMON_SETS)]
    return {each.key: each for each in found}


async def read_gated_pods(client: Client) -> list[Pod]:
    """By the gate itself, since a label can be lost."""
    return [Pod.of(pod) for pod in await read_pods_on(client, "") if pod.gated]


async def read_pods_on(client: Client, node: str) -> list[PodDocument]:
    """With no `node`, the pods that are not bound to any."""
    params = {"fieldSelector": f"spec.nodeName={node}"}
    return [decode_pod(raw) async for raw in client.items(paths.PODS, params)]


async def read_work(client: Client, nodes: Collection[str]) -> dict[str, list[str]]:
    """The pods on each of these nodes that are not a DaemonSet's, static, a test's or over."""
    live = "status.phase!=Succeeded,status.phase!=Failed"
    only = f",spec.nodeName={next(iter(nodes))}" if len(nodes) == 1 else ""
    found: dict[str, list[str]] = {}
    async for raw in client.items(paths.PODS, {"fieldSelector": live + only}):
        if (pod := decode_pod(raw)).is_work and pod.spec.node_name in nodes:
            key = f"{pod.metadata.namespace}/{pod.metadata.name}"
            found.setdefault(pod.spec.node_name, []).append(key)
    return found


async def with_work(client: Client, known: Snapshot) -> Snapshot:
    attempts = (run for each in known.tests.values() for run in each.attempts.values())
    pods: Iterable[Attempt | Pod] = chain(*attempts, *known.pods.values())
    crowded = {each.node for each in pods if each.unschedulable} & known.nodes.keys()
    return replace(known, work=await read_work(client, crowded)) if crowded else known


async def read_pods_of(client: Client, daemon_sets: Collection[str]) -> dict[str, DaemonSetPods]:
    """The API server reads a whole namespace for any list of pods, so list each just once."""
    pods = [
        pod
        for namespace in {key.partition("/")[0] for key in daemon_sets}
        async for raw in client.items(paths.within(paths.PODS, namespace))
        if (pod := Pod.decode(raw)).daemon_set in daemon_sets
    ]
    return by_daemon_set(daemon_sets, pods)


async def read_listed(client: Client) -> tuple[Graph, dict[str, DaemonSet]]:
    """The rules with their listings resolved, and the DaemonSets."""
    graph, daemon_sets = await asyncio.gather(read_graph(client), read_daemon_sets(client))
    return resolved(graph, daemon_sets), daemon_sets


async def read_snapshot(client: Client) -> Snapshot:
    (graph, daemon_sets), nodes = await asyncio.gather(read_listed(client), read_nodes(client))
    keys = pods_to_report_on(graph) & daemon_sets.keys()
    return await completed(
        client, Snapshot(graph, nodes, daemon_sets, await read_pods_of(client, keys), {})
    )


async def completed(client: Client, known: Snapshot) -> Snapshot:
    """`known`, with the pods and other objects that its rules need and that it lacks."""
    rules = known.graph.rules.values()
    pods = await read_pods_of(
        client, pods_to_watch(known.graph) & known.daemon_sets.keys() - known.pods.keys()
    )
    lacking = (each for each in node_objects_to_watch(rules) if each.path not in known.node_objects)
    others = await read_node_objects(client, lacking)
    tests = await _read_tests(client, known.graph, known.tests)
    return replace(
        known,
        pods={**known.pods, **pods},
        node_objects={**known.node_objects, **others},
        tests=tests,
    )


async def _read_tests(
    client: Client, graph: Graph, known: Mapping[str, TestNamespace] = {}
) -> dict[str, TestNamespace]:
    """Not of a namespace that the server may not read, since its verdicts go without them too."""
    rules = (rule for rule in graph.rules.values() if rule.test.used and not rule.defects)
    said = (rule for rule in rules if not rule.status.ready.message.startswith(NO_TEST_RIGHTS.lead))
    lacking = {rule.test.test.namespace for rule in said} - known.keys()
    return {**known, **{each: await read_tests(client, each) for each in lacking}}


async def read_snapshot_of(client: Client, node: Node, unbound: Iterable[PodDocument]) -> Snapshot:
    """As if `node` were the only one."""
    (graph, daemon_sets), bound = await asyncio.gather(
        read_listed(client), read_pods_on(client, node.name)
    )
    pods = [
        Pod.of(each, with_details=True) for each in (*bound, *unbound) if each.node == node.name
    ]
    needed = node_objects_to_watch(graph.rules.values())
    others = await read_node_objects(client, needed, node.name)
    # These can explain a resource that never comes, but it takes no right to them to run a command.
    with suppress(ApiError):
        others |= await read_node_objects(client, {RESOURCE_SLICES} - needed, node.name)
    by_owner, tests = by_daemon_set(daemon_sets, pods), await _read_tests(client, graph)
    alone = Snapshot(graph, {node.name: node}, daemon_sets, by_owner, others, tests=tests)
    return await with_work(client, alone)


async def read_policy(client: Client) -> PolicySpec:
    stored = await client.find(paths.of(paths.POLICIES, names.POLICY_NAME))
    return msgspec.convert(stored, Policy).spec if stored else PolicySpec()
