"""Reading and writing one node."""

from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC, TIMEOUT_SECONDS, Client
from webhook.cluster.errors import ApiError
from webhook.gates.plan import merge_patch
from webhook.objects.node import Node


async def read_node(client: Client, name: str, timeout: float = TIMEOUT_SECONDS) -> Node | None:
    try:
        return Node.decode(
            await client.request("GET", paths.of(paths.NODES, name), timeout=timeout)
        )
    except ApiError as error:
        if error.gone:
            return None
        raise


async def patch_node(client: Client, node: Node, wanted: Node) -> None:
    """Of the three kinds of patch, a strategic one costs the API server least."""
    await client.patch(paths.of(paths.NODES, node.name), merge_patch(node, wanted), STRATEGIC)
