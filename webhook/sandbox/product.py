"""The product in the sandbox: the shipped manifests, with local processes for its pods."""

import asyncio
import itertools
import signal
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.cluster.watch import Unstructured, Watch, named
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox.balancer import Address, Balancer
from webhook.sandbox.controlplane import ControlPlane
from webhook.sandbox.processes import Process, until

PORT = 8443
HEALTH_PORT = 8080


class Replica:
    def __init__(self, process: Process, host: str) -> None:
        self.process, self.host = process, host
        self.ready = False
        """As the last probe found it."""
        self.behind_service = True

    async def ask(self, path: str) -> tuple[int, str]:
        """A status and a body from the health port. The status is 0 if nothing answers."""
        url, timeout = f"http://{self.host}:{HEALTH_PORT}{path}", aiohttp.ClientTimeout(total=2)
        try:
            async with aiohttp.request("GET", url, timeout=timeout) as response:
                return response.status, await response.text()
        except aiohttp.ClientError, TimeoutError:
            return 0, ""

    async def probe(self) -> bool:
        self.ready = self.process.exit_code is None and (await self.ask("/readyz"))[0] == 200
        return self.ready

    async def until_ready(self) -> None:
        async def ready() -> bool:
            self.process.require_running()
            return await self.probe()

        await until(ready, f"{self.process.log.stem} to be ready")


class Product:
    def __init__(self, plane: ControlPlane, service_ip: str, kubeconfig: Path) -> None:
        self._plane, self.service_ip, self.kubeconfig = plane, service_ip, kubeconfig
        self._started: list[Replica] = []
        self.arguments: tuple[str, ...] = ()
        """For the replicas that `scale_up` starts."""
        self._numbers = itertools.count()

    @property
    def replicas(self) -> list[Replica]:
        return [each for each in self._started if each.process.exit_code is None]

    def launch(
        self,
        *arguments: str,
        host: str = "",
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Replica:
        """Start one replica under the shipped service account, on an address of its own."""
        number = next(self._numbers)
        host = host or f"{self._plane.network}.{128 + number % 127}"
        process = self._plane.spawn(
            f"replica-{number}",
            [sys.executable, "-m", "webhook", "serve", "--host", host, *arguments],
            KUBECONFIG=str(kubeconfig or self.kubeconfig),
            TMPDIR=str(self._plane.folder),
            **(env or {}),
        )
        self._started.append(replica := Replica(process, host))
        return replica

    async def scale_up(self, count: int) -> None:
        while len(self.replicas) < count:
            self.launch(*self.arguments)
        for replica in self.replicas:
            await replica.until_ready()
        await self.until_admitting()

    async def until_admitting(self) -> None:
        """The API server learns of a webhook and its CA by a watch, a moment after we do."""
        example = MANIFESTS / "examples" / "gpu-node" / "rules.yaml"

        async def admits() -> bool:
            result = await self._plane.run("kubectl", "create", "--dry-run=server", "-f", example)
            return "failed calling webhook" not in result.err

        await until(admits, "the API server to reach the webhook")

    def backends(self) -> list[Address]:
        return [(each.host, PORT) for each in self.replicas if each.ready and each.behind_service]

    async def keep_probing(self) -> None:
        while True:
            await asyncio.gather(*(replica.probe() for replica in self.replicas))
            await asyncio.sleep(0.5)

    def deployment_changed(self, _: Unstructured | None, new: Unstructured | None) -> None:
        if new is None or new.document["spec"]["replicas"] == 0:
            for replica in self.replicas:
                replica.process.send(signal.SIGTERM)


@asynccontextmanager
async def installed(plane: ControlPlane, apply: bool = True) -> AsyncIterator[Product]:
    """With no replica running yet. Pass `apply=False` if Helm has installed the manifests."""
    if apply:
        await plane.kubectl("apply", "-f", MANIFESTS / "install.yaml")
    await plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    service = await plane.client.get(paths.own("/api/v1/services", NAMESPACE))
    token = await plane.kubectl("create", "token", APP, "-n", NAMESPACE, "--duration=720h")
    kubeconfig = plane.write_kubeconfig(APP, token.out.strip())
    product = Product(plane, service["spec"]["clusterIP"], kubeconfig)
    deployments = paths.within(paths.DEPLOYMENTS, NAMESPACE)
    deployment = Watch(plane.client, deployments, Unstructured.decode, named(APP))
    deployment.listeners.append(product.deployment_changed)
    deployment.start()
    try:
        yield product
    finally:
        deployment.stop()
        for replica in product.replicas:
            replica.process.kill()


@asynccontextmanager
async def balanced(product: Product) -> AsyncIterator[None]:
    """Route the Service's address to the replicas that are ready."""
    balancer = Balancer(product.backends)
    await balancer.listen((product.service_ip, PORT))
    probing = asyncio.create_task(product.keep_probing())
    try:
        yield
    finally:
        probing.cancel()
        balancer.close()
