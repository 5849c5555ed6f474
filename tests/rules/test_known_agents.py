import msgspec
import pytest

from tests import real_agents
from tests.real_agents import CNI_FOLDER, DEVICE_SOCKETS, MIRRORS, PLUGIN_SOCKETS, agent
from webhook.objects.daemonset import DaemonSet
from webhook.rules.known_agents import AGENTS, Role, better_signal, csi_driver, recognise


def read(document):
    return msgspec.convert(document, DaemonSet)


def role(document):
    found = recognise(read(document))
    return found and found.role


@pytest.mark.parametrize(
    ("writes", "host_network", "expected"),
    [
        ([CNI_FOLDER], True, Role.NETWORK),
        (["/var/lib/rancher/k3s/agent/etc/cni/net.d"], True, Role.NETWORK),
        (["/opt/cni/bin"], False, Role.NETWORK_PLUGINS),
        ([DEVICE_SOCKETS, CNI_FOLDER], True, Role.NETWORK),
        ([DEVICE_SOCKETS], True, Role.DEVICES),
        ([PLUGIN_SOCKETS], False, Role.DEVICES),
        ([MIRRORS], False, Role.MIRROR),
        ([MIRRORS], True, Role.NETWORK),
        (["/run/secrets-store-csi-providers"], False, Role.SECURITY),
        (["/", "/var/lib/kubelet", "/var/lib/kubelet/pod-resources"], True, None),
    ],
)
def test_an_agent_is_known_by_where_it_writes(writes, host_network, expected):
    assert role(agent("a/b", "x", writes=writes, hostNetwork=host_network)) == expected


def test_an_init_container_can_be_the_writer_and_a_reader_does_not_count():
    document = agent("a/b", "x", writes=[MIRRORS, CNI_FOLDER])
    pod = document["spec"]["template"]["spec"]
    mirrors, cni = pod["containers"][0].pop("volumeMounts")
    pod["initContainers"] = [
        {"name": "set-up", "volumeMounts": [mirrors, cni | {"readOnly": True}]}
    ]
    assert role(document) == Role.MIRROR


def test_only_the_written_paths_stay_in_memory():
    document = agent("a/b", "x", writes=[MIRRORS])
    document["spec"]["template"]["spec"]["volumes"] += [{"name": "other", "emptyDir": {}}]
    pod = DaemonSet.decode(msgspec.json.encode(document)).pod_spec
    assert (len(pod.volumes), pod.containers[0].volume_mounts) == (1, ())
    assert pod.written_paths == [MIRRORS]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (agent("a/b", "mirror.example:5000/quay/cilium/cilium:v1"), Role.NETWORK),
        (agent("a/my-release-falco", "private/image"), Role.SECURITY),
        (real_agents.MULTUS, Role.NETWORK_PLUGINS),
        (agent("a/falco-exporter", "falcosecurity/falco-exporter"), None),
        (agent("a/nfd-topology-updater", "nfd/node-feature-discovery"), None),
    ],
)
def test_a_name_or_an_image_tells_what_a_shape_cannot(document, expected):
    assert role(document) == expected


def test_no_entry_hides_another():
    for each in AGENTS:
        assert {recognise(read(agent(f"a/{name}", "x"))) for name in each.names} == {each}


@pytest.mark.parametrize(
    ("folder", "args", "expected"),
    [
        ("disk.example.com", [], "disk.example.com"),
        ("short-name", [], ""),
        ("short-name", ["--drivername=nfs.example.com"], "nfs.example.com"),
        ("old.example.com", ["--driver-name", "new.example.com"], "new.example.com"),
        ("disk.example.com", ["--drivername=$(NAME)"], "disk.example.com"),
        ("one.example.com", ["/var/lib/kubelet/plugins/two.example.com/csi.sock"], ""),
    ],
)
def test_a_csi_drivers_name_is_given_only_where_it_is_plain(folder, args, expected):
    document = real_agents.csi_driver("a/b", folder, args=args)
    assert (role(document), csi_driver(read(document))) == (Role.STORAGE, expected)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (real_agents.EBS, "csiDrivers: [ebs.csi.aws.com]"),
        (real_agents.DEVICE_PLUGIN, "allocatable"),
        (real_agents.CILIUM, "absentTaints: [node.cilium.io/agent-not-ready]"),
        (real_agents.IN_HOUSE, ""),
    ],
)
def test_better_signal(document, expected):
    assert better_signal(read(document)) == expected
