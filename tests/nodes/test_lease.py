"""Taking over from a leader that had no chance to hand over."""

from contextlib import suppress
from datetime import UTC, datetime

from tests.e2e.harness import LEASE
from tests.nodes.cluster import eventually
from webhook.cluster.client import JSON_PATCH
from webhook.cluster.errors import ApiError


async def test_a_lease_whose_pod_is_gone_is_taken_before_it_lapses(installed):
    async def holder():
        return (await installed.client.get(LEASE))["spec"]["holderIdentity"]

    async def held_by_a_replica():
        names = [pod["metadata"]["name"] for pod in await installed.replicas()]
        return (await holder()).rpartition("_")[0] in [f"pod/{name}" for name in names]

    async def taken_though_renewed():
        # This keeps the Lease from ever lapsing, so the test needs no clock.
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        renewal = [
            {"op": "test", "path": "/spec/holderIdentity", "value": dead},
            {"op": "replace", "path": "/spec/renewTime", "value": now},
        ]
        with suppress(ApiError):
            await installed.client.patch(LEASE, renewal, JSON_PATCH)
        return await held_by_a_replica()

    await eventually(held_by_a_replica)
    await installed.kill_replicas()
    dead = await holder()
    assert dead.startswith("pod/")

    await installed.revive_replicas()

    await eventually(taken_though_renewed)
