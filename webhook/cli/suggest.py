import time

import click

from webhook.cli import suggestion_text
from webhook.cli.options import Failure, cluster_options, default_namespace_option, files_option
from webhook.cli.remote import on_cluster
from webhook.cluster import paths, snapshot
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.objects.pod import decode_pod
from webhook.offline import files
from webhook.offline.documents import BadInput
from webhook.offline.inventory import Contents
from webhook.reports.suggested_nodes import ESSENTIAL_PODS
from webhook.reports.suggestion import Inventory, Suggestion
from webhook.rules.graph import Graph


@click.command(epilog="Example: readiness suggest > rules.yaml")
@files_option(required=False)
@default_namespace_option
@cluster_options
def suggest(
    paths: tuple[str, ...], namespace: str, kubeconfig: str | None, context: str | None
) -> None:
    """Print ordered rules for the DaemonSets in the cluster or in files."""
    if paths:
        try:
            read = Contents(files.read(paths), namespace, ESSENTIAL_PODS)
        except BadInput as error:
            raise Failure(str(error)) from error
        graph = Graph(read.rules, time.time())
        found = Inventory(graph, read.daemon_sets, read.nodes, read.nodes_of_pods)
    else:
        found = on_cluster(kubeconfig, context, _from_cluster)
    click.echo("\n".join(suggestion_text.lines(Suggestion(found))).encode())


async def _from_cluster(client: Client) -> Inventory:
    try:
        graph = await snapshot.read_graph(client)
    except ApiError as error:
        if not error.gone:
            raise
        graph = Graph([], time.time())  # We are not installed yet.
    pods = client.items(
        paths.within(paths.PODS, "kube-system"), {"labelSelector": str(ESSENTIAL_PODS)}
    )
    return Inventory(
        graph,
        await snapshot.read_daemon_sets(client),
        (await snapshot.read_nodes(client)).values(),
        [decode_pod(raw).node async for raw in pods],
    )
