"""The kubectl that a command starts is ours alone, and ends with the command."""

import json
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.e2e.harness import eventually
from tests.e2e.kubeconfig.helpers import config, readiness, start, token, use
from tests.e2e.proxy import FaultProxy, failure
from webhook.sandbox.processes import free_ports


def processes_naming(folder):
    found = []
    for each in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [each.parent.name] * (bytes(folder) in each.read_bytes())
    return found


@pytest.mark.parametrize("end", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
async def test_the_socket_is_private_and_nothing_is_left_behind(staging, monkeypatch, end):
    use(monkeypatch, config(staging, "c", {"token": token(staging)}))
    with tempfile.TemporaryDirectory() as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        child = await start(sys.executable, "-m", "webhook", "cleanup")
        await child.stderr.readuntil(b"Go ahead?")
        (folder,) = Path(temporary).iterdir()
        assert (folder.stat().st_mode & 0o777, (folder / "proxy").is_socket()) == (0o700, True)
        assert len(processes_naming(folder)) == 2
        if end:
            child.send_signal(end)
        await child.communicate(b"" if end else b"n\n")
        await eventually(lambda: (processes_naming(folder), folder.exists()), ([], False))


async def test_a_server_that_cannot_be_reached_is_named(staging, monkeypatch):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    use(monkeypatch, config(staging, "c", server=server))
    result = await readiness("graph")
    assert (result.code, len(result.err.splitlines())) == (2, 1)
    assert result.err.startswith(f"Error: cannot reach the API server at {server}")


async def test_a_server_may_have_a_path_as_under_rancher(api, monkeypatch):
    async def refuse(request):
        return failure(404)

    async with FaultProxy(api) as proxy:
        proxy.intercept = refuse
        server = json.loads(proxy.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        use(monkeypatch, config(api.plane, "c", server=f"{server}/k8s/clusters/one"))
        await readiness("graph")
    assert {path.partition("/apis/")[0] for *_, path in proxy.log} == {"/k8s/clusters/one"}
