"""etcd, kube-apiserver, the scheduler and a few controllers, all on loopback."""

import asyncio
import json
import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

from certs.issue import new_ca, new_serving
from webhook.cluster.client import Client, connect
from webhook.cluster.errors import ApiError
from webhook.sandbox.errors import SandboxError
from webhook.sandbox.processes import Process, environment, free_ports, until

CONTROLLERS = ("job", "daemonset", "taint-eviction-controller", "garbagecollector", "namespace")


class Result(NamedTuple):
    code: int
    out: str
    err: str


class ControlPlane:
    client: Client
    """Acts as a cluster administrator."""
    api_server: Process
    api_flags: Sequence[str] = ()

    def __init__(self, binaries: Path, folder: Path, stack: AsyncExitStack) -> None:
        self.binaries, self.folder, self._stack = binaries, folder, stack
        self.port, self._etcd_port, self._peer_port = free_ports(3)
        self.network = f"127.{64 + secrets.randbelow(128)}.{secrets.randbelow(256)}"
        """A /24 of loopback. Services get its lower half, so webhook calls stay on this machine."""
        self._admin_token = secrets.token_hex(16)
        self.kubeconfig = self.write_kubeconfig("admin", self._admin_token)

    def write_kubeconfig(self, name: str, token: str, server: str | None = None) -> Path:
        (token_file := self.folder / f"{name}.token").write_text(token)
        cluster = {
            "server": server or f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "ca.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"tokenFile": str(token_file)}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return path

    def spawn(self, name: str, command: Sequence[str | Path], **env: str) -> Process:
        process = Process(command, self.folder / f"{name}.log", env)
        self._stack.callback(process.kill)
        return process

    async def run(self, program: str | Path, *arguments: str | Path, stdin: str = "") -> Result:
        """Run a client, such as kubectl or helm, as the administrator."""
        home = str(self.folder / "home")
        settings = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), home)
        settings["PATH"] = f"{self.binaries}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            self.binaries / program,
            *arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=environment({**settings, "KUBECONFIG": str(self.kubeconfig)}),
        )
        try:
            out, err = await child.communicate(stdin.encode())
        finally:
            if child.returncode is None:
                child.kill()
        return Result(await child.wait(), out.decode(), err.decode())

    async def kubectl(self, *arguments: str | Path, stdin: str = "") -> Result:
        result = await self.run("kubectl", *arguments, stdin=stdin)
        if result.code:
            raise SandboxError(f"kubectl {' '.join(map(str, arguments))} failed: {result.err}")
        return result

    async def until_ready(self, kubeconfig: Path | None = None) -> None:
        """With `kubeconfig`, for the API server that it names."""

        async def ready() -> bool:
            self._etcd.require_running()
            self.api_server.require_running()
            try:
                return bool(await client.request("GET", "/readyz"))
            except ApiError:
                return False

        async with connect(str(kubeconfig or self.kubeconfig)) as client:
            await until(ready, "the API server")

    async def start(self, controllers: Sequence[str]) -> None:
        self._write_credentials()
        self._start_storage_and_api()
        self.client = await self._stack.enter_async_context(connect(str(self.kubeconfig)))
        await self.until_ready()
        if not controllers:
            return
        common = [
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        self.spawn("kube-scheduler", [self.binaries / "kube-scheduler", *common])
        self.spawn(
            "kube-controller-manager",
            [
                self.binaries / "kube-controller-manager",
                *common,
                f"--controllers={','.join(controllers)}",
                "--use-service-account-credentials",
                # Simulated kubelets send no heartbeat, and their nodes must not be given up on.
                "--node-monitor-grace-period=24h",
            ],
        )

    def _write_credentials(self) -> None:
        now = datetime.now(UTC)
        ca = new_ca(now)
        serving = new_serving(ca, [IPv4Address("127.0.0.1")], now)
        files = {
            "ca.crt": ca.certificate,
            "api.crt": serving.certificate,
            "api.key": serving.key,
            "accounts.crt": (accounts := new_ca(now)).certificate,
            "accounts.key": accounts.key,
            "tokens.csv": f"{self._admin_token},admin,admin,system:masters\n".encode(),
        }
        for name, content in files.items():
            (self.folder / name).write_bytes(content)

    def _start_storage_and_api(self) -> None:
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self._etcd = self.spawn(
            "etcd",
            [
                self.binaries / "etcd",
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
            ],
        )
        self.api_server = self.spawn_api_server("kube-apiserver", self.port)

    def spawn_api_server(self, name: str, port: int) -> Process:
        return self.spawn(
            name,
            [
                self.binaries / "kube-apiserver",
                f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--secure-port={port}",
                f"--service-cluster-ip-range={self.network}.0/25",
                "--tls-cert-file=api.crt",
                "--tls-private-key-file=api.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=Node,RBAC",
                "--enable-admission-plugins=NodeRestriction",
                # No pod really runs, so none needs an account.
                "--disable-admission-plugins=ServiceAccount",
                "--allow-privileged",
                "--service-account-issuer=https://127.0.0.1",
                "--service-account-key-file=accounts.crt",
                "--service-account-signing-key-file=accounts.key",
                *self.api_flags,
            ],
        )


@asynccontextmanager
async def control_plane(
    binaries: Path, controllers: Sequence[str] = CONTROLLERS, api_flags: Sequence[str] = ()
) -> AsyncIterator[ControlPlane]:
    """With no `controllers`, there is no scheduler either."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="readiness-"))
        plane = ControlPlane(binaries, Path(folder), stack)
        plane.api_flags = api_flags
        await plane.start(controllers)
        yield plane
