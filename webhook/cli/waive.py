import asyncio

import click

from webhook.cli.consent import announced_target, consent_options, obtain_consent
from webhook.cli.lookup import complete_rules, find_node, find_rule, node_options, parse_selector
from webhook.cli.options import Failure, as_seconds, cluster_options
from webhook.cli.remote import on_target
from webhook.cli.terminal import console, text
from webhook.cluster import snapshot
from webhook.cluster.client import Client
from webhook.messages.wording import counted, duration, listing, quoted
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.selectors import Selector
from webhook.operations.waivers import Waiver


@click.command(epilog="Example: kubectl readiness waive gpu-driver --node gpu-17 --for 2h")
@click.argument("rule", shell_complete=complete_rules)
@node_options
@click.option(
    "--for", "seconds", required=True, callback=as_seconds, metavar="DURATION", help="Such as 2h."
)
@consent_options
@cluster_options
def waive(
    rule: str,
    node: str | None,
    selector: str | None,
    seconds: int,
    yes: bool,
    dry_run: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Open one gate on some nodes for a while."""
    if (node is None) == (selector is None):
        raise click.UsageError("Name the nodes with either --node or --selector.")

    async def look(client: Client) -> tuple[Waiver, list[str]]:
        graph, policy = await asyncio.gather(
            snapshot.read_graph(client), snapshot.read_policy(client)
        )
        found = find_rule(graph, rule)
        chosen = (
            parse_selector(selector)
            if selector is not None
            else _selector_for(await find_node(client, node or ""))
        )
        nodes = (await snapshot.read_nodes(client, chosen)).values()
        governed = sorted(each.name for each in nodes if graph.governor(found.gate, each.labels))
        if not governed:
            raise Failure(
                f"rule {quoted(rule)} governs no such node. Run: kubectl get nodes -l '{chosen}'"
            )
        preview = [
            f"This opens {found.gate} for {duration(seconds)} on "
            f"{counted(len(governed), 'node')}, ready or not: {listing(governed, 10)}.",
            f"It covers every node with {chosen}, also one that joins meanwhile.",
        ]
        return Waiver(graph, policy, found, chosen, seconds), preview

    target = announced_target(kubeconfig, context)
    waiver, preview = on_target(target, look)
    obtain_consent(preview, yes, dry_run)
    document = on_target(target, waiver.store)
    name, ends = document["metadata"]["name"], document["spec"]["expiresAt"]
    console().print(
        text(f"Waived until {ends}. To end it sooner: kubectl delete nrr {name}"), soft_wrap=True
    )


def _selector_for(node: Node) -> Selector:
    """A rule selects by label, and this is the one label that every node has to itself."""
    if names.HOSTNAME not in node.labels:
        raise Failure(f"node {quoted(node.name)} has no label {names.HOSTNAME}. Use --selector.")
    return Selector({names.HOSTNAME: node.labels[names.HOSTNAME]})
