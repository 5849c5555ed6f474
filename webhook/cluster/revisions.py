"""Reading a DaemonSet's history, and moving its pods from one revision to the next."""

import msgspec

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import PartialMetadata
from webhook.gates.pause import PodWrite
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import History, Revision
from webhook.objects.wire import Json


async def read_daemon_set(client: Client, key: str) -> DaemonSet:
    return DaemonSet.decode(await client.request("GET", paths.of(paths.DAEMON_SETS, key)))


async def read_history(client: Client, daemon_set: DaemonSet) -> History:
    """It is a conflict if the DaemonSet has changed, as the newest revision is then another's."""
    meta = daemon_set.metadata
    path = paths.within(paths.REVISIONS, meta.namespace)
    revisions = [
        Revision.decode(raw)
        async for raw in client.items(path, {"labelSelector": str(daemon_set.spec.selector)})
        for owner in msgspec.json.decode(raw, type=PartialMetadata).metadata.owner_references
        if owner.uid == meta.uid
    ]
    await read_unchanged(client, daemon_set)
    return History(daemon_set, tuple(sorted(revisions, key=lambda each: -each.number)))


async def read_unchanged(client: Client, daemon_set: DaemonSet) -> Json:
    """Its latest version, which moves with every change of status. A new spec is a conflict."""
    latest = await client.get(paths.of(paths.DAEMON_SETS, daemon_set.key))
    if msgspec.convert(latest, DaemonSet).spec_version != daemon_set.spec_version:
        raise ApiError(409, f"DaemonSet {daemon_set.key} has changed")
    return latest


async def delete_superseded(client: Client, history: History) -> None:
    for revision in history.superseded:
        meta = revision.metadata
        path = paths.of(paths.REVISIONS, f"{meta.namespace}/{meta.name}")
        # The controller renumbers a revision that the owner has gone back to.
        options = {"preconditions": {"resourceVersion": meta.resource_version}}
        try:
            await client.request("DELETE", path, options)
        except ApiError as error:
            if not (error.gone or error.conflict):
                raise


async def patch_pod(client: Client, write: PodWrite) -> None:
    """A write that another webhook takes back counts as refused, since no watch will report it."""
    pod, patch = write
    answer = await client.patch(paths.of(paths.PODS, pod.key), patch)
    if msgspec.json.decode(answer, type=PartialMetadata).metadata.resource_version == pod.version:
        raise ApiError(422, f"another webhook undid our change to pod {pod.key}")
