"""Reading a DaemonSet's history, and moving its pods from one revision to the next."""

import msgspec

from webhook.agents.pause import PodWrite
from webhook.cluster import paths
from webhook.cluster.client import Client, Params
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import PartialMetadata
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import History, Revision, without_tolerations
from webhook.objects.wire import Json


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
    rest = without_tolerations(await read_unchanged(client, daemon_set))
    return History(daemon_set, tuple(sorted(revisions, key=lambda each: -each.number)), rest)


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


async def patch_pod(client: Client, write: PodWrite, params: Params | None = None) -> None:
    """A write that another webhook takes back counts as refused, since no watch will report it."""
    key = write.pod.key
    try:
        answer = await client.patch(paths.of(paths.PODS, key), write.patch, params=params)
    except ApiError as error:
        # The next step is then worked out from the pod as it has become.
        if (error.conflict or error.gone) and not params:
            return
        raise
    stored = msgspec.json.decode(answer, type=PartialMetadata).metadata
    if not params and stored.resource_version == write.pod.version:
        raise ApiError(422, f"another webhook undid our change to pod {key}")
