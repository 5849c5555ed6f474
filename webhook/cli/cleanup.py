import sys
from functools import partial

import click
from rich.progress import Progress

from webhook.cli.options import REFUSED, Failure, cluster_options, namespace_option
from webhook.cli.remote import find_target, on_target
from webhook.cli.terminal import console, text
from webhook.cluster.client import Client
from webhook.gates import plan
from webhook.messages.wording import counted
from webhook.operations.cleanup import StillRunning, Traces, find_traces, remove, stop_server


@click.command(epilog="Rules, the policy and DaemonSets stay. To start again, apply the manifests.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@namespace_option
@cluster_options
def cleanup(
    yes: bool, dry_run: bool, namespace: str, kubeconfig: str | None, context: str | None
) -> None:
    """Stop the server, and release every node and pod."""
    out = console()
    # Chosen once, so that a switch of context while the question is open does not redirect us.
    target = find_target(kubeconfig, context)
    out.print(text((f"Using {target}", "bold")), soft_wrap=True)
    for line in preview(on_target(target, find_traces), namespace):
        out.print(text(line))
    if dry_run:
        out.print("This was a dry run, so nothing was changed.")
        return
    try:
        confirmed = yes or click.confirm("Go ahead?", err=True)
    except click.Abort:
        raise Failure("no answer, so nothing was changed. Pass --yes to go ahead.") from None
    if not confirmed:
        out.print("Nothing was changed.")
        sys.exit(REFUSED)
    total, failures = on_target(target, partial(_clean, namespace))
    if failures:
        shown = "\n".join(failures[:10])
        raise Failure(
            f"could not clean {counted(len(failures), 'object')}. Run this again.\n{shown}"
        )
    out.print(f"Stopped the server and cleaned {counted(total, 'object')}.")


def preview(traces: Traces, namespace: str) -> list[str]:
    changes = [(node, plan.cleaned(node, traces.rules)) for node in traces.nodes]
    taints = sum(len(node.taints) - len(cleaned.taints) for node, cleaned in changes)
    cordons = sum(node.unschedulable != cleaned.unschedulable for node, cleaned in changes)
    return [
        "This lets work onto nodes that are not ready. It will:",
        f"- delete our webhook configurations and the backstop, and stop the server in {namespace}",
        f"- remove {counted(taints, 'taint')}, {counted(cordons, 'cordon')} and our marks and "
        f"labels from {counted(len(changes), 'node')}",
        f"- remove the scheduling gate from {counted(len(traces.pods), 'pod')}",
        f"- finish or undo a change of tolerations on {counted(len(traces.carried), 'pod')}",
        f"- remove the finalizer from {counted(len(traces.finalized), 'rule')}",
    ]


async def _clean(namespace: str, client: Client) -> tuple[int, list[str]]:
    err = console(stderr=True)
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        task = progress.add_task("Stopping the server", total=None)
        try:
            await stop_server(client, namespace)
        except StillRunning as error:
            raise Failure(str(error)) from error
        traces = await find_traces(client)
        progress.update(task, description="Cleaning", total=traces.total)
        return traces.total, await remove(client, traces, partial(progress.advance, task))
