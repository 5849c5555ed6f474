"""Waiting on the backstop, which the API server enforces."""

from tests.nodes.cluster import NOT_READY, UNREACHABLE, eventually


async def until_holding(cluster, node):
    """Wait until the node is Ready, and Kubernetes has tried to open it and been refused."""
    log = cluster.plane.folder / "kube-controller-manager.log"

    def refused():
        return rf"\"{node}\" is forbidden: ValidatingAdmissionPolicy" in log.read_text()

    await cluster.until_ready(node)
    await eventually(refused)
    assert {NOT_READY, UNREACHABLE} & await cluster.taints(node)
