"""Whether the backstop is on, and opening a node that it has no more reason to hold."""

import asyncio
import time

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import patch_node, read_node
from webhook.gates.backstop import Policy
from webhook.objects import names
from webhook.objects.wire import Json
from webhook.rules.graph import Graph

_PATIENCE_SECONDS = 15
_RETRY_SECONDS = 0.2


async def open_node(client: Client, name: str) -> None:
    """Once refused, Kubernetes tries again only when the node changes. So we try for it.

    API servers load a policy's change a moment after it is stored, and refuse until then. A node
    that is not Ready must keep its taint, and gets only a dry run to wait that moment out.
    """
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while (node := await read_node(client, name)) and node.has_birth_taint:
        try:
            opened = node.without_taint(names.NOT_READY_GATE)
            await patch_node(client, node, opened, dry_run=not node.ready)
            return
        except ApiError as error:
            # No field of the Status names the policy, and another policy is not worth waiting for.
            ours = f"ValidatingAdmissionPolicy '{names.APP}'" in str(error)
            if not (ours or error.conflict) or time.monotonic() > give_up:
                raise
        await asyncio.sleep(_RETRY_SECONDS)


async def read_policy_spec(client: Client) -> Json | None:
    """None if the backstop is off."""
    policy, binding = await asyncio.gather(
        client.find(paths.of(paths.ADMISSION_POLICIES, names.APP)),
        client.find(paths.of(paths.ADMISSION_BINDINGS, names.APP)),
    )
    return dict(policy["spec"]) if policy and binding else None


async def read_backstop(client: Client, graph: Graph) -> Policy:
    """It is on by default, so that is the better guess for whoever may not read policies."""
    try:
        return Policy.of(await read_policy_spec(client), graph)
    except ApiError as error:
        if not error.refused:
            raise
        return Policy.CURRENT
