import os
from contextlib import AsyncExitStack

import pytest

from tests.e2e.backstop import until_armed
from tests.nodes import images, network
from tests.nodes.cluster import new_cluster
from webhook.objects.names import RULE_KIND


class SharedCluster:
    """Kept from test to test. Only one cluster can run at a time, as each has the same address."""

    def __init__(self, node_images):
        self._images, self._stack, self._cluster = node_images, AsyncExitStack(), None

    async def get(self):
        if not self._cluster:
            await self.close()
            cluster = await self._stack.enter_async_context(new_cluster(self._images))
            cluster.add_node("old")
            await cluster.install(r"--set=nodeSelector.kubernetes\.io/hostname=old")
            await until_armed(cluster.client)
            self._cluster = cluster
        return self._cluster

    async def close(self):
        self._cluster = None
        await self._stack.aclose()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "installed" not in item.fixturenames)


@pytest.fixture(scope="session")
def node_images(tmp_path_factory):
    if not os.environ.get("READINESS_SEALED"):
        pytest.exit("These tests need namespaces of their own. Run make test-nodes.", 2)
    network.make_bridge()
    return images.prepare_disk(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
async def shared(node_images):
    yield (shared := SharedCluster(node_images))
    await shared.close()


@pytest.fixture
async def installed(shared, request):
    """A shared cluster, with the product serving from the node "old".

    The nodes, rules and DaemonSets that a test adds are removed. A failed test ends the cluster.
    """
    cluster, failures = await shared.get(), request.session.testsfailed
    await cluster.until_serving()
    cluster.timeline.moments.clear()
    yield cluster
    if request.session.testsfailed > failures:
        print(await cluster.describe())
        await shared.close()
        return
    for name in cluster.machines.keys() - {"old"}:
        await cluster.lose_node(name)
        del cluster.machines[name]
    added = "--field-selector=metadata.name!=cni,metadata.name!=storage"
    await cluster.kubectl("delete", f"{RULE_KIND},DaemonSet", "--namespace=agents", added)


@pytest.fixture
async def cluster(node_images, shared):
    """A cluster of the test's own, with no node and with the product not yet installed."""
    await shared.close()
    async with new_cluster(node_images) as cluster:
        yield cluster
        print(await cluster.describe())
