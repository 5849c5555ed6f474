import msgspec
import pytest

from tests import real_agents
from tests.real_agents import NAME, agent
from webhook.objects.daemonset import DaemonSet
from webhook.rules.known_agents import AGENTS, better_signal, recognise

PLUGIN_IMAGE = "example.org/nvidia/k8s-device-plugin:v0.17.0"


def title(document):
    found = recognise(msgspec.convert(document, DaemonSet))
    return found and found.title


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (agent("a/b", "mirror.example:5000/quay/cilium/cilium:v1"), "Cilium"),
        (agent("a/b", "private/image", labels={NAME: "falco"}), "Falco"),
        (agent("a/my-release-fluent-bit", "private/image"), "Fluent Bit"),
        (agent("a/cilium-envoy", "example.org/cilium/cilium-envoy"), "Cilium's Envoy proxy"),
        (agent("a/b", PLUGIN_IMAGE), "NVIDIA's device plugin"),
        (
            agent("a/x-gpu-feature-discovery", PLUGIN_IMAGE, labels={NAME: "nvidia-device-plugin"}),
            "NVIDIA's feature discovery",
        ),
        (agent("a/amdgpu-device-plugin", "rocm/k8s-device-plugin"), None),
        (agent("a/falco-exporter", "falcosecurity/falco-exporter"), None),
        (agent("a/b", "kindest/node"), None),
    ],
)
def test_an_agent_is_known_by_its_image_or_label_or_name(document, expected):
    assert title(document) == expected


def test_a_logging_sidecar_does_not_make_a_shipper():
    document = agent("a/b", "example.com/agent")
    document["spec"]["template"]["spec"]["containers"].append({"image": "fluent/fluent-bit"})
    assert title(document) is None


def test_no_entry_hides_another():
    for each in AGENTS:
        for name in each.names:
            assert {title(agent(f"a/{name}", image)) for image in each.images or "x"} == {
                each.title
            }


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (real_agents.EBS, "csiDrivers: [ebs.csi.aws.com]"),
        (real_agents.DEVICE_PLUGIN, 'allocatable: {nvidia.com/gpu: "1"}'),
        (real_agents.CILIUM, "absentTaints: [node.cilium.io/agent-not-ready]"),
        (real_agents.FLUENT_BIT, ""),
        (real_agents.IN_HOUSE, ""),
    ],
)
def test_better_signal(document, expected):
    assert better_signal(msgspec.convert(document, DaemonSet)) == expected
