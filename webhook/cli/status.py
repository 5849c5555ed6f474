import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding

from webhook.cli.options import REFUSED, cluster_options, namespace_option, output_option
from webhook.cli.remote import on_cluster
from webhook.cli.terminal import columns, console, print_json, text
from webhook.cluster import snapshot
from webhook.cluster.backstop import read_backstop
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.fleet.snapshot import Snapshot, pods_to_report_on
from webhook.gates.backstop import Policy
from webhook.messages.wording import counted, duration, listing
from webhook.reports import installation
from webhook.reports.causes import taken_by
from webhook.reports.checks import Check, rollout_check, signals_check, taints_check
from webhook.reports.fleet_health import CauseGroup, FleetReport, fleet_report

_REFRESH_SECONDS = 2
_GROUPS_SHOWN = 10
_VERDICTS = {True: ("ok", "green"), False: ("FAIL", "bold red"), None: ("?", "yellow")}


@click.command(
    epilog="Exits with 1 if a check fails, a rule is not sound or a node is Failed or overdue."
)
@click.option("--watch", "-w", is_flag=True, help="Keep the report current until Ctrl-C.")
@output_option()
@namespace_option
@cluster_options
def status(
    watch: bool, output: str, namespace: str, kubeconfig: str | None, context: str | None
) -> None:
    """Show rules, held nodes by cause, and the installation's health."""
    if watch:
        with suppress(KeyboardInterrupt):
            on_cluster(kubeconfig, context, partial(_watch, namespace, output))
        return
    report = on_cluster(kubeconfig, context, partial(_look, namespace))
    _print(report, output)
    if not report.healthy:
        sys.exit(REFUSED)


async def _look(namespace: str, client: Client) -> FleetReport:
    fleet = await snapshot.with_work(client, await snapshot.read_snapshot(client))
    checks, policy = await asyncio.gather(
        _checks(client, namespace, fleet), read_backstop(client, fleet.graph)
    )
    return fleet_report(fleet, checks, client.clock.now(), policy)


async def _checks(client: Client, namespace: str, fleet: Snapshot) -> list[Check]:
    rollouts = rollout_check(fleet.daemon_sets, await snapshot.read_gated_pods(client))
    of_nodes = [rollouts, signals_check(fleet), taints_check(fleet, client.clock.now())]
    return [*await installation.checks(client, namespace, fleet), *of_nodes]


async def _reports(client: Client, namespace: str) -> AsyncIterator[FleetReport]:
    yield await _look(namespace, client)
    caches, policy = Caches(client, pods_to_report_on), Policy.CURRENT
    try:
        await caches.fill()
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            fleet = caches.snapshot
            try:
                fleet = await snapshot.with_work(client, fleet)
                checks = await _checks(client, namespace, fleet)
                policy = await read_backstop(client, fleet.graph)
            except ApiError as error:
                checks = [Check("API server", False, f"what is shown may be old: {error}")]
            yield fleet_report(fleet, checks, client.clock.now(), policy)
    finally:
        caches.stop()


async def _watch(namespace: str, output: str, client: Client) -> None:
    if output == "text" and (out := console()).is_terminal:
        with Live(console=out, auto_refresh=False) as live:
            async for report in _reports(client, namespace):
                live.update(view(report), refresh=True)
    else:
        shown = None
        async for report in _reports(client, namespace):
            if report != shown:
                _print(shown := report, output)
                print(flush=True)


def _print(report: FleetReport, output: str) -> None:
    if output == "json":
        print_json(report)
    else:
        console().print(view(report))


def _group_view(group: CauseGroup) -> RenderableType:
    overdue = (f", {group.overdue} overdue" if group.overdue else "", "bold red")
    head = text(
        (counted(len(group.nodes), "node"), "bold"),
        f", for up to {duration(group.held_seconds)}",
        overdue,
    )
    lines = (group.cause, listing(group.nodes, 4), f"kubectl readiness explain {group.nodes[0]}")
    return Group(head, Padding(Group(*map(text, lines)), (0, 0, 0, 2), expand=False))


def view(report: FleetReport) -> RenderableType:
    states = ("waiting", "active", "ready", "deferred", "failed", "overdue")
    rules = columns("DEPTH", "RULE", *map(str.upper, states), "STATUS", gap=1)
    for row in report.rules:
        reason = text((row.reason, "" if row.ready else "bold red"))
        counts = (str(row.nodes[state]) for state in states)
        rules.add_row(str(row.depth), text((row.name, "bold")), *counts, reason)
    parts: list[RenderableType] = [rules if report.rules else "There are no rules."]
    parts += [text((row.name, "red"), ": ", row.message) for row in report.rules if not row.ready]
    parts += [text((row.name, "yellow"), ": ", row.outlook) for row in report.rules if row.outlook]
    waiting = (row for row in report.rules if row.places)
    parts += [text((row.name, "yellow"), ": ", taken_by(row.places)) for row in waiting]
    parts += ["", f"Held: {report.held} of {counted(report.nodes, 'node')}."]
    parts += map(_group_view, report.causes[:_GROUPS_SHOWN])
    if rest := report.causes[_GROUPS_SHOWN:]:
        parts.append(f"{counted(len(rest), 'rarer cause')} left out. To see all, add: -o json")
    checks = columns("CHECK", "RESULT", "DETAIL")
    for check in report.installation:
        checks.add_row(check.name, text(_VERDICTS[check.healthy]), text(check.detail))
    return Group(*parts, "", checks)
