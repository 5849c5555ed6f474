"""One look at a cluster, for commands that run once. Unlike a watch, it fails when a read does."""

import asyncio
import time

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.pods import list_ready_nodes
from webhook.rules import names
from webhook.rules.agents import DaemonSet, Pod
from webhook.rules.graph import Graph
from webhook.rules.model import Rule
from webhook.rules.node import Node
from webhook.rules.report import Fleet


async def read_graph(client: Client) -> Graph:
    return Graph([Rule.decode(raw) async for raw in client.items(paths.RULES)], time.time())


async def read_nodes(client: Client) -> dict[str, Node]:
    return {(node := Node.decode(raw)).name: node async for raw in client.items(paths.NODES)}


async def read_daemon_sets(client: Client) -> dict[str, DaemonSet]:
    found = [DaemonSet.decode(raw) async for raw in client.items(paths.DAEMON_SETS)]
    return {each.key: each for each in found}


async def read_gated_pods(client: Client) -> list[Pod]:
    params = {"labelSelector": names.GATED_LABEL}
    return [Pod.decode(raw) async for raw in client.items(paths.PODS, params)]


async def read_pods_for(client: Client, node: str) -> list[Pod]:
    """Those on the node, and those that are meant for it but not bound."""
    pods = [
        Pod.decode(raw)
        for bound_to in (node, "")
        async for raw in client.items(paths.PODS, {"fieldSelector": f"spec.nodeName={bound_to}"})
    ]
    return [pod for pod in pods if pod.node == node]


async def read_fleet(client: Client) -> Fleet:
    graph = await read_graph(client)
    nodes, daemon_sets = await asyncio.gather(read_nodes(client), read_daemon_sets(client))
    deciding = {key for rule in graph.rules.values() for key in rule.deciding_daemon_sets}
    ready = {
        key: await list_ready_nodes(client, daemon_sets[key])
        for key in deciding & daemon_sets.keys()
    }
    return Fleet(graph, nodes, daemon_sets, ready)
