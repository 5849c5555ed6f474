import time

import click

from webhook.cli import suggestion_text
from webhook.cli.options import Failure, cluster_options, default_namespace_option, files_option
from webhook.cli.remote import on_cluster
from webhook.cluster import paths, snapshot
from webhook.cluster.client import Client
from webhook.cluster.node_objects import read_node_objects
from webhook.fleet.snapshot import Snapshot
from webhook.objects.pod import by_daemon_set, decode_pod
from webhook.offline import files
from webhook.offline.documents import BadInput
from webhook.offline.inventory import Contents
from webhook.reports.suggested_nodes import ESSENTIAL_PODS
from webhook.reports.suggestion import Suggestion
from webhook.rules.graph import Graph
from webhook.rules.known_agents import recognise
from webhook.signals.csi_drivers import CSI_NODES
from webhook.signals.devices import RESOURCE_SLICES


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
        pods = by_daemon_set({each.daemon_set for each in read.agents_pods}, read.agents_pods)
        graph = Graph(read.rules, time.time())
        known = Snapshot(graph, read.nodes, read.daemon_sets, pods, read.node_objects)
        found = Suggestion(known, read.nodes_of_pods)
    else:
        found = on_cluster(kubeconfig, context, _from_cluster)
    click.echo("\n".join(suggestion_text.lines(found)).encode())


async def _from_cluster(client: Client) -> Suggestion:
    graph = await snapshot.read_graph_if_installed(client)
    daemon_sets = await snapshot.read_daemon_sets(client)
    agents = {key for key, each in daemon_sets.items() if recognise(each)}
    known = Snapshot(
        graph,
        await snapshot.read_nodes(client),
        daemon_sets,
        await snapshot.read_pods_of(client, agents),
        await read_node_objects(client, [CSI_NODES, RESOURCE_SLICES]),
    )
    pods = client.items(
        paths.within(paths.PODS, "kube-system"), {"labelSelector": str(ESSENTIAL_PODS)}
    )
    return Suggestion(known, [decode_pod(raw).node async for raw in pods])
