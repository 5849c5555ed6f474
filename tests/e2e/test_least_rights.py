"""The chart with `manageDaemonSets: false`."""

import asyncio
import json
import re

import pytest

from tests.builders import (
    WILDCARD,
    burn_in_doc,
    daemon_set_doc,
    policy_doc,
    rule_doc,
    template_doc,
    toleration,
)
from tests.chart import CHART
from tests.e2e.agents import listing_doc, message, rolled_out, running, strategy, uids
from tests.e2e.harness import cluster_on, eventually
from tests.e2e.helm import helm, main_job, run_hook, start_as_deployed
from tests.e2e.proxy import FaultProxy, failure
from tests.rights import documented, granted
from webhook.cluster import paths, snapshot
from webhook.cluster.client import JSON_PATCH, connect
from webhook.cluster.errors import ApiError
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox.processes import until

RELEASE = (APP, CHART, "-n", NAMESPACE, "--create-namespace")
OFF = "--set=manageDaemonSets=false"


@pytest.fixture
async def unmanaged(plane, request):
    await helm(plane, "install", *RELEASE, OFF, *getattr(request, "param", ()))
    async with cluster_on(plane, apply=False) as cluster:
        await start_as_deployed(cluster)
        yield cluster
        log = (plane.folder / "replica-0.log").read_text()
        assert re.findall(r".*(?:forbidden|Traceback).*", log, re.I) == []


async def status(cluster):
    return json.loads((await cluster.readiness("status", "-o", "json")).out)


async def verdict(cluster):
    (check,) = (
        each for each in (await status(cluster))["installation"] if each["name"] == "DaemonSets"
    )
    return check["healthy"], check["detail"]


@pytest.mark.parametrize("unmanaged", [["--set=backstop.enabled=false"]], indirect=True)
async def test_the_main_job_and_the_uninstall_need_no_right_over_agents(unmanaged):
    cluster = unmanaged
    own = {"cni": [toleration("cni"), toleration("gpu")], "gpu": [toleration("gpu")]}
    await main_job(cluster, own.get)
    for name, needed in own.items():
        await cluster.reason(name, "Enforced")
        assert (await cluster.rule(name))["status"]["tolerations"] == needed
        assert await cluster.generation(name) == 1
    assert (await cluster.readiness("status")).code == 0

    await cluster.given(template_doc(), burn_in_doc("burn-in"))
    await cluster.join("held")
    await cluster.running_test("held")
    hooks = await helm(cluster.plane, "get", "hooks", APP, "-n", NAMESPACE)
    assert granted(hooks.out, APP) == documented("helm uninstall")
    await asyncio.gather(
        helm(cluster.plane, "uninstall", APP, "-n", NAMESPACE), run_hook(cluster, "cleanup")
    )
    assert (await cluster.tainted(), await cluster.jobs()) == (set(), [])


@pytest.mark.parametrize(
    "unmanaged", [["--set=tolerationPolicy.failurePolicy=Fail"]], indirect=True
)
async def test_agents_are_left_alone_and_every_report_says_why(unmanaged):
    cluster, why = unmanaged, "manageDaemonSets is off"
    await cluster.given(daemon_set_doc("x"), daemon_set_doc("any", WILDCARD))
    await cluster.given(daemon_set_doc("unlisted", WILDCARD))
    asked = listing_doc("a", "x", inject=True, select={"pool": "gpu"})
    assert f"{why}: agents/x" in await cluster.given(asked)
    assert "before its turn" in await cluster.given(rule_doc("b", "a", agents=["any"]))
    await cluster.given(policy_doc(tolerations={"mode": "Enforce"}))
    await cluster.join()
    await cluster.until("bound", "any")
    await cluster.reason("a", "MissingTolerations")
    said = (await status(cluster))["rules"][0]["message"]
    assert why in said
    await eventually(lambda: message(cluster, "a"), said)
    assert "manageDaemonSets" in (await cluster.readiness("explain", "n")).out
    assert (cluster.happened("gated", "any"), await cluster.generation("x")) == ([], 1)

    # The toleration policy still covers the controller's pods, but never while we are down.
    assert cluster.pods("unlisted") == []
    await cluster.stop()
    await cluster.until("bound", "unlisted")


async def test_the_server_may_change_only_the_ca_bundle_of_its_webhooks(unmanaged):
    async def answer(collection, op, field, value):
        patch = [{"op": op, "path": f"/webhooks/{field}", "value": value}]
        try:
            await server.patch(paths.of(collection, APP), patch, JSON_PATCH, {"dryRun": "All"})
        except ApiError as error:
            return "refused" if "only the caBundle" in str(error) else str(error)
        return "allowed"

    async with connect(str(unmanaged.product.kubeconfig)) as server:
        for collection in paths.WEBHOOK_CONFIGURATIONS:
            hook = (await unmanaged.client.get(paths.of(collection, APP)))["webhooks"][1]
            for change in (
                ("replace", "0/rules/0/resources", ["pods"]),
                ("remove", "1/matchConditions", None),
                ("add", "0/matchConditions", [{"name": "x", "expression": "true"}]),
                ("replace", "0/clientConfig/service/name", "other"),
                ("replace", "0/clientConfig", {"url": "https://127.0.0.1/"}),
                ("add", "-", {**hook, "name": "more.example.com"}),
            ):
                await eventually(lambda a=(collection, *change): answer(*a), "refused", 10)
            assert await answer(collection, "replace", "0/clientConfig/caBundle", "") == "allowed"


async def test_turning_it_off_strands_no_pod_or_pause_and_restarts_no_agent(plane):
    async def refuse_pods(request):
        is_write = request.method == "PATCH" and "dryRun" not in request.query
        return failure(403) if is_write and "/pods/" in request.path else None

    await helm(plane, "install", *RELEASE)
    async with cluster_on(plane, apply=False) as cluster, FaultProxy(cluster) as proxy:
        proxy.intercept = refuse_pods
        cluster.product.launch(kubeconfig=proxy.kubeconfig)
        await cluster.product.scale_up(1)
        before = await running(cluster, 2)
        late = {"pool": "late"}
        await cluster.given(
            rule_doc("a", select=late), rule_doc("b", "a", select=late, agents=["y"])
        )
        await cluster.given(daemon_set_doc("y", WILDCARD, nodeSelector=late))
        await cluster.join("late", labels=late)
        await cluster.until("gated", "y", "late")
        await cluster.given(listing_doc("c", "x"))
        await cluster.tolerates("x", "c")
        assert await strategy(cluster) == ("OnDelete", "RollingUpdate")

        upgrade = asyncio.create_task(helm(plane, "upgrade", *RELEASE, OFF))
        job = paths.of(paths.JOBS, f"{NAMESPACE}/{APP}-handover")
        await until(lambda: cluster.client.find(job), "the hook")
        await start_as_deployed(cluster)
        await eventually(lambda: reported(cluster), False)
        healthy, detail = await verdict(cluster)
        assert not healthy and re.search(r"agents/x is paused.* agents/y-\w+ is gated", detail)

        await asyncio.gather(upgrade, run_hook(cluster, "handover"))
        await cluster.until("bound", "y", "late")
        await rolled_out(cluster, 2, gates=["c"])
        assert (uids(cluster, "x"), await cluster.gates("late")) == (before, {"a", "b"})
        healthy, detail = await verdict(cluster)
        assert healthy and "agents/x" in detail
        assert "handover" not in (await cluster.kubectl("get", "clusterroles,sa", "-A")).out

        await helm(plane, "upgrade", *RELEASE, OFF)
        assert "handover" not in (await helm(plane, "get", "hooks", APP, "-n", NAMESPACE)).out
        await helm(plane, "upgrade", *RELEASE, "--reset-values")
        await start_as_deployed(cluster)
        await cluster.given(listing_doc("d", "x"))
        await rolled_out(cluster, 2, gates=["c", "d"])
        await eventually(lambda: reported(cluster), True)
        assert uids(cluster, "x") == before


async def reported(cluster):
    return (await snapshot.read_graph(cluster.client)).manages_daemon_sets
