"""What suggest prints for a cluster brings its new nodes up."""

import sys

from tests import real_agents
from tests.builders import rule_doc
from tests.e2e.harness import as_yaml, eventually, short_gates
from webhook.cluster import paths

EVERYWHERE = {"network", "node-features", "ebs-csi", "monitoring"}


def in_one_namespace(documents):
    """The one that the harness empties between tests."""
    return [{**each, "metadata": {**each["metadata"], "namespace": "agents"}} for each in documents]


async def test_the_suggested_rules_bring_nodes_up_in_order(cluster):
    await cluster.given(*in_one_namespace(real_agents.TYPICAL))
    await cluster.join("working", labels={})
    await cluster.age()
    suggested = await cluster.readiness("suggest")
    assert (suggested.code, "#   agents/cache-warmer\n" in suggested.out) == (0, True)
    applied = await cluster.kubectl("apply", "-f", "-", stdin=suggested.out)
    assert "readiness probe" not in applied.err
    for name in await cluster.rule_names():
        await cluster.seen(name)
    await cluster.tolerates("nvdp-nvidia-device-plugin", "ebs-csi", "gpu", "monitoring")

    assert (
        short_gates(await cluster.join("windows", labels={"kubernetes.io/os": "windows"})) == set()
    )
    for node in ("cpu", "gpu"):
        assert short_gates(await cluster.join(node, labels={})) == EVERYWHERE
    await cluster.until("ready", "nfd-node-feature-discovery-worker", "gpu")
    await cluster.patch_node("gpu", metadata={"labels": {real_agents.PCI_LABEL: "true"}})
    await cluster.held_by("ebs-csi", node="cpu")
    await cluster.held_by("ebs-csi", "gpu", node="gpu")
    await cluster.until("ready", "nvdp-nvidia-device-plugin", "gpu")
    for node in ("cpu", "gpu"):
        await cluster.kubelets.register_csi_driver(node, "ebs.csi.aws.com")
    await eventually(cluster.tainted, {"gpu"})
    await cluster.kubelets.advertise("gpu", {"nvidia.com/gpu": "8"})
    await cluster.until("bound", "cache-warmer", "gpu")

    waits = {
        "ebs-csi-node": ["network"],
        "logs-fluent-bit": ["network"],
        "nvdp-nvidia-device-plugin": ["network", "node-features"],
        "cache-warmer": EVERYWHERE,
    }
    await eventually(lambda: list(cluster.timeline.faults("gpu", waits)), [])
    assert not any(cluster.happened("tainted", gate, "working") for gate in EVERYWHERE)
    assert "No rule to suggest" in (await cluster.readiness("suggest")).out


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
