"""Watches on collections such as CSINodes, each only for as long as a rule needs it."""

from collections.abc import Callable, Iterable
from functools import partial

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import Watch
from webhook.cluster.watch_group import WatchGroup
from webhook.signals.signal import ByNode, NodeObject, NodeObjects


async def read_node_objects(
    client: Client, collections: Iterable[NodeObjects], node: str = ""
) -> dict[str, ByNode | None]:
    """Of one `node`, or of all."""
    found: dict[str, ByNode | None] = {}
    for path, node_field, decode in collections:
        by_node = found[path] = ByNode()
        try:
            only = {"fieldSelector": f"{node_field}={node}"} if node else None
            async for raw in client.items(path, only):
                by_node.changed(None, decode(raw))
        except ApiError as error:
            if not error.gone:
                raise
            found[path] = None
    return found


class NodeObjectCache:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._wanted: dict[str, NodeObjects] = {}
        self._collections = WatchGroup(self._watch)
        self.by_path: dict[str, ByNode | None] = {}
        """Half a list would look like an outage, so a collection is here only once it is whole."""
        self.node_listeners: list[Callable[[str], None]] = []
        self.coverage_listeners: list[Callable[[], None]] = []

    def follow(self, collections: Iterable[NodeObjects]) -> None:
        self._wanted = {each.path: each for each in collections}
        self._collections.follow(self._wanted)
        for path in self.by_path.keys() - self._wanted.keys():
            del self.by_path[path]

    async def filled(self) -> None:
        await self._collections.filled()

    def _watch(self, path: str) -> Watch[NodeObject]:
        watch, by_node = Watch(self._client, path, self._wanted[path].decode), ByNode()
        watch.listeners += [by_node.changed, self._changed]
        watch.on_answer = partial(self._publish, path, watch, by_node)
        return watch

    def _publish(self, path: str, watch: Watch[NodeObject], by_node: ByNode) -> None:
        known = None if watch.refusal == 404 else by_node
        if watch.refusal != 403 and self.by_path.get(path, ...) is not known:
            self.by_path[path] = known
            # A collection that the cluster lacks must not keep a replica from starting.
            watch.filled.set()
            for listener in self.coverage_listeners:
                listener()

    def _changed(self, old: NodeObject | None, new: NodeObject | None) -> None:
        for node in {each.node for each in (old, new) if each}:
            for listener in self.node_listeners:
                listener(node)
