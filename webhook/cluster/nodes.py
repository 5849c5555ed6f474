"""Reading and writing one node."""

from collections.abc import Iterable

from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC, TIMEOUT_SECONDS, Client
from webhook.cluster.errors import ApiError
from webhook.gates.patch import merge_patch
from webhook.objects.node import Node
from webhook.objects.taints import Gate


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


async def patch_node(client: Client, node: Node, wanted: Node, dry_run: bool = False) -> None:
    """Of the three kinds of patch, a strategic one costs the API server least."""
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
