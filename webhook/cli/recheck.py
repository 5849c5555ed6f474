from collections.abc import Iterator
from functools import partial

import click
from msgspec.structs import replace

from webhook.cli.consent import announced_target, consent_options, obtain_consent
from webhook.cli.lookup import complete_rules, find_node, find_rule, node_options, parse_selector
from webhook.cli.options import Failure, as_seconds, cluster_options
from webhook.cli.remote import on_target
from webhook.cli.terminal import console
from webhook.cluster import snapshot
from webhook.cluster.client import Client
from webhook.fleet.snapshot import Snapshot
from webhook.messages.wording import counted, listing, quoted
from webhook.objects.taints import evicts
from webhook.operations import rechecks
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


@click.command(epilog="Example: kubectl readiness recheck smoke-test -l pool=gpu")
@click.argument("rule", shell_complete=complete_rules)
@node_options
@click.option("--all", "everywhere", is_flag=True, help="Every node that the rule governs.")
@click.option("--idle", is_flag=True, help="Only nodes that run just DaemonSets and static pods.")
@click.option(
    "--older-than",
    callback=as_seconds,
    metavar="DURATION",
    help="Only nodes that have not passed for this long, such as 7d, and are not Failed.",
)
@click.option("--cancel", is_flag=True, help="End rechecks that are under way or owed.")
@consent_options
@cluster_options
def recheck(
    rule: str,
    node: str | None,
    selector: str | None,
    everywhere: bool,
    idle: bool,
    older_than: int | None,
    cancel: bool,
    yes: bool,
    dry_run: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Close a gate again, so that its test runs again."""
    if (node is not None) + (selector is not None) + everywhere != 1:
        raise click.UsageError("Name the nodes with one of --node, --selector and --all.")

    change = rechecks.cancelled if cancel else rechecks.requested

    async def look(client: Client) -> tuple[Snapshot, Rule]:
        graph, daemon_sets = await snapshot.read_listed(client)
        found = find_rule(graph, rule)
        if node is not None:
            named = [await find_node(client, node)]
        else:
            chosen = parse_selector(selector) if selector is not None else found.spec.node_selector
            named = list((await snapshot.read_nodes(client, chosen)).values())
        nodes = {each.name: each for each in named if change(graph, found, each) is not each}
        if older_than:
            limit = graph.now - older_than
            nodes = {k: n for k, n in nodes.items() if rechecks.last_verdict(found, n) <= limit}
        work = await snapshot.read_work(client, nodes)
        nodes = {name: each for name, each in nodes.items() if not (idle and name in work)}
        alone = Snapshot(Graph([found], graph.now), nodes, daemon_sets, {}, {}, work=work)
        return replace(await snapshot.completed(client, alone), graph=graph), found

    target = announced_target(kubeconfig, context)
    known, found = on_target(target, look)
    if not known.nodes and (idle or older_than):
        console().print("No node is due, so there is nothing to do.")
        return
    if not known.nodes:
        cause = (
            f"no such node is being rechecked by rule {quoted(rule)}. A failed test stands."
            if cancel
            else f"no such node has passed or failed rule {quoted(rule)}. It may be held, "
            "waived or exempt, or not selected."
        )
        raise Failure(f"{cause} Run: kubectl readiness explain NODE")
    obtain_consent((_preview_of_cancel if cancel else _preview)(found, known), yes, dry_run)
    write = partial(rechecks.write, known.graph, found, change, known.nodes.values())
    if failures := on_target(target, write):
        raise Failure.with_examples(f"could not change {counted(len(failures), 'node')}.", failures)
    done = counted(len(known.nodes), "recheck")
    console().print(
        f"Cancelled {done}."
        if cancel
        else f"Asked for {done}. Follow them with: kubectl readiness status"
    )


def _preview_of_cancel(rule: Rule, known: Snapshot) -> Iterator[str]:
    yield (
        f"This opens {rule.gate} without a pass on {counted(len(known.nodes), 'node')}: "
        f"{listing(known.nodes, 10)}."
    )


def _preview(rule: Rule, known: Snapshot) -> Iterator[str]:
    nodes, seen = known.nodes, known.observe(known.graph.now)
    yield (
        f"This closes {rule.gate} on {counted(len(nodes), 'node')}, as many at a time as "
        f"{rule.budget_in_words} allows: {listing(nodes, 10)}."
    )
    if busy := known.work.keys() & nodes.keys():
        yield (
            f"Work is running on {len(busy)} of them. A test that finds no room beside it waits, "
            "and keeps its place in the budget. To leave them out, add --idle."
        )
    # A test has no pod until its turn, so it would look unmet everywhere.
    unmet = sum(not rule.read(each, seen).met for each in nodes.values())
    if unmet and not (rule.test.used or rule.tests_on_go_signal):
        yield f"The rule is unmet on {unmet} of them now. Those stay closed until they meet it."
    if evicts(rule.gate):
        yield "That evicts the pods on them."
    if rule.conditions.used:
        yield "Each stays closed until the rule's conditions are reported on it again."
