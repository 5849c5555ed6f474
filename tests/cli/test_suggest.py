"""suggest, on files."""

import json

import pytest
import yaml

from tests import real_agents
from tests.builders import WILDCARD, node_doc, pod_doc, rule_doc
from tests.real_agents import (
    AWS_NODE,
    CILIUM,
    DEVICE_PLUGIN,
    DEVICE_SOCKETS,
    EBS,
    FLUENT_BIT,
    IN_HOUSE,
    NFD,
    agent,
    any_of,
    csi_driver,
)
from webhook.objects import names
from webhook.rules.rule import Rule

NODEGROUP, NODEPOOL = "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool"
GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
OPERATOR = real_agents.gpu_operator(WILDCARD)
OPERATORS_LABELS = {
    "nvidia.com/gpu.present": "true",
    real_agents.PCI_LABEL: "true",
    **{f"nvidia.com/gpu.deploy.{each}": "true" for each in ("device-plugin", "operator-validator")},
}
DRA_LABEL = {"nvidia.com/gpu.deploy.dra-driver": "true"}
DRA = [
    agent(
        "gpu-operator/nvidia-dra-driver-kubelet-plugin",
        "x",
        writes=[real_agents.PLUGIN_SOCKETS],
        nodeSelector=DRA_LABEL,
    ),
    agent("gpu-operator/nvidia-dra-validator", "x", nodeSelector=DRA_LABEL),
    agent("gpu-operator/some-installer", "x", priorityClassName="system-node-critical"),
]


def stream(documents):
    return "\n".join(map(json.dumps, documents))


class Suggested:
    def __init__(self, text):
        self.text = text
        self.documents = [each for each in yaml.safe_load_all(text) if each]
        self.specs = {each["metadata"]["name"]: each["spec"] for each in self.documents}
        self.prose = " ".join(text.replace("#", " ").split())

    def selects(self, name, labels):
        rule = Rule.parse({"spec": self.specs[name]})
        return rule.spec.node_selector.matches({**real_agents.LINUX, **labels})

    def lists(self, name):
        return {each.get("name"): each["require"] for each in self.specs[name]["daemonSets"]}


@pytest.fixture
def suggest(run):
    """Whatever is suggested must pass the strict check, with its input and without."""

    def suggest(*documents, checked=True):
        result = run("suggest", "-f", "-", stdin=stream(documents))
        assert result.exit_code == 0, result.output
        found = Suggested(result.stdout)
        rules = [each for each in documents if each["kind"] == names.RULE_KIND]
        for others in (rules, documents) if checked and found.documents else ():
            verdict = run("check", "--strict", "-f", "-", stdin=stream([*others, *found.documents]))
            assert verdict.exit_code == 0, verdict.output
        return found

    return suggest


def dns_on(node):
    pod = pod_doc(f"dns-{node}", namespace="kube-system", nodeName=node)
    pod["metadata"]["labels"] = {"k8s-app": "kube-dns"}
    return pod


def worker(name, labels=(), offers=(), healthy=None):
    node = node_doc(name, {**real_agents.LINUX, **dict(labels)})
    node["spec"] = {}
    node["status"] |= {"capacity": dict(offers), "allocatable": healthy or dict(offers)}
    node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    return node


def gpu_worker(name, offers, pool="gpu", labels=(), healthy=None):
    return worker(name, {NODEPOOL: pool, **OPERATORS_LABELS, **dict(labels)}, offers, healthy)


CPU = worker("cpu", {NODEPOOL: "cpu"})


def registered(node, *drivers):
    spec = {"drivers": [{"name": each, "nodeID": node} for each in drivers]}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": node},
        "spec": spec,
    }


def test_a_typical_cluster(suggest, golden):
    golden("suggest.yaml", suggest(*real_agents.TYPICAL).text)


def test_every_agent_comes_after_the_network_and_leaves_working_nodes_alone(suggest):
    found = suggest(*real_agents.TYPICAL, *real_agents.OTHERS)
    listed = {name for rule in found.specs for name in found.lists(rule)}
    assert listed == {each["metadata"]["name"] for each in real_agents.TYPICAL + real_agents.OTHERS}
    for name, spec in found.specs.items():
        assert spec["existingNodes"] == "Skip"
        assert ("network" in spec.get("dependsOn", ())) == (name != "network")
        assert not found.selects(name, {"kubernetes.io/os": "windows"})
        assert not found.selects(name, {"node-role.kubernetes.io/control-plane": ""})


@pytest.mark.parametrize(
    "one", real_agents.TYPICAL + real_agents.OTHERS, ids=lambda d: d["metadata"]["name"]
)
def test_each_agent_alone_gives_valid_rules_or_none(suggest, one):
    found = suggest(one)
    assert bool(found.specs) != ("No rule to suggest" in found.text)


def test_csi_drivers_holds_only_the_nodes_that_the_driver_runs_on(suggest):
    found = suggest(EBS)
    assert found.specs["ebs-csi"]["csiDrivers"] == ["ebs.csi.aws.com"]
    assert found.selects("ebs-csi", {"node.kubernetes.io/instance-type": "m7i.large"})
    assert not found.selects("ebs-csi", {"node.kubernetes.io/instance-type": "a1.large"})


@pytest.mark.parametrize(
    "driver",
    [
        csi_driver("a/b", "b.example.com"),
        csi_driver("a/b", "b.example.com", WILDCARD, affinity=any_of(("cores", "Gt", "4"))),
        csi_driver("a/b", "b.example.com", WILDCARD, affinity=any_of(*[("x", "In", "y")] * 2)),
    ],
)
def test_a_driver_that_may_miss_a_selected_node_is_awaited_by_its_pod(suggest, driver):
    found = suggest(driver)
    assert "csiDrivers" not in found.specs["b"]
    assert found.lists("b") == {"b": "WhereItRuns"}


def test_todays_nodes_give_a_name_that_the_manifest_does_not(suggest):
    driver = csi_driver("a/csi-nfs-node", "plugin", WILDCARD)
    found = suggest(driver, CPU, registered("cpu", "nfs.csi.k8s.io", "ebs.csi.aws.com"))
    assert found.specs["csi-nfs"]["csiDrivers"] == ["nfs.csi.k8s.io"]


def test_a_driver_that_a_working_node_lacks_is_not_asked_for(suggest):
    nodes = [CPU, worker("odd"), registered("cpu", "ebs.csi.aws.com")]
    found = suggest(EBS, *nodes)
    assert "csiDrivers" not in found.specs["ebs-csi"]
    assert "working node odd lacks it: csiDrivers" in found.prose
    nodes[1]["status"]["conditions"][0]["status"] = "False"
    assert "csiDrivers" in suggest(EBS, *nodes).specs["ebs-csi"]


def test_an_agent_that_is_unready_on_a_working_node_is_not_waited_for(suggest):
    pod = pod_doc("falco-1", namespace="a", nodeName="cpu")
    pod["metadata"]["ownerReferences"] = [
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "name": "falco",
            "uid": "1",
            "controller": True,
        }
    ]
    found = suggest(CILIUM, agent("a/falco", "x"), CPU, pod)
    assert (list(found.specs), found.lists("network")["falco"]) == (["network"], "Never")
    assert "a/falco: it is not Ready on working node cpu" in found.prose


@pytest.mark.parametrize("plugin", [real_agents.LINKERD, real_agents.MULTUS])
def test_nodes_wait_for_a_second_network_plug_in_after_the_main_one(suggest, plugin):
    found = suggest(AWS_NODE, plugin)
    assert found.lists("network-plugins") == {plugin["metadata"]["name"]: "WhereItRuns"}
    assert found.specs["network-plugins"]["dependsOn"] == ["network"]
    # Where Multus writes the node's only configuration, the first rule could never see this.
    assert "absentTaints" not in found.specs["network"]
    assert found.specs["network-plugins"]["absentTaints"] == [names.NOT_READY]


def test_a_disk_driver_and_a_mirror_are_known_by_their_shape_and_hooks_are_skipped(suggest):
    hook = agent("spegel/cleanup", "x", WILDCARD, writes=[real_agents.MIRRORS])
    hook["metadata"]["annotations"] = {"helm.sh/hook": "post-delete"}
    found = suggest(real_agents.AZURE_DISK, real_agents.SPEGEL, hook, checked=False)
    assert found.specs["csi-azuredisk"]["csiDrivers"] == ["disk.csi.azure.com"]
    assert found.lists("image-mirror") == {"spegel": "WhereItRuns"}
    assert "cleanup" not in found.text


def test_the_gpu_rule_follows_its_labels_and_says_that_they_are_late(suggest):
    found = suggest(NFD, DEVICE_PLUGIN)
    assert found.specs["gpu"]["dependsOn"] == ["node-features"]
    assert [found.selects("gpu", each) for each in ({}, {real_agents.PCI_LABEL: "true"})] == [0, 1]
    assert "the node may have taken work by then" in found.prose


def test_a_device_plugin_that_runs_everywhere_holds_no_node_without_devices(suggest):
    plugins = [
        agent(f"a/{each}-plugin", "x", writes=[DEVICE_SOCKETS]) for each in ("nvidia", "amd")
    ]
    found = suggest(CILIUM, *plugins)
    assert (list(found.specs), found.selects("gpu", {})) == (["network", "gpu"], False)
    assert found.lists("network")["amd-plugin"] == "Never"


def test_any_vendors_plugin_gets_a_rule_from_todays_nodes(suggest):
    plugin = agent("a/amdgpu", "x", writes=[DEVICE_SOCKETS])
    labels = {NODEGROUP: "big", "amd.com/gpu.family": "AI"}
    node = worker("a", labels, {"amd.com/gpu": "8", "vpc.amazonaws.com/pod-eni": "9"})
    found = suggest(plugin, node, CPU)
    assert found.specs["amdgpu"]["allocatable"] == {"amd.com/gpu": "All"}
    assert (found.selects("amdgpu", {NODEGROUP: "big"}), found.selects("amdgpu", {})) == (1, 0)


@pytest.mark.parametrize(
    "label",
    [
        {NODEPOOL: "gpu"},
        {NODEGROUP: "big"},
        {"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"},
    ],
)
@pytest.mark.parametrize("stack", [OPERATOR, [NFD, DEVICE_PLUGIN]])
def test_a_label_that_gpu_nodes_are_born_with_is_preferred(suggest, stack, label):
    found = suggest(*stack, worker("a", label | OPERATORS_LABELS, {GPU: "8"}), CPU)
    assert (found.selects("gpu", label), found.selects("gpu", {NODEPOOL: "cpu"})) == (True, False)
    assert "may have taken work" not in found.prose


def test_one_dead_plugin_does_not_hide_the_pools_label(suggest):
    found = suggest(*OPERATOR, gpu_worker("a", {GPU: "8"}), gpu_worker("b", {GPU: "0"}), CPU)
    assert found.selects("gpu", {NODEPOOL: "gpu"})
    assert "working node b lacks it" in found.prose


def test_a_pool_that_also_has_nodes_without_gpus_is_not_selected(suggest):
    found = suggest(*OPERATOR, gpu_worker("a", {GPU: "8"}, pool="cpu"), CPU)
    assert not found.selects("gpu", {NODEPOOL: "cpu"})
    assert found.selects("gpu", OPERATORS_LABELS)


@pytest.mark.parametrize("nodes", [[], [gpu_worker("a", {GPU: "8"}), CPU]])
def test_a_node_stays_held_while_the_mig_manager_pauses_its_plugin(suggest, nodes):
    found = suggest(*OPERATOR, *nodes)
    paused = {NODEPOOL: "gpu", "nvidia.com/gpu.deploy.device-plugin": "paused-for-mig-change"}
    assert found.selects("gpu", OPERATORS_LABELS | paused)
    assert found.lists("gpu")["nvidia-device-plugin-daemonset"] == "Always"
    assert "gpu.deploy" not in found.text


def test_each_kind_of_gpu_node_is_asked_for_what_it_offers(suggest):
    done = {"nvidia.com/mig.config.state": "success"}
    sliced = gpu_worker("a", {GPU: "0", SLICE: "7"}, pool="sliced", labels=done)
    found = suggest(*OPERATOR, sliced, gpu_worker("b", {GPU: "8"}), CPU)
    assert [spec["allocatable"] for spec in found.specs.values()] == [{SLICE: "All"}, {GPU: "All"}]
    assert [found.selects(name, {NODEPOOL: "sliced"}) for name in found.specs] == [True, False]
    assert [spec.get("nodeLabels") for spec in found.specs.values()] == [
        {"matchLabels": done},
        None,
    ]


@pytest.mark.parametrize(
    "nodes", [[], [gpu_worker("a", {SLICE: "7"}), gpu_worker("b", {GPU: "8"})]]
)
def test_no_resource_is_asked_for_that_a_selected_node_may_lack(suggest, nodes):
    assert "allocatable" not in suggest(*OPERATOR, *nodes).specs["gpu"]


def test_all_is_not_asked_for_where_a_node_works_with_a_sick_gpu(suggest):
    found = suggest(*OPERATOR, gpu_worker("a", {GPU: "8"}, healthy={GPU: "7"}), CPU)
    assert found.specs["gpu"]["allocatable"] == {GPU: "1"}


def test_the_dra_validator_is_listed_with_all_that_it_may_need(suggest):
    pool = {"name": "a", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.nvidia.com", "nodeName": "a", "pool": pool, "devices": [{"name": "0"}]}
    published = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": "a"},
        "spec": spec,
    }
    found = suggest(*DRA, worker("a", {NODEPOOL: "gpu", **DRA_LABEL}), published, CPU)
    assert found.specs["gpu"]["devices"] == [{"driver": "gpu.nvidia.com"}]
    assert found.lists("gpu") == {
        "nvidia-dra-driver-kubelet-plugin": "Always",
        "nvidia-dra-validator": "WhereItRuns",
        "some-installer": "Never",
    }


def test_a_plugin_is_not_required_on_nodes_that_another_may_serve(suggest):
    assert "Always" not in suggest(*OPERATOR, *DRA).lists("gpu").values()


def test_the_rules_are_withheld_until_an_operator_has_the_tolerations_that_are_named(suggest):
    before = suggest(CILIUM, EBS, NFD, *real_agents.gpu_operator())
    assert (before.specs, "daemonsets.tolerations" in before.prose) == ({}, True)
    named = [line[6:] for line in before.text.splitlines() if line.startswith("#   - {key")]
    after = suggest(CILIUM, EBS, NFD, *real_agents.gpu_operator(*map(yaml.safe_load, named)))
    assert list(after.specs) == ["network", "node-features", "ebs-csi", "gpu"]
    assert after.lists("network")["nvidia-dcgm-exporter"] == "Never"


@pytest.mark.parametrize("name", ["calico-node", "anything-else"])
def test_no_gate_shuts_out_an_operators_daemon_set(suggest, name):
    found = suggest(agent(f"a/{name}", "x", owner="Installation"), EBS)
    assert (found.specs, "Add these to Installation default" in found.prose) == ({}, True)


def test_the_pool_that_dns_runs_on_is_not_gated(suggest):
    pools = {"fixed": {NODEGROUP: "system"}, "a": {NODEPOOL: "work"}, "b": {NODEPOOL: "work"}}
    found = suggest(CILIUM, *(node_doc(*each) for each in pools.items()), *map(dns_on, pools))
    assert [found.selects("network", each) for each in pools.values()] == [False, True, True]


def test_a_single_pool_is_gated_with_a_caution(suggest):
    found = suggest(CILIUM, node_doc("a", {NODEGROUP: "all"}), dns_on("a"))
    assert found.selects("network", {NODEGROUP: "all"})
    assert "every new Linux node will be gated" in found.prose


def test_on_gke_the_taints_have_the_autoscalers_own_prefix(suggest):
    found = suggest(CILIUM, node_doc("a", {"cloud.google.com/gke-nodepool": "default"}))
    assert found.specs["network"]["taint"]["key"] == f"{names.STARTUP_TAINT_PREFIX}network"


@pytest.mark.parametrize("first", [CILIUM, EBS])
def test_agents_that_are_not_ordered_start_at_once_and_need_no_rule_of_their_own(suggest, first):
    found = suggest(first, real_agents.NODE_EXPORTER, FLUENT_BIT, IN_HOUSE)
    ((name, spec),) = found.specs.items()
    unordered = [each for each, require in found.lists(name).items() if require == "Never"]
    assert (unordered, "dependsOn" in spec) == (
        ["logs-fluent-bit", "node-exporter", "cache-warmer"],
        False,
    )


def test_an_agent_that_is_not_ordered_can_start_under_rules_that_share_no_node(suggest):
    drivers = [
        csi_driver(f"a/{e}", f"{e}.example.com", WILDCARD, nodeSelector={"disk": e}) for e in "xy"
    ]
    found = suggest(*drivers, IN_HOUSE)
    assert [found.lists(each)["cache-warmer"] for each in "xy"] == ["Never", "Never"]


def test_an_agent_that_tolerates_everything_is_not_put_behind_an_existing_rule(suggest):
    existing = rule_doc("cni", daemonSets=[{"namespace": "kube-system", "name": "cilium"}])
    found = suggest(CILIUM, EBS, real_agents.NODE_EXPORTER, existing, checked=False)
    assert [list(found.lists(each)) for each in found.specs] == [["ebs-csi-node"]]


def test_a_windows_twin_does_not_count_as_the_agent(suggest):
    windows = {"kubernetes.io/os": "windows"}
    twin = csi_driver("kube-system/win", "ebs.csi.aws.com", WILDCARD, nodeSelector=windows)
    found = suggest(EBS, twin)
    assert (list(found.specs), "win: it runs only on Windows" in found.prose) == (["ebs-csi"], True)


def test_existing_rules_are_built_on_and_keep_their_names_and_taints(suggest):
    listing = {"namespace": "kube-system", "selector": {"matchLabels": {"k8s-app": "cilium"}}}
    found = suggest(CILIUM, EBS, rule_doc("cni", key="ebs-csi", daemonSets=[listing]))
    assert list(found.specs) == ["ebs-csi-2"]
    assert found.specs["ebs-csi-2"]["dependsOn"] == ["cni"]
    assert "kube-system/cilium: rule cni lists it already" in found.prose


def test_a_second_run_suggests_nothing(suggest):
    everything = real_agents.TYPICAL + real_agents.OTHERS
    assert suggest(*everything, *suggest(*everything).documents).specs == {}


def test_more_agents_than_one_rule_may_list(suggest):
    found = suggest(CILIUM, *(agent(f"team-{n}/logs", "fluent-bit") for n in range(70)))
    assert [len(each["daemonSets"]) for each in found.specs.values()] == [64, 7]


@pytest.mark.parametrize("name", ["no", "y", "null", "1e3", "0x10", "012", "1.10", "2024-01-01"])
def test_a_name_that_looks_like_another_type_stays_text(suggest, name):
    listing = suggest(agent(f"{name}/{name}", "falco")).specs["security"]["daemonSets"][0]
    assert (listing["namespace"], listing["name"]) == (name, name)


@pytest.mark.parametrize("end", ["\n", "\r", "\x85", "\u2028"])
def test_a_line_break_in_a_name_stays_in_its_comment(suggest, end):
    text = f"x{end}---{end}kind: Secret\x1b[2J"
    found = suggest(CILIUM, agent("a/b", "timberio/vector", owner=text), checked=False)
    assert (found.documents, "\x1b" in found.text) == ([], False)
    assert found.text.count("Secret") == 1


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (rule_doc("a"), "holds no DaemonSet"),
        (agent("a/Cilium\n", "cilium/cilium"), '"Cilium\\n" is not a valid name'),
        ({**EBS, "apiVersion": "extensions/v1beta1"}, "only as apps/v1"),
        ({**EBS, "kind": "Daemonset"}, 'no kind "Daemonset"'),
        (agent("a/b", "c", nodeSelector={"gpu": True}), "nodeSelector"),
    ],
)
def test_input_that_cannot_be_used_is_named(run, document, cause):
    result = run("suggest", "-f", "-", stdin=stream([document]))
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)
