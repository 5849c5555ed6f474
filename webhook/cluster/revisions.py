"""Reading a DaemonSet's history, and which of its templates each pod runs."""

from collections.abc import Callable

import msgspec

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import PartialMetadata, Watch
from webhook.gates.carry_over import History
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import PodRevision, Revision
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


async def patch_pod(client: Client, pod: PodRevision, patch: Json) -> None:
    """A write that another webhook takes back counts as refused, since no watch will report it."""
    answer = await client.patch(paths.of(paths.PODS, pod.key), patch)
    if msgspec.json.decode(answer, type=PartialMetadata).metadata.resource_version == pod.version:
        raise ApiError(422, f"another webhook undid our change to pod {pod.key}")


class PodRevisions:
    """The pods of the DaemonSets that are being worked on, from one watch on each namespace."""

    def __init__(self, client: Client, changed: Callable[[str], None]) -> None:
        self._client, self._changed = client, changed
        self._watches: dict[str, Watch[PodRevision]] = {}
        self._pods: dict[str, dict[str, PodRevision]] = {}
        self.followed: set[str] = set()

    def follow(self, key: str) -> dict[str, PodRevision] | None:
        """A live view of the DaemonSet's pods, or None while they are being listed."""
        self.followed.add(key)
        namespace = key.partition("/")[0]
        if (watch := self._watches.get(namespace)) is None:
            path = paths.within(paths.PODS, namespace)
            # This selects every pod, but keeps the watch's gauges apart from the pod cache's.
            params = {"fieldSelector": f"metadata.namespace={namespace}"}
            watch = Watch(
                self._client, path, PodRevision.decode, params, keep=lambda p: bool(p.daemon_set)
            )
            watch.listeners.append(self._pod_changed)
            watch.start()
            self._watches[namespace] = watch
        return None if watch.listing else self._pods.setdefault(key, {})

    def drop(self, key: str) -> None:
        self.followed.discard(key)
        namespace = key.partition("/")[0]
        prefix = f"{namespace}/"
        if namespace in self._watches and not any(k.startswith(prefix) for k in self.followed):
            self._watches.pop(namespace).stop()
            self._pods = {k: pods for k, pods in self._pods.items() if not k.startswith(prefix)}

    def stop(self) -> None:
        for watch in self._watches.values():
            watch.stop()

    def _pod_changed(self, old: PodRevision | None, new: PodRevision | None) -> None:
        if old:
            del self._pods[old.daemon_set][old.key]
        if new:
            self._pods.setdefault(new.daemon_set, {})[new.key] = new
        for key in {pod.daemon_set for pod in (old, new) if pod} & self.followed:
            self._changed(key)
