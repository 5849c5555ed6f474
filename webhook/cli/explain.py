import asyncio
from functools import partial

import click
from rich.console import Console, Group
from rich.tree import Tree

from webhook.cli.lookup import complete_nodes, find_node
from webhook.cli.options import cluster_options, output_option
from webhook.cli.remote import on_cluster
from webhook.cli.terminal import STATE_STYLES, console, print_json, text
from webhook.cluster import snapshot
from webhook.cluster.backstop import read_backstop
from webhook.cluster.client import Client
from webhook.messages.wording import counted, duration
from webhook.reports.explanation import Explanation, GateRow, explanation

_DEEPEST_INDENT = 6


@click.command(epilog="Example: kubectl readiness explain gpu-17")
@click.argument("node", shell_complete=complete_nodes)
@output_option()
@cluster_options
def explain(node: str, output: str, kubeconfig: str | None, context: str | None) -> None:
    """Say why a node is held, and what to do next."""
    report = on_cluster(kubeconfig, context, partial(_look, node))
    if output == "json":
        print_json(report)
    else:
        show(report, console())


async def _look(name: str, client: Client) -> Explanation:
    node, unbound = await asyncio.gather(find_node(client, name), snapshot.read_pods_on(client, ""))
    known = await snapshot.read_snapshot_of(client, node, unbound)
    policy = await read_backstop(client, known.graph)
    report = explanation(known, node, policy, unbound)
    # Only then is it worth reading every node.
    if report.waits_for_a_place:
        return explanation(known, node, policy, unbound, await snapshot.read_snapshot(client))
    return report


def show(report: Explanation, out: Console) -> None:
    holding = sum(row.held_seconds is not None for row in report.gates)
    if report.held and not holding:
        verdict = "is held by the backstop."
    elif report.held:
        verdict = f"is held at {holding} of {counted(len(report.gates), 'gate')}."
    elif report.ready:
        verdict = "is ready."
    else:
        verdict = "is not held." if report.gates else "is not held: no rule selects it."
    root = Tree(text((report.node, "bold"), f" {verdict}"), guide_style="dim")
    branches: dict[str | None, tuple[Tree, int]] = {}
    for row in report.gates:
        parent, indent = branches.get(row.under, (root, 0))
        branch = parent.add(_label(row))
        branches[row.rule] = (branch, indent + 1) if indent < _DEEPEST_INDENT else (parent, indent)
    out.print(root)
    if report.root_cause and report.next_step:
        _show_cause("Root cause: ", report.root_cause, report.next_step, out)
    for each in report.further_causes:
        _show_cause("Also: ", each.cause, each.next_step, out)


def _show_cause(heading: str, cause: str, next_step: str, out: Console) -> None:
    out.print()
    out.print(text((heading, "bold"), cause))
    # Unwrapped, so that a command in it can be copied.
    out.print(text(("Next step: ", "bold"), next_step), soft_wrap=True)


def _label(row: GateRow) -> Group:
    age = (
        "" if row.held_seconds is None else f", held for {duration(row.held_seconds)} ({row.cause})"
    )
    overdue = (", overdue" if row.overdue else "", "bold red")
    head = text((row.rule, "bold"), ": ", (row.state, STATE_STYLES[row.state]), age, overdue)
    return Group(head, text((row.gate, "dim")), *map(text, row.causes))
