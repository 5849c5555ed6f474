"""Each example does what it says. The GPU node is in test_demo.py and test_helm.py."""

import sys

import yaml

from tests.builders import POOL, WILDCARD, pod_doc, rule_doc
from tests.e2e.harness import eventually, short_gates
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.objects import names

EXAMPLES = MANIFESTS / "examples"


async def install(cluster, *arguments):
    await cluster.kubectl("apply", *arguments)
    for name in await cluster.rule_names():
        await cluster.seen(name)


async def test_the_one_shot_test_runs_last_and_once(cluster):
    cluster.hold_pods("smoke-test")
    await cluster.given(rule_doc("a"))
    await install(cluster, "-f", EXAMPLES / "one-shot-test.yaml")
    await cluster.join()
    await cluster.counts("smoke-test", waiting=1)
    assert cluster.pods("smoke-test") == []
    await cluster.report(a="True")
    await cluster.held_by("smoke-test")
    await cluster.make_ready("smoke-test")
    await cluster.held_by()
    await eventually(lambda: cluster.pods("smoke-test"), [])
    await cluster.counts("smoke-test", ready=1)
    assert len(cluster.happened("bound", "smoke-test")) == 1
    await cluster.kubectl("delete", "-f", EXAMPLES / "one-shot-test.yaml")


async def test_the_validation_controller_tests_each_node_in_its_turn(cluster):
    folder, pods = EXAMPLES / "validation-controller", paths.within(paths.PODS, "node-validation")
    await cluster.given(rule_doc("a"))
    await install(cluster, "-k", folder)
    token = await cluster.kubectl("create", "token", "burn-in", "-n", "node-validation")
    kubeconfig = cluster.plane.write_kubeconfig("burn-in", token.out.strip())
    controller = cluster.plane.spawn(
        "burn-in", [sys.executable, folder / "controller.py"], KUBECONFIG=str(kubeconfig)
    )

    async def under_test():
        controller.require_running()
        found = (await cluster.client.get(pods))["items"]
        return {p["spec"]["nodeName"]: p for p in found if p["status"]["phase"] == "Running"}

    async def nodes_under_test():
        return set(await under_test())

    async def verdict(node):
        return {
            each["type"]: each["status"]
            for each in (await cluster.node(node))["status"]["conditions"]
        }.get("example.com/BurnInPassed")

    try:
        for node in ("waiting", "good", "bad"):
            await cluster.join(node, a=str(node != "waiting"))
        await eventually(nodes_under_test, {"good", "bad"})
        for node, pod in (await under_test()).items():
            assert pod["spec"]["tolerations"][0]["key"] == "readiness.k8s.io/burn-in"
            phase = "Succeeded" if node == "good" else "Failed"
            await cluster.client.patch(
                f"{pods}/{pod['metadata']['name']}/status", {"status": {"phase": phase}}
            )
        await eventually(lambda: verdict("bad"), "False")
        await eventually(cluster.tainted, {"waiting", "bad"})
    finally:
        controller.kill()
        await cluster.client.request("DELETE", pods, {"gracePeriodSeconds": 0})


async def test_a_detected_problem_taints_and_cordons_for_the_descheduler(cluster):
    await install(cluster, "-f", EXAMPLES / "node-problem-detector")
    assert short_gates(await cluster.join()) == set()
    for problem in ("KernelDeadlock", "ReadonlyFilesystem"):
        await cluster.report(**{problem: "True"})
        await cluster.held_by("node-health")
        spec = (await cluster.node())["spec"]
        await cluster.report(**{problem: "False"})
        await cluster.held_by()
        assert (spec["unschedulable"], "unschedulable" in (await cluster.node())["spec"]) == (
            True,
            False,
        )
    config_map = await cluster.client.get(
        paths.of(paths.CONFIG_MAPS, "kube-system/descheduler-node-health")
    )
    (plugin,) = yaml.safe_load(config_map["data"]["policy.yaml"])["profiles"][0]["pluginConfig"]
    assert plugin["args"]["includedTaints"] == [each["key"] for each in spec["taints"]]


async def test_the_overrides_under_the_example_policy(cluster):
    await install(cluster, "-f", EXAMPLES / "policy.yaml", "-f", EXAMPLES / "overrides.yaml")
    for zone in "abc":
        labels = {**POOL, "topology.kubernetes.io/zone": zone}
        await cluster.join(zone, labels=labels, **{"example.com/DisksReady": str(zone == "a")})
    assert await cluster.tainted() == {"a", "c"}
    assert (await cluster.apply(pod_doc("p", WILDCARD))).code == 1

    async def alias():
        return (await cluster.node("a"))["metadata"]["labels"].get(names.ALIAS_LABEL)

    await eventually(alias, "amber")
