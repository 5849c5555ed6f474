"""A real API server whose priority level for ordinary accounts has no seat free."""

import asyncio
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from tests.e2e.harness import LEASE, eventually
from tests.e2e.other_webhook import issue_certificate, register
from tests.scrape import api_metrics, total
from webhook import MANIFESTS
from webhook.cluster import lease, paths
from webhook.cluster.client import MERGE
from webhook.cluster.errors import ApiError
from webhook.objects.names import APP, NAMESPACE

FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"
QUEUE = {"type": "Queue", "queuing": {"queues": 128, "handSize": 6, "queueLengthLimit": 50}}
REJECT = {"type": "Reject", "queuing": None}


async def flow_metric(api, name, **labels):
    text = await api_metrics(api.admin)
    return total(text, f"apiserver_flowcontrol_{name}", priority_level="workload-low", **labels)


@asynccontextmanager
async def overloaded(api, response):
    """The level has a few seats, and 16 writers of ours fill them, held up by a slow webhook."""

    async def write():
        while True:
            with suppress(ApiError):
                await api.ours.request(
                    "PATCH", node, {}, headers={"Content-Type": MERGE}, timeout=120
                )
            await asyncio.sleep(0.05)

    async def full():
        seats = await flow_metric(api, "current_limit_seats")
        return 0 < seats < 8 and len(held) >= seats

    if not await api.admin.find(node := paths.of(paths.NODES, "n")):
        await api.admin.save(paths.NODES, {"metadata": {"name": "n"}})
    limited = {"nominalConcurrencyShares": 1, "lendablePercent": 0, "borrowingLimitPercent": 0}
    level = {
        "metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}},
        "spec": {"limited": limited | {"limitResponse": response}},
    }
    await api.admin.patch(f"{FLOW_CONTROL}/prioritylevelconfigurations/workload-low", level)
    held = []
    silent = await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1", 0)
    url = f"https://127.0.0.1:{silent.sockets[0].getsockname()[1]}/"
    await register(api.plane, url, issue_certificate(api.plane, "127.0.0.1")[0], "nodes", "UPDATE")
    writers = [asyncio.create_task(write()) for _ in range(16)]
    try:
        await eventually(full)
        yield
    finally:
        for each in writers:
            each.cancel()
        await api.admin.request("DELETE", paths.of(paths.WEBHOOK_CONFIGURATIONS[0], "other"))
        silent.close()
        silent.abort_clients()


@pytest.fixture
async def terms(api, monkeypatch):
    """Has a replica lead, and notes the beginning and the end of each term."""

    async def lead():
        noted.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            noted.append("ended")

    monkeypatch.setattr(lease, "_TERM_SECONDS", 5)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 1)
    noted = []
    task = asyncio.create_task(lease.Election(api.ours, NAMESPACE).run(lead))
    await eventually(lambda: noted, ["began"])
    yield noted
    task.cancel()
    await asyncio.wait([task])


async def test_the_leader_keeps_the_lease_and_would_lose_it_without_our_flow_schema(api, terms):
    renewals = set()

    async def renewed_for_two_terms():
        renewals.add((await api.admin.get(LEASE))["spec"]["renewTime"])
        return len(renewals) > 10

    async with overloaded(api, QUEUE):
        await eventually(renewed_for_two_terms)
        assert await flow_metric(api, "current_inqueue_requests") > 0
        assert terms == ["began"]
        await api.admin.request("DELETE", f"{FLOW_CONTROL}/flowschemas/{APP}")
        await eventually(lambda: terms[:2], ["began", "ended"])


async def test_a_command_that_is_told_to_wait_tries_again(api):
    """The command runs as an account of its own, so that its refusals can be counted."""
    await api.plane.kubectl("create", "serviceaccount", "user")
    rights = ["--clusterrole=cluster-admin", "--serviceaccount=default:user"]
    await api.plane.kubectl("create", "clusterrolebinding", "user", *rights)
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "user"}}
    anything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"], "clusterScope": True}
    spec = {
        "priorityLevelConfiguration": {"name": "workload-low"},
        "rules": [{"subjects": [subject], "resourceRules": [anything]}],
    }
    await api.admin.save(
        f"{FLOW_CONTROL}/flowschemas", {"metadata": {"name": "user"}, "spec": spec}
    )
    token = (await api.plane.kubectl("create", "token", "user")).out.strip()
    kubeconfig = api.plane.write_kubeconfig("user", token)
    await api.plane.kubectl("apply", "-f", MANIFESTS / "examples" / "gpu-node" / "rules.yaml")

    async def refused():
        return await flow_metric(api, "rejected_requests_total", flow_schema="user") > 0

    async with overloaded(api, REJECT):
        graph = api.plane.run(sys.executable, "-m", "webhook", "graph", "--kubeconfig", kubeconfig)
        command = asyncio.create_task(graph)
        await eventually(refused)
    result = await command
    assert (result.code, result.err, "gpu-driver" in result.out) == (0, "", True)
