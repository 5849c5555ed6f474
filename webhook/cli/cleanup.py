from functools import partial

import click
from rich.progress import Progress

from webhook.cli.consent import announced_target, consent_options, obtain_consent
from webhook.cli.options import Failure, cluster_options, namespace_option
from webhook.cli.remote import on_target
from webhook.cli.terminal import console
from webhook.cluster.client import Client
from webhook.gates import plan
from webhook.messages.wording import counted
from webhook.operations.cleanup import (
    CannotStop,
    Traces,
    find_traces,
    find_traces_on_agents,
    remove,
    stop_server,
)


@click.command(epilog="Rules, the policy and DaemonSets stay. To start again, apply the manifests.")
@click.option(
    "--daemonsets-only",
    is_flag=True,
    help="Only let gated pods go and finish pauses, after turning manageDaemonSets off.",
)
@consent_options
@namespace_option
@cluster_options
def cleanup(
    daemonsets_only: bool,
    yes: bool,
    dry_run: bool,
    namespace: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Stop the server, and release every node and pod."""
    target = announced_target(kubeconfig, context)
    if daemonsets_only:
        lead = "This lets agents start before their turn. It will:"
        preview = [lead, *_on_agents(on_target(target, find_traces_on_agents))]
    else:
        preview = _preview(on_target(target, find_traces), namespace)
    obtain_consent(preview, yes, dry_run)
    job = _clean_agents if daemonsets_only else partial(_clean, namespace)
    total, failures = on_target(target, job)
    if failures:
        summary = f"could not clean {counted(len(failures), 'object')}. Run this again."
        raise Failure.with_examples(summary, failures)
    done = "Cleaned" if daemonsets_only else "Stopped the server and cleaned"
    console().print(f"{done} {counted(total, 'object')}.")


def _preview(traces: Traces, namespace: str) -> list[str]:
    changes = [(node, plan.cleaned(node, traces.rules)) for node in traces.nodes]
    taints = sum(len(node.taints) - len(cleaned.taints) for node, cleaned in changes)
    cordons = sum(node.unschedulable != cleaned.unschedulable for node, cleaned in changes)
    requests = sum(node.replacement_requested for node in traces.nodes)
    return [
        "This lets work onto nodes that are not ready. It will:",
        f"- delete our webhook configurations and the backstop, and stop the server in {namespace}",
        f"- remove {counted(taints, 'taint')}, {counted(cordons, 'cordon')} and our marks and "
        f"labels from {counted(len(changes), 'node')}",
        f"- take back the request to replace {counted(requests, 'node')}",
        f"- delete {counted(len(traces.tests), 'unfinished test Job')}, and "
        f"{counted(len(traces.pulls), 'pod')} for pulling ahead",
        *_on_agents(traces),
        f"- remove the finalizer from {counted(len(traces.with_finalizer), 'rule')}",
        "If Karpenter's startupTaints, a node pool or a kubelet flag gives new nodes a gate's "
        "taint, remove it there too. Nothing will lift it any more.",
    ]


def _on_agents(traces: Traces) -> list[str]:
    return [
        f"- remove the scheduling gate from {counted(len(traces.pods), 'pod')}",
        f"- finish a change of tolerations on {counted(len(traces.unfinished), 'DaemonSet')}",
    ]


async def _clean_agents(client: Client) -> tuple[int, list[str]]:
    traces = await find_traces_on_agents(client)
    return traces.total, await remove(client, traces, lambda: None)


async def _clean(namespace: str, client: Client) -> tuple[int, list[str]]:
    err = console(stderr=True)
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        task = progress.add_task("Stopping the server", total=None)
        try:
            await stop_server(client, namespace)
        except CannotStop as error:
            raise Failure(str(error)) from error
        traces = await find_traces(client)
        progress.update(task, description="Cleaning", total=traces.total)
        return traces.total, await remove(client, traces, partial(progress.advance, task))
