import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click
import msgspec
from msgspec.structs import replace

from webhook.cli import suggestion_text
from webhook.cli.options import Failure, cluster_options, default_namespace_option, files_option
from webhook.messages.wording import quoted
from webhook.objects import names, syntax
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument, decode_pod
from webhook.objects.wire import Json, without_nulls
from webhook.offline import files
from webhook.offline.documents import BadInput, Place
from webhook.reports.suggested_nodes import ESSENTIAL_PODS
from webhook.reports.suggestion import Inventory, Suggestion
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule

if TYPE_CHECKING:
    from webhook.cluster.client import Client

_OTHER_APPS_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ControllerRevision")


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
            found = _from_files(paths, namespace)
        except BadInput as error:
            raise Failure(str(error)) from error
    else:
        from webhook.cli.remote import on_cluster

        found = on_cluster(kubeconfig, context, _from_cluster)
    click.echo("\n".join(suggestion_text.lines(Suggestion(found))).encode())


def _from_files(paths: Iterable[str], namespace: str) -> Inventory:
    rules, daemon_sets, nodes, essential = [], [], [], []
    for document in files.read(paths):
        content = without_nulls(document.content)
        kind = content["apiVersion"], document.kind
        try:
            if document.is_daemon_set:
                daemon_sets.append(_daemon_set(document.place, content, namespace))
            elif document.kind == "DaemonSet" and kind[0].startswith(("apps/", "extensions/")):
                raise BadInput(f"{document.place}: Kubernetes serves DaemonSets only as apps/v1.")
            elif kind[0] == "apps/v1" and document.kind not in _OTHER_APPS_KINDS:
                cause = f"apps/v1 has no kind {quoted(document.kind)}. Did you mean DaemonSet?"
                raise BadInput(f"{document.place}: {cause}")
            elif kind == (names.API_VERSION, names.RULE_KIND):
                rules.append(rule := Rule.parse(content))
                if rule.unreadable:
                    raise BadInput(f"{document.place}: {rule.unreadable}")
            elif kind == ("v1", "Node"):
                nodes.append(Node.decode(msgspec.json.encode(content)))
            elif kind == ("v1", "Pod"):
                pod = msgspec.convert(content, PodDocument)
                if ESSENTIAL_PODS.matches(pod.metadata.labels or {}):
                    essential.append(pod.node)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            subject = f"{document.kind} {quoted(document.name)}"
            raise BadInput(f"{document.place}: {subject}: {error}. Correct that field.") from error
    if not daemon_sets:
        raise BadInput("the input holds no DaemonSet. Try: kubectl get daemonsets -A -o yaml")
    by_key = {each.key: each for each in daemon_sets}
    return Inventory(Graph(rules, time.time()), by_key, nodes, essential)


def _daemon_set(place: Place, content: Json, namespace: str) -> DaemonSet:
    daemon_set = msgspec.convert(content, DaemonSet)
    meta = replace(daemon_set.metadata, namespace=daemon_set.metadata.namespace or namespace)
    for text in (meta.namespace, meta.name):
        if not syntax.is_name(text):
            advice = 'Use lower-case letters, digits, "-" and ".".'
            raise BadInput(f"{place}: {quoted(text)} is not a valid name. {advice}")
    return replace(daemon_set, metadata=meta)


async def _from_cluster(client: Client) -> Inventory:
    from webhook.cluster import paths, snapshot
    from webhook.cluster.errors import ApiError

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
