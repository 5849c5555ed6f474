"""Where tolerations cannot go in place: refusals, operators, and a controller that ignores us."""

from contextlib import asynccontextmanager

from tests.builders import POOL, daemon_set_doc, rule_doc
from tests.e2e.agents import agent_doc, carried, listing_doc, rolled_out, running, uids
from tests.e2e.harness import as_yaml, cluster_on, eventually
from tests.e2e.other_webhook import another_webhook
from tests.e2e.proxy import FaultProxy
from webhook.cluster import paths
from webhook.cluster.client import MERGE
from webhook.cluster.errors import ApiError
from webhook.objects import names
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane

X = paths.of(paths.DAEMON_SETS, "agents/x")


@asynccontextmanager
async def refusing(cluster, resource, unless, path, probe):
    """A ValidatingAdmissionPolicy on updates, in effect once it refuses the patch `probe`."""
    rule = {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["UPDATE"]}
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


async def test_one_pod_that_refuses_gets_one_answer_and_keeps_the_agent_off_no_new_node(cluster):
    before = await running(cluster, 2, "OnDelete")
    name = cluster.pods("x")[0]["metadata"]["name"]
    unless = f"object.metadata.name != '{name}'"
    async with refusing(cluster, "pods", unless, paths.of(paths.PODS, f"agents/{name}"), {}):
        rule = listing_doc("a", "x", select=POOL, effect="NoExecute", maxDisrupted="100%")
        await cluster.given(rule)
        await cluster.tolerates("x", "a")
        await cluster.join("new")
        await cluster.until("ready", "x", "new")
        await cluster.join("late", labels={})
        await cluster.patch_node("late", metadata={"labels": POOL})
        await cluster.settle()
        await cluster.reason("a", "AwaitingTolerations")
        assert await cluster.tainted() == {"new"}
        assert not cluster.happened("tainted", "a", "late")
        await eventually(lambda: "it is frozen" in cluster.logs())
    await cluster.reason("a", "Enforced")
    await cluster.tainted_count(4)
    assert before < uids(cluster, "x")


async def test_pods_are_left_alone_while_the_template_cannot_be_written(cluster):
    before = await running(cluster, 2)
    probe = {"spec": {"minReadySeconds": 1}}
    async with refusing(cluster, "daemonsets", "object.spec == oldObject.spec", X, probe):
        await cluster.given(listing_doc("a", "x"))
        await eventually(lambda: "it is frozen" in cluster.logs())
        assert carried(cluster) == 0
    await rolled_out(cluster, 2, gates=["a"])
    assert uids(cluster, "x") == before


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
        await eventually(lambda: "rollout restart ds/x" in cluster.logs())
        assert (await cluster.generation("x"), carried(cluster)) == (1, 0)
        assert uids(cluster, "x") == before
        await cluster.kubectl("rollout", "restart", "-n", "agents", "ds/x")
        await rolled_out(cluster, 2, gates=["a"])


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
    assert (await cluster.generation("x"), carried(cluster)) == (1, 0)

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


class Forgetful(FaultProxy):
    """Can keep the generation annotation from the DaemonSet controller."""

    hides = False

    def rewrite(self, chunk):
        return chunk.replace(b"deprecated.daemon", b"forgottenn.daemon") if self.hides else chunk


async def test_a_controller_that_ignores_the_generation_does_an_ordinary_rollout():
    async with (
        control_plane(await locate(), controllers=("namespace",)) as plane,
        cluster_on(plane) as cluster,
        Forgetful(cluster, "admin") as proxy,
    ):
        flags = ["--secure-port=0", "--leader-elect=false", "--controllers=daemonset"]
        flags.append("--kube-api-content-type=application/json")
        program = plane.binaries / "kube-controller-manager"
        plane.spawn("forgetful", [program, f"--kubeconfig={proxy.kubeconfig}", *flags])
        await cluster.product.scale_up(1)
        await cluster.given(agent_doc("y", "maxSurge"))
        before = await running(cluster, 4)
        await rolled_out(cluster, 4, "y")
        fewest = {"x": 4, "y": 4}

        def count_ready(old, new):
            for name in fewest:
                pods = [each for each in cluster.pods(name) if each["status"]["phase"] == "Running"]
                live = sum("deletionTimestamp" not in each["metadata"] for each in pods)
                fewest[name] = min(fewest[name], live)

        cluster.kubelets.pods.listeners.append(count_ready)
        proxy.hides = True
        await cluster.given(listing_doc("a", "x", "y"))
        for name in fewest:
            await rolled_out(cluster, 4, name, gates=["a"])
        assert uids(cluster, "x") != before
        assert fewest == {"x": 3, "y": 4}
        await cluster.given(agent_doc(version="v2"))
        await rolled_out(cluster, 4, version="v2", gates=["a"])
