from contextlib import suppress
from functools import partial

import click
from msgspec.structs import replace
from rich.console import Console, Group
from rich.tree import Tree

from webhook.cli.options import Failure, cluster_options, output_option
from webhook.cli.remote import on_cluster
from webhook.cli.terminal import STATE_STYLES, console, print_json, text
from webhook.cluster import snapshot
from webhook.cluster.backstop import read_policy_spec
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import read_node
from webhook.fleet.counts import FleetCounts
from webhook.gates import backstop
from webhook.gates.subject import no_room
from webhook.gates.verdict import Reason
from webhook.messages.wording import counted, duration, quoted
from webhook.objects import syntax
from webhook.reports.explanation import Explanation, GateRow, explanation

_DEEPEST_INDENT = 6


@click.command(epilog="Example: kubectl readiness explain gpu-17")
@click.argument("node")
@output_option()
@cluster_options
def explain(node: str, output: str, kubeconfig: str | None, context: str | None) -> None:
    """Say why a node is held, and what to do next."""
    name = node.removeprefix("node/").removeprefix("nodes/")
    report = on_cluster(kubeconfig, context, partial(_look, name))
    if output == "json":
        print_json(report)
    else:
        show(report, console())


async def _look(name: str, client: Client) -> Explanation:
    node = await read_node(client, name) if syntax.is_name(name) else None
    if node is None:
        raise Failure(f"there is no node {quoted(name)}. List them with: kubectl get nodes")
    known = await snapshot.read_snapshot_of(client, node)
    backstop_on = bool(backstop.awaited(known.graph, node))
    if backstop_on:
        # It is on by default, so that is the better guess for whoever may not read policies.
        with suppress(ApiError):
            backstop_on = await read_policy_spec(client) is not None
    report = explanation(known, node, no_room, backstop_on)
    if any(row.reason == Reason.OVER_BUDGET for row in report.gates):
        # Only this claim takes a count of every node to check.
        fleet = await snapshot.read_snapshot(client)
        counts = FleetCounts.of(fleet, known.graph.now)
        known = replace(fleet, pods={**known.pods, **fleet.pods})
        return explanation(known, node, counts.room_for(node, known.graph.gates), backstop_on)
    return report


def show(report: Explanation, out: Console) -> None:
    holding = sum(row.held_seconds is not None for row in report.gates)
    if report.held:
        verdict = f"is held at {holding} of {counted(len(report.gates), 'gate')}."
    else:
        verdict = "is not held." if report.gates else "is not held: no rule selects it."
    root = Tree(text((report.node, "bold"), f" {verdict}"), guide_style="dim")
    branches: dict[str | None, tuple[Tree, int]] = {}
    for row in report.gates:
        parent, indent = branches.get(row.under, (root, 0))
        branch = parent.add(_label(row))
        branches[row.rule] = (branch, indent + 1) if indent < _DEEPEST_INDENT else (parent, indent)
    out.print(root)
    for obstacle in report.other_obstacles:
        out.print(text(("Also: ", "bold"), obstacle))
    if report.root_cause and report.next_step:
        out.print()
        out.print(text(("Root cause: ", "bold"), report.root_cause))
        # Unwrapped, so that a command in it can be copied.
        out.print(text(("Next step: ", "bold"), report.next_step), soft_wrap=True)


def _label(row: GateRow) -> Group:
    age = (
        "" if row.held_seconds is None else f", held for {duration(row.held_seconds)} ({row.cause})"
    )
    overdue = (", overdue" if row.overdue else "", "bold red")
    head = text((row.rule, "bold"), ": ", (row.state, STATE_STYLES[row.state]), age, overdue)
    return Group(head, text((row.gate, "dim")), *map(text, row.causes))
