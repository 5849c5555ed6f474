from functools import partial

import click
from rich.console import Group, RenderableType
from rich.text import Text

from webhook.cli.lookup import complete_nodes, find_node
from webhook.cli.options import cluster_options, output_option
from webhook.cli.remote import on_cluster
from webhook.cli.terminal import columns, console, print_json, text
from webhook.cluster import snapshot
from webhook.cluster.client import Client
from webhook.messages.wording import counted, duration, listing
from webhook.reports.timeline import FleetTimeline, NodeTimeline, fleet_timeline, node_timeline

_BAR_WIDTH = 32


@click.command(epilog="Example: kubectl readiness timeline gpu-17")
@click.argument("node", required=False, shell_complete=complete_nodes)
@output_option()
@cluster_options
def timeline(node: str | None, output: str, kubeconfig: str | None, context: str | None) -> None:
    """Show how long each gate took, on one node or across the fleet."""
    report = on_cluster(kubeconfig, context, partial(_look, node))
    if output == "json":
        print_json(report)
    else:
        console().print(
            node_view(report) if isinstance(report, NodeTimeline) else fleet_view(report)
        )


async def _look(name: str | None, client: Client) -> NodeTimeline | FleetTimeline:
    graph = await snapshot.read_graph(client)
    if name is not None:
        return node_timeline(graph, await find_node(client, name))
    return fleet_timeline(graph, (await snapshot.read_nodes(client)).values())


def _bar(began: int, ended: int, total: int, critical: bool) -> Text:
    scale = _BAR_WIDTH / max(total, 1)
    start = min(round(began * scale), _BAR_WIDTH - 1)
    length = max(1, round(ended * scale) - start)
    return text(
        " " * start, (("█" if critical else "░") * length, "yellow" if critical else "blue")
    )


def node_view(report: NodeTimeline) -> RenderableType:
    if not (report.turns or report.not_passed):
        return text(
            (report.node, "bold"), " was held at no gate while it joined, as far as we recorded."
        )
    table = columns("RULE", "FROM", "TOOK", "")
    for turn in report.turns:
        if turn.began is None:
            table.add_row(text(turn.rule), "-", "waiting", "")
            continue
        ended = report.seconds if turn.ended is None else turn.ended
        took = duration(ended - turn.began) + (" so far" if turn.ended is None else "")
        took = "failed" if turn.rule in report.failed else took
        bar = _bar(turn.began, ended, report.seconds, turn.critical)
        table.add_row(text(turn.rule), duration(turn.began), took, bar)
    if report.failed:
        outcome = f"has failed the test of {listing(report.failed)}."
    elif report.not_passed:
        outcome = f"was let through {listing(report.not_passed)} without a pass."
    else:
        verb = "passed its last gate" if report.finished else "is still joining,"
        outcome = f"{verb} {duration(report.seconds)} after it registered."
    head = text((report.node, "bold"), f" {outcome}")
    return Group(head, table, _path([each.rule for each in report.turns if each.critical]))


def fleet_view(report: FleetTimeline) -> RenderableType:
    joining = f" Still joining: {report.joining}." if report.joining else ""
    joining += f" Let through without a pass: {report.not_passed}." if report.not_passed else ""
    joining += f" Failed: {report.failed}." if report.failed else ""
    if report.seconds is None:
        return text(f"No node has been through its gates yet.{joining}")
    total = max(each.began + each.seconds.median for each in report.gates)
    table = columns("RULE", "NODES", "MEDIAN", "P95", "")
    for gate in report.gates:
        median, p95 = gate.seconds.median, gate.seconds.p95
        bar = _bar(gate.began, gate.began + median, total, gate.rule in report.critical_path)
        table.add_row(text(gate.rule), str(gate.nodes), duration(median), duration(p95), bar)
    head = (
        f"{counted(report.nodes, 'node')} joined in {duration(report.seconds.median)} at the "
        f"median, and {duration(report.seconds.p95)} at the 95th percentile.{joining}"
    )
    return Group(text(head), table, _path(report.critical_path))


def _path(rules: list[str]) -> Text:
    return text(("Critical path: ", "bold"), " -> ".join(rules) or "none yet")
