"""What `demo --keep` adds, so that the tutorial and the GPU guide can be followed there."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from webhook import MANIFESTS
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox import controlplane
from webhook.sandbox.controlplane import ControlPlane
from webhook.sandbox.errors import SandboxError
from webhook.sandbox.kubelets import Kubelets, node_document
from webhook.sandbox.processes import until
from webhook.sandbox.product import Product, installed
from webhook.signals.csi_drivers import CSI_NODES

CONTROLLERS = (*controlplane.CONTROLLERS, "deployment", "replicaset", "podgc")
_HERE = Path(__file__).parent


@asynccontextmanager
async def installed_by_helm(plane: ControlPlane) -> AsyncIterator[Product]:
    """Our replicas do not follow the Deployment, so the guide's features are on from the start."""
    if not (plane.binaries / "helm").exists():
        raise SandboxError(f"{plane.binaries} lacks helm, which --keep needs.")
    values = "--set=prefetch.enabled=true,replacement.enabled=true,nodeSelector.pool=system"
    where = "--namespace", NAMESPACE, "--create-namespace"
    result = await plane.run(
        "helm", "install", APP, (MANIFESTS / "chart").resolve(), values, *where
    )
    if result.code:
        raise SandboxError(f"helm install failed: {result.err}")
    async with installed(plane, apply=False) as product:
        product.arguments = ("--prefetch",)
        yield product


async def add_other_pools(plane: ControlPlane, kubelets: Kubelets) -> None:
    """The system pool is for our Deployment's pods, which would make a GPU node look busy."""
    await kubelets.register(node_document("system-1", {"pool": "system"}))
    await plane.kubectl("apply", "-f", _HERE / "workers.yaml")
    await kubelets.register(node_document("worker-1", {"pool": "workers"}))
    # `suggest` leaves out an agent that is not up on a working node.
    await until(lambda: plane.client.find(f"{CSI_NODES.path}/worker-1"), "the CSI driver")
    await plane.kubectl("rollout", "status", "-f", _HERE / "workers.yaml", "--timeout=60s")


def install_simulate(plane: ControlPlane) -> Path:
    script = (_HERE / "simulate.sh").copy(plane.folder / "simulate")
    script.chmod(0o700)
    return script
