"""Where a pause cannot begin or end: refusals, rollouts that are under way, and operators."""

import json
import shlex
import time
from contextlib import asynccontextmanager
from email.utils import formatdate
from pathlib import Path

import pytest
from aiohttp import web_response

from tests.builders import POOL, as_yaml, daemon_set_doc, rule_doc, toleration
from tests.e2e.agents import agent_doc, listing_doc, message, rolled_out, running, strategy, uids
from tests.e2e.harness import cluster_on, eventually
from tests.e2e.other_webhook import another_webhook
from tests.e2e.proxy import FaultProxy, failure
from webhook.cluster import paths
from webhook.cluster.client import MERGE
from webhook.cluster.errors import ApiError
from webhook.objects import names
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane

MANUAL = Path(__file__).parents[2] / "docs" / "daemonsets.md"
X = paths.of(paths.DAEMON_SETS, "agents/x")


@asynccontextmanager
async def refusing(cluster, resource, unless, path, probe):
    """A ValidatingAdmissionPolicy on writes, in effect once it refuses the patch `probe`."""
    rule = {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "frozen"}}
    policy = {
        "matchConstraints": {"resourceRules": [{**rule, "resources": [resource]}]},
        "validations": [{"expression": unless, "message": "it is frozen"}],
    }
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    documents = (
        {**head, "kind": "ValidatingAdmissionPolicy", "spec": policy},
        {**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    async def refused():
        try:
            await cluster.client.patch(path, probe, params={"dryRun": "All"})
        except ApiError as error:
            return "it is frozen" in str(error)
        return False

    await cluster.given(*documents)
    try:
        await eventually(refused)
        yield
    finally:
        await cluster.kubectl("delete", "-f", "-", stdin=as_yaml(*documents))


@pytest.fixture
def skip_ahead(proxy, monkeypatch):
    """Moves the replica's clock, which follows the Date header of the answers that it gets."""

    ahead = []
    monkeypatch.setattr(
        web_response,
        "rfc822_formatted_time",
        lambda: formatdate(time.time() + sum(ahead), usegmt=True),
    )
    return ahead.append


async def is_told(cluster, reason, words):
    """By the status of rule a, and in the same words by `readiness status`."""
    await cluster.reason("a", reason)
    assert words in (said := await message(cluster, "a"))
    rules = json.loads((await cluster.readiness("status", "-o", "json")).out)["rules"]
    assert [(r["reason"], r["message"]) for r in rules if r["name"] == "a"] == [(reason, said)]


def pod_path(pod):
    return paths.of(paths.PODS, f"agents/{pod['metadata']['name']}")


async def test_a_policy_on_tolerations_leaves_the_agent_as_it_is_and_able_to_roll(cluster):
    before, pod = await running(cluster, 2), cluster.pods("x")[0]
    unless = "object.spec.tolerations.all(t, !t.key.startsWith('readiness'))"
    probe = {"spec": {"tolerations": [*pod["spec"]["tolerations"], toleration("a")]}}
    async with refusing(cluster, "pods", unless, pod_path(pod), probe):
        await cluster.given(listing_doc("a", "x"))
        await is_told(cluster, "MissingTolerations", "it is frozen")
        assert (await cluster.generation("x"), uids(cluster, "x")) == (1, before)
        await cluster.join("new")
        await cluster.given(agent_doc(version="v2"))
        await rolled_out(cluster, 3, version="v2")
        before = uids(cluster, "x")
    await rolled_out(cluster, 3, version="v2", gates=["a"])
    await cluster.reason("a", "Enforced")
    assert uids(cluster, "x") == before


async def test_pods_are_left_alone_while_the_template_cannot_be_written(cluster):
    await running(cluster, 2)
    before, probe = cluster.pods("x"), {"spec": {"minReadySeconds": 1}}
    async with refusing(cluster, "daemonsets", "object.spec == oldObject.spec", X, probe):
        await cluster.given(listing_doc("a", "x", effect="NoExecute"))
        await is_told(cluster, "MissingTolerations", "it is frozen")
        assert cluster.pods("x") == before


async def test_a_pod_that_refuses_stalls_the_pause_until_it_is_ended_by_hand(
    cluster, proxy, skip_ahead
):
    before, frozen = await running(cluster, 3), []

    async def refuse_the_first_pod(request):
        if request.method == "PATCH" and "/pods/" in request.path and "dryRun" not in request.query:
            frozen[:] = frozen or [request.path]
            return failure(403) if request.path in frozen else None
        return None

    async def updated():
        return (await cluster.daemon_set("x"))["status"].get("updatedNumberScheduled")

    proxy.intercept = refuse_the_first_pod
    await cluster.given(listing_doc("a", "x", select=POOL, effect="NoExecute", maxDisrupted="100%"))
    await cluster.tolerates("x", "a")
    await eventually(updated, 2)
    await cluster.join("new")
    await cluster.until("ready", "x", "new")
    await cluster.settle()
    await cluster.reason("a", "AwaitingTolerations")
    assert await cluster.tainted() == {"new"}
    assert await cluster.metric("pause_stalled", daemonset="agents/x") == 0

    skip_ahead(300)
    await is_told(cluster, "RolloutPaused", "injected fault")
    assert await cluster.metric("pause_stalled", daemonset="agents/x") == 1
    assert await strategy(cluster) == ("OnDelete", "RollingUpdate")
    assert before < uids(cluster, "x")

    way_out = (await message(cluster, "a")).partition("run: kubectl ")[2]
    assert way_out.replace("daemonset x", "daemonset cni") in MANUAL.read_text()
    await cluster.kubectl(*shlex.split(way_out))
    await rolled_out(cluster, 4)
    await cluster.reason("a", "Enforced")
    await cluster.tainted_count(4)
    assert len(before - uids(cluster, "x")) == 1
    assert await cluster.metric("pause_stalled") == 0


async def test_an_owners_rollout_goes_first_for_a_minute_and_a_surge_for_as_long_as_it_lasts(
    cluster, skip_ahead
):
    await cluster.given(agent_doc("surge", "maxSurge"))
    await running(cluster, 3)
    await rolled_out(cluster, 3, "surge")
    cluster.hold_pods("x", "surge")
    await cluster.given(agent_doc(version="v2"), agent_doc("surge", "maxSurge", "v2"))

    def stuck():
        pods = cluster.pods("x") + cluster.pods("surge")
        return len(pods), sum(pod["spec"]["containers"][0]["image"][-1] == "2" for pod in pods)

    await eventually(stuck, (7, 2))
    before = uids(cluster, "x", "surge")
    await cluster.given(agent_doc("calm"))
    await cluster.given(listing_doc("a", "surge", "x", "calm", effect="NoExecute"))
    await cluster.tolerates("calm", "a")
    await cluster.settle()
    assert (await cluster.generation("x"), await cluster.generation("surge")) == (2, 2)

    skip_ahead(60)
    await cluster.tolerates("x", "a")
    await eventually(lambda: strategy(cluster), ("RollingUpdate", None))
    await is_told(cluster, "MissingTolerations", "has two pods on node n00")
    assert uids(cluster, "x", "surge") == before
    # Even those that are out of date must not be evicted.
    assert all(toleration("a", "NoExecute") in p["spec"]["tolerations"] for p in cluster.pods("x"))

    cluster.hold_pods()
    for pod in cluster.pods("x") + cluster.pods("surge"):
        if pod["spec"]["containers"][0]["image"].endswith("v2"):
            await cluster.kubelets.set_ready(pod, True)
    await cluster.tolerates("surge", "a")
    for name in ("x", "surge"):
        await rolled_out(cluster, 3, name, "v2")
    await cluster.reason("a", "Enforced")


async def test_we_set_off_no_other_webhook_that_would_replace_the_pods(cluster):
    before = await running(cluster, 2)
    patch = [{"op": "add", "path": "/spec/template/metadata/labels/scanned", "value": "yes"}]

    async def patches():
        return b"scanned" in await cluster.client.request(
            "PATCH", X, {}, params={"dryRun": "All"}, headers={"Content-Type": MERGE}
        )

    async with another_webhook(cluster.plane, "daemonsets", patch):
        await eventually(patches)
        await cluster.given(listing_doc("a", "x"))
        await is_told(cluster, "MissingTolerations", "rollout restart ds/x")
        assert (await cluster.generation("x"), uids(cluster, "x")) == (1, before)
        await cluster.kubectl("rollout", "restart", "-n", "agents", "ds/x")
        await rolled_out(cluster, 2, gates=["a"])
        await cluster.reason("a", "Enforced")


async def test_we_start_no_change_to_an_operators_daemon_set_unless_told_to(cluster):
    namespace = (await cluster.client.get("/api/v1/namespaces/agents"))["metadata"]
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": "agents", "uid": namespace["uid"]}
    agent = agent_doc()
    agent["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
    await cluster.given(listing_doc("a", "x"))
    await cluster.given(agent, agent_doc("witness"))
    await cluster.join_many(2)
    await rolled_out(cluster, 2, gates=["a"])
    before = uids(cluster, "x")

    warnings = await cluster.given(listing_doc("b", "witness"))
    advice = 'does not tolerate readiness.k8s.io/b:NoSchedule, and Namespace "agents" owns it'
    assert advice in warnings
    await cluster.reason("a", "MissingTolerations")
    assert advice in (await cluster.rule("a"))["status"]["conditions"][0]["message"]
    await rolled_out(cluster, 2, "witness", gates=["a", "b"])
    # The operator writes its own version back, which has none of our tolerations.
    await cluster.kubectl("replace", "-f", "-", stdin=as_yaml(agent))
    await cluster.tolerates("x", "a")
    assert await cluster.generation("x") == 1

    assert await cluster.given(listing_doc("a", "x", inject=True)) == ""
    await rolled_out(cluster, 2, gates=["a", "b"])
    await cluster.reason("a", "Enforced")
    assert uids(cluster, "x") == before


async def test_an_agent_that_selects_on_its_continuous_rules_go_signal_is_warned_of(cluster):
    agent = daemon_set_doc("x", nodeSelector={names.go_signal("b"): "true"})
    warning = 'DaemonSet agents/x selects on the go signal of continuous rule "b"'
    await cluster.given(rule_doc("a"), agent)
    assert warning in await cluster.given(rule_doc("b", "a", agents=["x"]))
    assert warning in (await cluster.kubectl("replace", "-f", "-", stdin=as_yaml(agent))).err


async def test_a_controller_whose_watches_lag_replaces_no_pod_and_leaves_no_pause():
    async with (
        control_plane(await locate(), controllers=("namespace",)) as plane,
        cluster_on(plane) as cluster,
        FaultProxy(cluster, "admin") as proxy,
    ):
        flags = ["--secure-port=0", "--leader-elect=false", "--controllers=daemonset"]
        flags.append("--kube-api-content-type=application/json")
        program = plane.binaries / "kube-controller-manager"
        plane.spawn("lagging", [program, f"--kubeconfig={proxy.kubeconfig}", *flags])
        await cluster.product.scale_up(1)
        before = await running(cluster)
        # It then gives each of the next two revisions the same number.
        proxy.silence("controllerrevisions")
        await cluster.given(listing_doc("a", "x"))
        await rolled_out(cluster, 3, gates=["a"])

        proxy.silence("pods")
        await cluster.given(listing_doc("b"))
        await eventually(
            lambda: sum(toleration("b") in p["spec"]["tolerations"] for p in cluster.pods("x")), 3
        )
        # By the end of another DaemonSet's pause, the leader has looked at this one again.
        await cluster.given(daemon_set_doc("witness", nodeSelector={"pool": "witness"}))
        await cluster.given(listing_doc("witness", "witness", select={"pool": "witness"}))
        await eventually(lambda: cluster.generation("witness"), 3)
        assert await strategy(cluster) == ("OnDelete", "RollingUpdate")
        await proxy.expire("pods")
        await rolled_out(cluster, 3, gates=["a", "b"])
        assert uids(cluster, "x") == before
