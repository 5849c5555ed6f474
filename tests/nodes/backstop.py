"""Waiting on the backstop, which the API server enforces."""

from tests.builders import POOL
from tests.nodes.cluster import NOT_READY, UNREACHABLE, eventually
from webhook.cluster import paths
from webhook.cluster.client import MERGE
from webhook.cluster.errors import ApiError
from webhook.objects.names import APP, NAMESPACE

_DRY_RUN = {"dryRun": "All"}


async def until_armed(cluster):
    """Wait until the API server would refuse to open an unseen node for the storage rule's sake."""
    probe = paths.of(paths.NODES, "probe")
    # Our webhook would add the record, but it is not called for our own account's writes.
    us = {"Impersonate-User": f"system:serviceaccount:{NAMESPACE}:{APP}", "Content-Type": MERGE}
    opened = {"metadata": {"labels": POOL}, "spec": {"taints": None}}
    # Without this condition, Kubernetes would take the taint off the probe.
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}

    async def refused():
        await cluster.client.save(paths.NODES, {"metadata": {"name": "probe"}, "status": unready})
        try:
            await cluster.client.request("PATCH", probe, opened, params=_DRY_RUN, headers=us)
        except ApiError as error:
            return "ValidatingAdmissionPolicy" in str(error) and '"storage"' in str(error)
        finally:
            await cluster.client.request("DELETE", probe)
        return False

    await eventually(refused)


async def until_holding(cluster, node):
    """Wait until the node is Ready, and Kubernetes has tried to open it and been refused."""
    log = cluster.plane.folder / "kube-controller-manager.log"

    def refused():
        return rf"\"{node}\" is forbidden: ValidatingAdmissionPolicy" in log.read_text()

    await cluster.until_ready(node)
    await eventually(refused)
    assert {NOT_READY, UNREACHABLE} & await cluster.taints(node)
