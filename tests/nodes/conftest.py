import os

import pytest

from tests.nodes import images, network
from tests.nodes.cluster import new_cluster


@pytest.fixture(scope="session")
def node_images(tmp_path_factory):
    if not os.environ.get("READINESS_SEALED"):
        pytest.exit("These tests need namespaces of their own. Run make test-nodes.", 2)
    network.make_bridge()
    return images.prepare_disk(tmp_path_factory.mktemp("images"))


@pytest.fixture
async def cluster(node_images):
    """A cluster of the test's own, with no node and with the product not yet installed."""
    async with new_cluster(node_images) as cluster:
        yield cluster
        print(await cluster.describe())
