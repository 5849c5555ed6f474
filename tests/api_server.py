"""A real API server for each test file that drives one part of the product in this process."""

from typing import NamedTuple

import pytest

from webhook.cluster import paths
from webhook.cluster.client import Client, connect
from webhook.objects.names import APP
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import ControlPlane, control_plane
from webhook.sandbox.product import installed


class Api(NamedTuple):
    plane: ControlPlane
    admin: Client
    ours: Client
    """Acts as the shipped service account."""


@pytest.fixture(scope="module")
async def api():
    """It has the shipped manifests but for the webhooks, as no replica runs, and no controller."""
    async with (
        control_plane(await locate(), controllers=()) as plane,
        installed(plane) as product,
        connect(str(product.kubeconfig)) as ours,
    ):
        for configurations in paths.WEBHOOK_CONFIGURATIONS:
            await plane.client.request("DELETE", paths.of(configurations, APP))
        yield Api(plane, plane.client, ours)
