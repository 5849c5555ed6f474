from collections.abc import Iterator

import click

from webhook.cli.consent import announced_target, consent_options, obtain_consent
from webhook.cli.lookup import complete_rules, find_node, find_rule, node_options, parse_selector
from webhook.cli.options import Failure, cluster_options
from webhook.cli.remote import on_target
from webhook.cli.terminal import console
from webhook.cluster import snapshot
from webhook.cluster.client import Client
from webhook.fleet.snapshot import Snapshot
from webhook.messages.wording import counted, listing, quoted
from webhook.objects.node import Node
from webhook.objects.taints import evicts
from webhook.operations import rechecks
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


@click.command(epilog="Example: kubectl readiness recheck smoke-test -l pool=gpu")
@click.argument("rule", shell_complete=complete_rules)
@node_options
@click.option("--all", "everywhere", is_flag=True, help="Every node that the rule governs.")
@consent_options
@cluster_options
def recheck(
    rule: str,
    node: str | None,
    selector: str | None,
    everywhere: bool,
    yes: bool,
    dry_run: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Close a gate again, so that its test runs again."""
    if (node is not None) + (selector is not None) + everywhere != 1:
        raise click.UsageError("Name the nodes with one of --node, --selector and --all.")

    async def look(client: Client) -> tuple[Rule, list[Node], int]:
        graph, daemon_sets = await snapshot.read_listed(client)
        found = find_rule(graph, rule)
        if node is not None:
            named = [await find_node(client, node)]
        else:
            chosen = parse_selector(selector) if selector is not None else found.spec.node_selector
            named = list((await snapshot.read_nodes(client, chosen)).values())
        nodes = [each for each in named if rechecks.can_be_rechecked(graph, found, each)]
        alone = Snapshot(Graph([found], graph.now), {}, daemon_sets, {}, {})
        seen = (await snapshot.completed(client, alone)).observe(graph.now)
        # A test on the go signal has no pod until its turn, so it would look unmet everywhere.
        unmet = (
            0 if found.tests_on_go_signal else sum(not found.read(each, seen).met for each in nodes)
        )
        return found, nodes, unmet

    target = announced_target(kubeconfig, context)
    found, nodes, unmet = on_target(target, look)
    if not nodes:
        raise Failure(
            f"no such node is through the gate of rule {quoted(rule)}. It may be held, waived or "
            "exempt, or not selected. Run: kubectl readiness explain NODE"
        )
    obtain_consent(_preview(found, nodes, unmet), yes, dry_run)
    if failures := on_target(target, lambda client: rechecks.request(client, found.gate, nodes)):
        raise Failure.with_examples(f"could not ask {counted(len(failures), 'node')}.", failures)
    console().print(
        f"Asked for {counted(len(nodes), 'recheck')}. Follow them with: kubectl readiness status"
    )


def _preview(rule: Rule, nodes: list[Node], unmet: int) -> Iterator[str]:
    yield (
        f"This closes {rule.gate} on {counted(len(nodes), 'node')}, as many at a time as "
        f"{rule.budget_in_words} allows: {listing((each.name for each in nodes), 10)}."
    )
    if unmet:
        yield f"The rule is unmet on {unmet} of them now. Those stay closed until they meet it."
    if evicts(rule.gate):
        yield "That evicts the pods on them."
    if rule.conditions.used:
        yield "Each stays closed until the rule's conditions are reported on it again."
