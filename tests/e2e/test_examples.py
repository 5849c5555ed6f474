"""Each example does what it says. The GPU node is in test_gpu_pool.py and test_helm.py."""

import asyncio
import re

import pytest
import yaml

from tests import real_agents
from tests.builders import POOL, WILDCARD, pod_doc, rule_doc
from tests.e2e.harness import eventually, short_gates
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.objects import names

EXAMPLES = MANIFESTS / "examples"
DETECTOR_RESTART_SECONDS = 2
WORKERS = {"pool": "workers"}


async def install(cluster, *arguments):
    await cluster.kubectl("apply", *arguments)
    for name in await cluster.rule_names():
        await cluster.seen(name)


@pytest.fixture
async def running(cluster):
    """Creates DaemonSets in their own namespaces, which the harness does not empty."""
    namespaces = set()

    async def create(*daemon_sets):
        namespaces.update(each["metadata"]["namespace"] for each in daemon_sets)
        documents = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each}}
            for each in namespaces
        ]
        await cluster.given(*documents, *daemon_sets)

    yield create
    for namespace in namespaces:
        for kind in (paths.DAEMON_SETS, paths.PODS):
            path = paths.within(kind, namespace)
            await cluster.client.request("DELETE", path, {"gracePeriodSeconds": 0})


def documents_in(file, *kinds):
    return [each for each in yaml.safe_load_all(file.read_text()) if each and each["kind"] in kinds]


def rules_in(file):
    return documents_in(file, names.RULE_KIND)


@pytest.mark.parametrize(
    "file",
    sorted(filter(rules_in, EXAMPLES.rglob("*.yaml"))),
    ids=lambda file: str(file.relative_to(EXAMPLES)),
)
async def test_each_rule_is_ready_once_what_it_names_exists(cluster, running, file):
    rules = rules_in(file)
    stand_ins = [
        real_agents.agent(
            f"{listed['namespace']}/{listed.get('name', 'picked')}",
            "example.com/agent",
            WILDCARD,
            labels=listed.get("selector", {}).get("matchLabels"),
        )
        for rule in rules
        for listed in rule["spec"].get("daemonSets", ())
    ]
    if stand_ins:
        await running(*stand_ins)
    if any("test" in each["spec"] for each in rules):
        for beside in file.parent.glob("*-test.yaml"):
            await cluster.given(*documents_in(beside, "Namespace", "RoleBinding", "PodTemplate"))
    await cluster.given(*rules)
    await cluster.kubectl("wait", "--for=condition=Ready", "nrr", "--all", "--timeout=45s")
    assert await cluster.rule_names() == {each["metadata"]["name"] for each in rules}


async def test_the_one_shot_test_runs_last_and_fails_a_node_at_the_second_attempt(cluster):
    cluster.kubelets.outcome = lambda pod: (int(pod["spec"]["nodeName"] == "bad"), "no answer")
    await cluster.given(rule_doc("a"))
    await install(cluster, "-f", EXAMPLES / "one-shot-test.yaml")
    await cluster.join()
    await cluster.counts("smoke-test", waiting=1)
    assert cluster.pods("smoke-test") == []
    await cluster.report(a="True")
    await cluster.join("bad", a="True")
    await cluster.counts("smoke-test", ready=1, failed=1)
    assert await cluster.tainted() == {"bad"}
    assert [len(cluster.happened("bound", "smoke-test", node)) for node in ("n", "bad")] == [1, 2]
    await cluster.kubectl("delete", "-f", EXAMPLES / "one-shot-test.yaml")


async def test_a_detected_problem_taints_and_cordons_through_the_detectors_restart(cluster):
    await install(cluster, "-f", EXAMPLES / "node-problem-detector")
    assert short_gates(await cluster.join()) == {"node-health"}
    await cluster.held_by()
    await cluster.until("lifted", "node-health")
    for problem in ("KernelDeadlock", "ReadonlyFilesystem"):
        await cluster.report(**{problem: "True"})
        await cluster.held_by("node-health")
        spec = (await cluster.node())["spec"]
        lifted = cluster.happened("lifted", "node-health")
        await cluster.report(**{problem: "False"})
        await asyncio.sleep(DETECTOR_RESTART_SECONDS)
        await cluster.report(**{problem: "True"})
        await cluster.settle()
        assert cluster.happened("lifted", "node-health") == lifted
        await cluster.report(**{problem: "False"})
        await cluster.held_by()
        await cluster.until("lifted", "node-health", times=len(lifted) + 1)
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


async def test_cilium_lifts_its_taint_and_then_ebs_registers(cluster, running):
    envoy = real_agents.agent(
        "kube-system/cilium-envoy", "example.org/cilium/cilium-envoy", WILDCARD
    )
    await running(real_agents.CILIUM, envoy, real_agents.EBS)
    await install(cluster, "-f", EXAMPLES / "cilium-ebs.yaml")
    own = {"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoExecute"}
    await cluster.join(labels=WORKERS, taints=[own])
    for daemon_set in ("cilium", "cilium-envoy"):
        await cluster.until("ready", daemon_set)
    await cluster.settle()
    assert await cluster.gates() == {"cilium", "ebs-csi"}
    assert cluster.happened("bound", "ebs-csi-node") == []
    await cluster.kubectl("taint", "node", "n", f"{own['key']}-")
    await cluster.until("ready", "ebs-csi-node")
    await cluster.settle()
    assert await cluster.gates() == {"ebs-csi"}
    await cluster.kubelets.register_csi_driver("n", "ebs.csi.aws.com")
    await cluster.held_by()


async def test_the_gpu_operators_validator_runs_again_after_a_driver_fault(cluster, running):
    example = EXAMPLES / "nvidia-gpu-operator.yaml"
    given = map(yaml.safe_load, re.findall(r"^# +- ({key.*)", example.read_text(), re.M))
    operands = real_agents.gpu_operator(*given)
    worker = "gpu-operator-node-feature-discovery-worker"
    await running(
        *operands, real_agents.agent(f"gpu-operator/{worker}", "nfd", probe=real_agents.READY)
    )
    assert "does not tolerate" not in (await cluster.kubectl("apply", "-f", example)).err
    await install(cluster, "-f", example)
    await cluster.join()
    await cluster.held_by("nvidia-driver", "nvidia-validator")

    # The part of Node Feature Discovery and the operator. The node has the second driver's kernel.
    labels = {}
    for each in operands:
        labels |= each["spec"]["template"]["spec"]["nodeSelector"]
    await cluster.patch_node(metadata={"labels": labels})
    await cluster.until("ready", "nvidia-operator-validator")
    await cluster.held_by()

    (driver,) = cluster.pods(operands[1]["metadata"]["name"])
    await cluster.kubelets.set_ready(driver, False)
    await cluster.held_by("nvidia-driver", "nvidia-validator")
    await cluster.kubelets.set_ready(driver, True)
    await cluster.held_by("nvidia-validator")
    await cluster.kubectl("delete", "pods", "-n", "gpu-operator", "--all", "--wait=false")
    await cluster.held_by()


async def test_work_waits_for_every_daemon_set_that_runs_on_the_node(cluster, running):
    cluster.hold_pods("logs-fluent-bit")
    elsewhere = real_agents.agent("monitoring/elsewhere", "x", nodeSelector={"pool": "other"})
    await running(real_agents.KUBE_PROXY, real_agents.FLUENT_BIT, elsewhere)
    await install(cluster, "-f", EXAMPLES / "every-daemonset.yaml")
    await cluster.join(labels=WORKERS)
    await cluster.until("ready", "kube-proxy")
    await cluster.until("bound", "logs-fluent-bit")
    await cluster.settle()
    assert await cluster.gates() == {"daemon-sets"}
    await cluster.make_ready("logs-fluent-bit")
    await cluster.held_by()
