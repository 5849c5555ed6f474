import pytest

from tests.e2e.harness import new_cluster, tracebacks
from tests.e2e.proxy import FaultProxy
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane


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
