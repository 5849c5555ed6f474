"""What suggest prints for a cluster brings its new nodes up."""

import sys

from tests import real_agents
from tests.builders import WILDCARD, as_yaml, rule_doc
from tests.e2e.harness import eventually, short_gates
from webhook.cluster import paths

EVERYWHERE = {"network", "node-features", "ebs-csi"}
GPU_POOL = {"karpenter.sh/nodepool": "gpu"}
TYPICAL_AGENTS = ("cilium", "kube-proxy", "ebs-csi-node", "nfd-node-feature-discovery-worker")


def in_one_namespace(documents):
    """The one that the harness empties between tests."""
    return [{**each, "metadata": {**each["metadata"], "namespace": "agents"}} for each in documents]


async def join_working(cluster, node, labels, *agents):
    await cluster.join(node, labels=labels)
    await cluster.kubelets.register_csi_driver(node, "ebs.csi.aws.com")
    for each in agents:
        await cluster.until("ready", each, node)


async def apply_suggestion(cluster):
    suggested = await cluster.readiness("suggest")
    applied = await cluster.kubectl("apply", "-f", "-", stdin=suggested.out)
    assert "readiness probe" not in applied.err
    for name in await cluster.rule_names():
        await cluster.seen(name)


async def test_the_suggested_rules_bring_nodes_up_in_order(cluster):
    await cluster.given(*in_one_namespace([*real_agents.TYPICAL, real_agents.NODE_EXPORTER]))
    await join_working(cluster, "working", {}, *TYPICAL_AGENTS)
    await cluster.age()
    await apply_suggestion(cluster)
    await cluster.tolerates("nvdp-nvidia-device-plugin", "ebs-csi", "gpu")
    await cluster.tolerates("cache-warmer", *sorted({*EVERYWHERE, "gpu"}))

    cluster.hold_pods("cilium")
    assert short_gates(await cluster.join("gpu", labels={})) == EVERYWHERE
    for unordered in ("node-exporter", "cache-warmer", "cilium"):
        await cluster.until("bound", unordered, "gpu")
    assert await cluster.gates("gpu") == EVERYWHERE
    await eventually(
        lambda: {pod["status"]["phase"] for pod in cluster.pods("cilium")}, {"Running"}
    )
    (cilium,) = (pod for pod in cluster.pods("cilium") if pod["spec"].get("nodeName") == "gpu")
    await cluster.kubelets.set_ready(cilium, True)
    await cluster.until("ready", "nfd-node-feature-discovery-worker", "gpu")
    await cluster.patch_node("gpu", metadata={"labels": {real_agents.PCI_LABEL: "true"}})
    await cluster.held_by("ebs-csi", node="gpu")
    await cluster.kubelets.register_csi_driver("gpu", "ebs.csi.aws.com")
    await cluster.held_by(node="gpu")

    windows = await cluster.join("windows", labels={"kubernetes.io/os": "windows"})
    assert short_gates(windows) == set()

    waits = {
        "ebs-csi-node": ["network"],
        "nvdp-nvidia-device-plugin": ["network", "node-features"],
    }
    await eventually(lambda: list(cluster.timeline.faults("gpu", waits)), [])
    assert not any(cluster.happened("tainted", gate, "working") for gate in EVERYWHERE)
    assert "No rule to suggest" in (await cluster.readiness("suggest")).out


async def test_a_new_mig_node_is_held_from_birth_and_through_the_pause_of_its_plugin(cluster):
    plugin, slices = "nvidia-device-plugin-daemonset", {"nvidia.com/mig-1g.10gb": "7"}
    deploy, state = "nvidia.com/gpu.deploy.device-plugin", "nvidia.com/mig.config.state"
    running = {deploy: "true", state: "success"}
    await cluster.given(*in_one_namespace(real_agents.gpu_operator(WILDCARD)))
    await join_working(cluster, "working", GPU_POOL | running, plugin)
    await cluster.kubelets.advertise("working", slices)
    await cluster.join("cpu", labels={"karpenter.sh/nodepool": "cpu"})
    await apply_suggestion(cluster)

    assert short_gates(await cluster.join(labels=GPU_POOL)) == {"gpu"}
    await cluster.patch_node(metadata={"labels": {deploy: "true"}})
    await cluster.until("ready", plugin)
    await cluster.kubelets.advertise("n", {"nvidia.com/gpu": "1"})
    await cluster.patch_node(metadata={"labels": {deploy: "paused-for-mig-change"}})
    await cluster.until("deleted", plugin)
    await cluster.kubelets.advertise("n", slices)
    await cluster.patch_node(metadata={"labels": {state: "success"}})
    await cluster.settle()
    assert (await cluster.gates(), cluster.happened("lifted", "gpu")) == ({"gpu"}, [])
    await cluster.patch_node(metadata={"labels": running})
    await cluster.held_by()


async def test_admission_names_a_better_signal_for_an_agent_with_no_probe(cluster):
    await cluster.given(*in_one_namespace([real_agents.EBS]))
    for listing in ({"name": "ebs-csi-node"}, {"selector": {}}):
        rule = rule_doc("a", conditions=None, daemonSets=[{"namespace": "agents", **listing}])

        async def advised(rule=rule):
            result = await cluster.apply(rule, flags=["--dry-run=server"])
            return "Add csiDrivers: [ebs.csi.aws.com] to the rule." in result.err

        await eventually(advised)


async def test_it_works_before_we_are_installed(plane):
    await plane.kubectl("apply", "-f", "-", stdin=as_yaml(real_agents.EBS))
    assert await plane.client.find(paths.RULES) is None
    result = await plane.run(sys.executable, "-m", "webhook", "suggest")
    assert (result.code, "csiDrivers: [ebs.csi.aws.com]" in result.out) == (0, True)
