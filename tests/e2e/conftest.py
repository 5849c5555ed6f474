import sys
from pathlib import Path

import pytest

from tests.e2e.harness import eventually, new_cluster, tracebacks
from tests.e2e.proxy import FaultProxy
from tests.e2e.user import User
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane
from webhook.sandbox.processes import Process


@pytest.fixture(scope="session")
async def shared():
    async with new_cluster() as cluster:
        yield cluster


@pytest.fixture
async def cluster(shared):
    """Two replicas behind the Service, and no rule, node, DaemonSet or pod."""
    await shared.reset()
    yield shared
    print(shared.logs())
    for log in shared.plane.folder.glob("replica-*.log"):
        text = log.read_text()
        log.write_text("")
        assert tracebacks(text) == []


@pytest.fixture
async def plane():
    """A control plane of the test's own, with nothing installed."""
    async with control_plane(await locate()) as plane:
        yield plane


@pytest.fixture
async def proxy(cluster):
    """One replica, which reaches the API server through this."""
    await cluster.stop()
    async with FaultProxy(cluster) as proxy:
        cluster.product.launch(kubeconfig=proxy.kubeconfig)
        await cluster.product.scale_up(1)
        await cluster.settle()
        yield proxy
        await cluster.stop()


@pytest.fixture
async def demo(tmp_path):
    """A function that starts `readiness demo`, which must leave no file behind."""
    (scratch := tmp_path / "scratch").mkdir()
    started = []

    def start(*arguments):
        command = [Path(sys.executable).with_name("readiness"), "demo", *arguments]
        settings = {"TMPDIR": str(scratch), "COLUMNS": "80"}
        started.append(Process(command, tmp_path / "demo.log", settings))
        return started[0]

    yield start
    await started[0].terminate()
    assert list(scratch.iterdir()) == []


@pytest.fixture
async def user(demo, tmp_path):
    process = demo("--keep", "--binaries", await locate())
    await eventually(
        lambda: "You can follow" in process.log.read_text() or process.exit_code, seconds=180
    )
    return User(process, tmp_path)
