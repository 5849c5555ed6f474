"""Waiting for the ResourceSlices of a DRA driver."""

import pytest

from tests.builders import WILDCARD, daemon_set_doc, rule_doc, slice_doc
from tests.e2e.harness import eventually, new_cluster
from tests.scrape import api_metrics, total, writes
from webhook.cluster import paths
from webhook.sandbox.kubelets import as_kubelet
from webhook.signals.devices import RESOURCE_SLICES

EIGHT = {"conditions": None, "devices": [{"driver": "gpu.example.com", "count": 8}]}


@pytest.fixture(scope="module")
async def with_device_taints(shared):
    if await shared.minor_version() < 34:
        pytest.skip("resource.k8s.io/v1 came in 1.34")
    async with new_cluster(api_flags=["--feature-gates=DRADeviceTaints=true"]) as cluster:
        yield cluster


@pytest.fixture
async def dra(with_device_taints):
    await wipe(with_device_taints)
    await with_device_taints.reset()
    return with_device_taints


async def wipe(cluster):
    await cluster.client.request("DELETE", RESOURCE_SLICES.path)


async def publish(cluster, **fields):
    document = slice_doc("n", **fields)
    uid = (await cluster.node())["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": "n", "uid": uid, "controller": True}
    document["metadata"]["ownerReferences"] = [owner]
    return await cluster.client.save(RESOURCE_SLICES.path, document, headers=as_kubelet("n"))


async def is_held_as(cluster, cause):
    await cluster.settle()
    assert await cluster.gates() == {"a"}
    assert cause in (await cluster.explain())["rootCause"]


async def test_a_node_waits_for_its_devices_and_not_only_for_their_driver(dra):
    """autoscaler 7780."""

    async def watches():
        text = await api_metrics(dra.client)
        return total(text, "apiserver_longrunning_requests", resource="resourceslices")

    others = await watches()
    rule = rule_doc("a", agents=["x"], gracePeriodSeconds=0, **EIGHT)
    await dra.given(rule, daemon_set_doc("x", WILDCARD))
    await eventually(watches, others + 2)
    await dra.join()
    await dra.until("ready", "x")
    await is_held_as(dra, "has published none of its ResourceSlices")
    await publish(dra, parts=2)
    await is_held_as(dra, "has published only some")
    last = await publish(dra, parts=2, part=1)
    await dra.held_by()

    await dra.settle()
    before = writes(await api_metrics(dra.client), "nodes")
    path = paths.of(RESOURCE_SLICES.path, last["metadata"]["name"])
    await dra.client.patch(path, {"metadata": {"labels": {"touched": "true"}}})
    await dra.settle()
    assert writes(await api_metrics(dra.client), "nodes") == before

    await publish(dra, generation=2, tainted=["NoSchedule"])
    await dra.held_by("a")
    await is_held_as(dra, "offers 7 usable devices and must offer 8 (1 more tainted)")
    await dra.kubectl("delete", "nrr", "a")
    await eventually(watches, others)


async def test_the_slices_of_the_last_boot_or_the_last_node_do_not_count(dra):
    await dra.given(rule_doc("a", **EIGHT))
    await dra.join()
    await dra.machine_reports(bootID="first")
    await publish(dra)
    await dra.held_by()
    await dra.machine_reports(bootID="second")
    await dra.held_by("a")
    await is_held_as(dra, "from before this check began")
    await wipe(dra)
    await publish(dra)
    await dra.held_by(seconds=15)

    await dra.kubectl("delete", "node", "n")
    await dra.join()
    await is_held_as(dra, "has published none")


async def test_explain_points_from_a_resource_that_never_comes_to_the_devices(dra):
    await dra.given(rule_doc("a", conditions=None, allocatable={"example.com/gpu": 8}))
    await dra.join()
    assert "device plugin" in (await dra.explain())["nextStep"]
    await publish(dra)
    assert "gpu.example.com offers it through DRA, use devices" in (await dra.explain())["nextStep"]


async def test_a_cluster_without_slices_says_so_and_loses_no_working_node(shared):
    off = [
        "--runtime-config=resource.k8s.io/v1=false",
        "--feature-gates=DynamicResourceAllocation=false",
    ]
    async with new_cluster((), off if await shared.minor_version() >= 34 else ()) as cluster:
        await cluster.join("working")
        await cluster.age()
        warned = await cluster.given(rule_doc("a", gracePeriodSeconds=0, **EIGHT))
        assert "does not serve resource.k8s.io/v1/resourceslices" in warned
        await cluster.reason("a", "MissingAPI")
        await cluster.stop()
        await cluster.start()
        await cluster.join()
        assert "does not serve" in (await cluster.explain())["rootCause"]
        assert "MissingAPI" in (await cluster.readiness("status")).out
        assert await cluster.tainted() == {"n"}
