"""Finding the node or the rule that a command names."""

import asyncio

import click

from webhook.cli.options import Command, Failure
from webhook.cli.remote import on_cluster
from webhook.cluster import paths
from webhook.cluster.client import METADATA_LIST, Client
from webhook.cluster.nodes import read_node
from webhook.messages.wording import did_you_mean, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.objects.selectors import Selector
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

_COMPLETION_SECONDS = 3


async def find_node(client: Client, name: str) -> Node:
    name = name.removeprefix("node/").removeprefix("nodes/")
    node = await read_node(client, name) if syntax.is_name(name) else None
    if node is None:
        raise Failure(f"there is no node {quoted(name)}. List them with: kubectl get nodes")
    return node


def find_rule(graph: Graph, name: str) -> Rule:
    if name not in graph.rules:
        advice = did_you_mean(name, graph.rules) or "List them with: kubectl get nrr"
        raise Failure(f"there is no rule {quoted(name)}. {advice}")
    if name not in graph.in_force:
        raise Failure(f"rule {quoted(name)} governs no node. See why with: kubectl get nrr {name}")
    return graph.rules[name]


def parse_selector(text: str) -> Selector:
    selector = Selector.parse(text)
    if selector is None or not selector.expressions:
        raise Failure(
            f"{quoted(text)} is not a label selector. Write it as for kubectl, such as pool=gpu."
        )
    if fault := next(syntax.selector_faults("--selector", selector), None):
        raise Failure(str(fault))
    return selector


def node_options(command: Command) -> Command:
    node = click.option("--node", metavar="NAME", shell_complete=complete_nodes, help="One node.")
    selector = click.option(
        "--selector", "-l", metavar="SELECTOR", help="Nodes by label, as for kubectl."
    )
    return node(selector(command))


def complete_nodes(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _names(paths.NODES, context, typed)


def complete_rules(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _names(paths.RULES, context, typed)


def _names(path: str, context: click.Context, typed: str) -> list[str]:
    async def read(client: Client) -> list[str]:
        async with asyncio.timeout(_COMPLETION_SECONDS):
            listed = await client.get(path, headers={"Accept": METADATA_LIST})
        return [each["metadata"]["name"] for each in listed["items"] or ()]

    try:
        found = on_cluster(context.params.get("kubeconfig"), context.params.get("context"), read)
    except Failure, TimeoutError:
        return []
    return [name for name in found if name.startswith(typed)]
