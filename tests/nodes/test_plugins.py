"""Waiting for what plug-ins register with a real kubelet, well after their pods are Ready."""

import sys
from pathlib import Path

from tests.builders import POOL, WILDCARD, bootstrap_doc, daemon_set_doc, gate, rule_doc
from tests.nodes.cluster import eventually
from tests.nodes.downloads import GRPC
from tests.nodes.images import BUSYBOX
from webhook.objects.names import READY_LABEL
from webhook.signals.csi_drivers import CSI_NODES

PLUGGED = {"plugins": "true"}
NAMES = {"devices": "example.com/widget", "volumes": "disks.example.com"}
RULES = (
    bootstrap_doc("devices", select=PLUGGED, conditions=None, allocatable={NAMES["devices"]: "1"}),
    bootstrap_doc("volumes", select=PLUGGED, conditions=None, csiDrivers=[NAMES["volumes"]]),
)


def plugin_doc(kind):
    """It has no probe, like most real ones, and borrows the machine's Python to need no image."""
    volumes = [{"name": "root", "hostPath": {"path": "/"}}]
    document = daemon_set_doc(kind, WILDCARD, image=BUSYBOX, nodeSelector=PLUGGED, volumes=volumes)
    script = str(Path(__file__).with_name("plugin.py"))
    document["spec"]["template"]["spec"]["containers"][0] |= {
        "command": ["chroot", "/host", sys.executable, "-P", script, kind, NAMES[kind]],
        "env": [{"name": "PYTHONPATH", "value": str(GRPC)}],
        "securityContext": {"capabilities": {"add": ["SYS_CHROOT"]}},
        "volumeMounts": [{"name": "root", "mountPath": "/host"}],
    }
    return document


async def test_the_workload_waits_for_a_csi_driver_and_after_a_reboot_for_a_device(installed):
    await installed.apply(*map(plugin_doc, NAMES), *RULES)
    await installed.submit_workload("plugged", needs=NAMES)
    machine = installed.add_node("plugged", POOL | PLUGGED)
    allow = {kind: machine.disk / "lib" / f"allow-{kind}" for kind in NAMES}

    for kind in NAMES:
        await installed.until_running("plugged", kind, ready=True)
    await eventually(lambda: installed.taints("plugged"), {gate("devices"), gate("volumes")})
    allow["devices"].touch()
    await eventually(lambda: installed.taints("plugged"), {gate("volumes")})
    assert not installed.happened("plugged", "bound", "work-plugged")
    allow["volumes"].touch()
    assert await installed.workload_found_storage("plugged")

    await installed.kubectl("delete", "pod", "work-plugged")
    for file in allow.values():
        file.unlink()
    installed.timeline.moments.clear()
    machine.cut_power()
    machine.boot()
    await eventually(lambda: installed.happened("plugged", "tainted", "devices") != [])
    await installed.submit_workload("plugged", needs=["devices"])

    # The kubelet zeroes the resource, but leaves the last boot's driver in the CSINode.
    assert (await installed.node("plugged"))["status"]["allocatable"][NAMES["devices"]] == "0"
    drivers = (await installed.client.get(f"{CSI_NODES.path}/plugged"))["spec"]["drivers"]
    assert [each["name"] for each in drivers] == [NAMES["volumes"]]

    allow["volumes"].touch()
    await eventually(lambda: installed.taints("plugged"), {gate("devices")})
    assert not installed.happened("plugged", "bound", "work-plugged")
    allow["devices"].touch()
    assert await installed.workload_found_storage("plugged")


async def test_all_takes_a_node_out_while_one_of_its_devices_is_unhealthy(installed):
    """k8s-device-plugin 519."""

    async def state():
        node = await installed.node("widgets")
        has = (node["status"][each].get(NAMES["devices"]) for each in ("allocatable", "capacity"))
        return *has, await installed.taints("widgets"), READY_LABEL in node["metadata"]["labels"]

    everything = {"allocatable": {NAMES["devices"]: "All"}, "gracePeriodSeconds": 0}
    await installed.apply(
        plugin_doc("devices"), rule_doc("all", select=PLUGGED, conditions=None, **everything)
    )
    disk = installed.add_node("widgets", POOL | PLUGGED).disk / "lib"
    await installed.until_running("widgets", "devices", ready=True)
    await eventually(state, (None, None, {gate("all")}, False))
    (disk / "allow-devices").touch()
    await eventually(state, ("2", "2", set(), True))
    (disk / "break-second").touch()
    await eventually(state, ("1", "2", {gate("all")}, False))
    (disk / "break-second").unlink()
    await eventually(state, ("2", "2", set(), True))
