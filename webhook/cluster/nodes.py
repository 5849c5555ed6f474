"""Reading and writing one node."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC, TIMEOUT_SECONDS, Client
from webhook.cluster.errors import ApiError
from webhook.gates.patch import merge_patch
from webhook.objects.names import REPLACEMENT_REQUESTED
from webhook.objects.node import Node, NodeDocument
from webhook.objects.taints import Gate
from webhook.objects.wire import Json

_RIGHTS_TO_REPLACE = {
    "patch nodes/status": {"verb": "patch", "resource": "nodes", "subresource": "status"},
    "delete nodes": {"verb": "delete", "resource": "nodes"},
}


async def read_node(client: Client, name: str, timeout: float = TIMEOUT_SECONDS) -> Node | None:
    try:
        return Node.decode(
            await client.request("GET", paths.of(paths.NODES, name), timeout=timeout),
            with_messages=True,
        )
    except ApiError as error:
        if error.gone:
            return None
        raise


async def read_node_document(client: Client, name: str) -> NodeDocument | None:
    """With the finalizers and annotations that a `Node` leaves out."""
    stored = await client.find(paths.of(paths.NODES, name))
    return msgspec.convert(stored, NodeDocument) if stored else None


async def patch_node(client: Client, node: Node, wanted: Node, dry_run: bool = False) -> None:
    """Of the three kinds of patch, a strategic one costs the API server least."""
    if node.replacement_requested and node.taints.keys() - wanted.taints.keys() and not dry_run:
        # No node may take work while it asks to be replaced. If it is still held, we ask again.
        node = await withdraw_request(client, node)
    path, params = paths.of(paths.NODES, node.name), {"dryRun": "All"} if dry_run else None
    await client.patch(path, merge_patch(node, wanted), STRATEGIC, params)


async def refusals_to_lift(client: Client, node: Node, gates: Iterable[Gate]) -> dict[Gate, str]:
    """Which of these taints the API server would not let go, each tried alone in a dry run."""
    refusals = {}
    for gate in gates:
        try:
            await patch_node(client, node, node.without_taint(gate), dry_run=True)
        except ApiError as error:
            if not error.refused:
                raise
            refusals[gate] = str(error)
    return refusals


async def lacking_to_replace(client: Client) -> list[str]:
    """The rights that we would need to have a node replaced, and do not have."""
    lacking = []
    for name, attributes in _RIGHTS_TO_REPLACE.items():
        review = {"metadata": {}, "spec": {"resourceAttributes": attributes}}
        if not (await client.save(paths.ACCESS_REVIEWS, review))["status"]["allowed"]:
            lacking.append(name)
    return lacking


async def request_replacement(
    client: Client, node: Node, reason: str, message: str, now: str
) -> Node:
    said = {"status": "True", "reason": reason, "message": message}
    times = {"lastTransitionTime": now, "lastHeartbeatTime": now}
    return await _patch_request(client, node, said | times)


async def withdraw_request(client: Client, node: Node) -> Node:
    return await _patch_request(client, node, {"$patch": "delete"})


async def _patch_request(client: Client, node: Node, fields: Json) -> Node:
    """Returns `node` with its new version, which guards the write that follows."""
    patch = {
        "metadata": {"resourceVersion": node.version},
        "status": {"conditions": [{"type": REPLACEMENT_REQUESTED, **fields}]},
    }
    answer = await client.patch(f"{paths.of(paths.NODES, node.name)}/status", patch, STRATEGIC)
    return replace(node, version=msgspec.json.decode(answer)["metadata"]["resourceVersion"])


async def delete_node(client: Client, node: Node) -> None:
    options = {"preconditions": {"uid": node.uid, "resourceVersion": node.version}}
    await client.request("DELETE", paths.of(paths.NODES, node.name), options)
