"""suggest, on files."""

import json

import pytest
import yaml

from tests import real_agents
from tests.builders import WILDCARD, node_doc, pod_doc, rule_doc
from tests.real_agents import CILIUM, DEVICE_PLUGIN, EBS, FLUENT_BIT, NFD, agent, any_of
from webhook.objects import names
from webhook.rules.rule import Rule

NODEGROUP, NODEPOOL = "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool"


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


def test_a_typical_cluster(suggest, golden):
    golden("suggest.yaml", suggest(*real_agents.TYPICAL).text)


def test_every_agent_comes_after_the_network_and_leaves_working_nodes_alone(suggest):
    found = suggest(*real_agents.TYPICAL, *real_agents.OTHERS)
    listed = {name for rule in found.specs for name in found.lists(rule)}
    assert listed == {
        each["metadata"]["name"] for each in real_agents.TYPICAL[:-1] + real_agents.OTHERS
    }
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
        agent("a/b", "aws-ebs-csi-driver"),
        agent("a/b", "aws-ebs-csi-driver", WILDCARD, affinity=any_of(("cores", "Gt", "4"))),
        agent("a/b", "aws-ebs-csi-driver", WILDCARD, affinity=any_of(*[("x", "In", "y")] * 2)),
    ],
)
def test_a_driver_that_may_miss_a_selected_node_is_awaited_by_its_pod(suggest, driver):
    found = suggest(driver)
    assert "csiDrivers" not in found.specs["ebs-csi"]
    assert found.lists("ebs-csi") == {"b": "WhereItRuns"}


def test_a_renamed_csi_driver_goes_by_its_new_name(suggest):
    renamed = agent("a/b", "spiffe-csi-driver", WILDCARD, args=["-plugin-name", "up.spiffe.io"])
    assert suggest(renamed).specs["spire"]["csiDrivers"] == ["up.spiffe.io"]


def test_the_gpu_rule_follows_its_labels_and_says_that_they_are_late(suggest):
    found = suggest(NFD, DEVICE_PLUGIN)
    assert found.specs["gpu"]["dependsOn"] == ["node-features"]
    assert [found.selects("gpu", each) for each in ({}, {real_agents.PCI_LABEL: "true"})] == [0, 1]
    assert "the node may have taken work by then" in found.prose


def test_a_device_plugin_that_runs_everywhere_holds_no_node_without_gpus(suggest):
    found = suggest(agent("kube-system/nvidia-device-plugin-daemonset", "mirror/plugin"))
    assert not found.selects("gpu", {})
    assert "give your GPU pools the label nvidia.com/gpu.present=true" in found.prose


def test_a_label_that_gpu_nodes_are_born_with_is_preferred(suggest):
    label = {"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"}
    gpu = node_doc("gpu", label)
    gpu["status"]["allocatable"] = {"nvidia.com/gpu": "8"}
    found = suggest(NFD, DEVICE_PLUGIN, gpu, node_doc("cpu", {}))
    assert (found.selects("gpu", label), found.selects("gpu", {})) == (True, False)
    assert "may have taken work" not in found.prose


def test_an_operators_rule_is_withheld_until_it_has_the_tolerations_that_are_named(suggest):
    before = suggest(CILIUM, EBS, NFD, *real_agents.gpu_operator())
    assert list(before.specs) == ["network", "node-features", "ebs-csi"]
    assert "daemonsets.tolerations" in before.prose
    named = [line[6:] for line in before.text.splitlines() if line.startswith("#   - {key")]
    after = suggest(CILIUM, EBS, NFD, *real_agents.gpu_operator(*map(yaml.safe_load, named)))
    assert "An operator owns" not in after.prose
    assert sum("selector" in each for each in after.specs["gpu"]["daemonSets"]) == 1
    assert after.lists("gpu")["nvidia-dcgm-exporter"] == "Never"


def test_no_gate_shuts_out_an_operators_cni(suggest):
    cni = agent("a/calico-node", "calico/node", owner="Installation")
    assert suggest(cni, EBS, agent("b/c", "c", WILDCARD)).specs == {}


def test_an_operators_shipper_is_left_to_start_last(suggest):
    found = suggest(CILIUM, FLUENT_BIT, agent("a/dd", "datadog/agent", owner="DatadogAgent"))
    assert found.lists("monitoring") == {"logs-fluent-bit": "Never"}
    assert "Add these to DatadogAgent default" in found.prose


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


def test_unknown_daemon_sets_are_named_and_those_that_may_be_needed_can_start(suggest):
    unknown = [agent("a/plain", "x"), agent("a/tolerant", "x", WILDCARD)]
    found = suggest(EBS, *unknown, agent("a/cni", "x", hostNetwork=True))
    assert found.lists("other-agents") == {"cni": "Never", "tolerant": "Never"}
    assert "#   a/cni\n#   a/plain\n#   a/tolerant\n" in found.text


def test_a_windows_twin_does_not_count_as_the_agent(suggest):
    windows = {"kubernetes.io/os": "windows"}
    twin = agent("kube-system/win", "aws-ebs-csi-driver", WILDCARD, nodeSelector=windows)
    found = suggest(EBS, twin)
    assert (list(found.lists("ebs-csi")), "Windows" in found.prose) == (["ebs-csi-node"], True)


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
    assert [len(each["daemonSets"]) for each in found.specs.values()] == [1, 64, 6]


@pytest.mark.parametrize("name", ["no", "y", "null", "1e3", "0x10", "012", "1.10", "2024-01-01"])
def test_a_name_that_looks_like_another_type_stays_text(suggest, name):
    listing = suggest(agent(f"{name}/{name}", "falco")).specs["falco"]["daemonSets"][0]
    assert (listing["namespace"], listing["name"]) == (name, name)


@pytest.mark.parametrize("end", ["\n", "\r", "\x85", "\u2028"])
def test_a_line_break_in_a_name_stays_in_its_comment(suggest, end):
    text = f"x{end}---{end}kind: Secret\x1b[2J"
    found = suggest(CILIUM, agent("a/b", "timberio/vector", owner=text), checked=False)
    assert (list(found.specs), "\x1b" in found.text) == (["network"], False)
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
