"""Child processes that log to a file and never outlive us."""

import asyncio
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from webhook.sandbox.errors import SandboxError

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """Our environment, less whatever would point a child at a proxy or at another cluster."""
    foreign = ("KUBE", "HELM_", "ETCD_", "POD_NAMESPACE")
    return {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(foreign) or name.lower().endswith("_proxy"))
    } | dict(extra)


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


async def until[T](check: Callable[[], Awaitable[T | None]], what: str, seconds: float = 60) -> T:
    """Poll until `check` gives something true, and return that."""
    deadline = asyncio.get_running_loop().time() + seconds
    while not (result := await check()):
        if asyncio.get_running_loop().time() > deadline:
            raise SandboxError(f"gave up waiting for {what} after {seconds:.0f} s")
        await asyncio.sleep(0.05)
    return result


class Process:
    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self._command, self._env, self.log = command, environment(env or {}), log
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            # In a session of its own, so that Ctrl-C reaches us alone and we stop things in order.
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.log.parent,
                env=self._env,
                start_new_session=True,
                preexec_fn=_die_with_parent,
            )
        self.pid = self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def require_running(self) -> None:
        if self.exit_code is not None:
            tail = os.fsdecode(self.log.read_bytes()[-1500:])
            raise SandboxError(f"{self.log.stem} exited with {self.exit_code}:\n{tail}")

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    async def terminate(self) -> None:
        async def exited() -> bool:
            return self.exit_code is not None

        self.send(signal.SIGTERM)
        await until(exited, f"{self.log.stem} to exit")
