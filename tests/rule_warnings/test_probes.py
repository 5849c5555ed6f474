"""The warning on an agent whose Ready pod only means started, as `check` gives it."""

import json

import pytest

from tests.builders import bootstrap_doc, rule_doc
from tests.real_agents import DEVICE_PLUGIN, EBS, agent

BARE = agent("agents/x", "example.com/x")
GO_SIGNAL = {"active.readiness.k8s.io/a": "true"}
TEST = [{"name": "test", "image": "example.com/test"}]


@pytest.fixture
def warning(run):
    def warning(daemon_set, listing=None, **spec):
        namespace, name = (daemon_set["metadata"][each] for each in ("namespace", "name"))
        listed = [{"namespace": namespace, **(listing or {"name": name})}]
        rule = bootstrap_doc("a", "first", **{"conditions": None, "daemonSets": listed, **spec})
        text = "\n".join(map(json.dumps, [rule_doc("first"), rule, daemon_set]))
        report = json.loads(run("check", "-f", "-", "-o", "json", stdin=text).stdout)
        return " ".join(each["message"] for each in report["findings"])

    return warning


@pytest.mark.parametrize("listing", [None, {"selector": {}}])
def test_a_known_agent_gets_its_better_signal(warning, listing):
    assert warning(EBS, listing) == (
        'rule "a": there is no readiness probe in DaemonSet kube-system/ebs-csi-node, so Ready '
        "only means started. Add csiDrivers: [ebs.csi.aws.com] to the rule."
    )


@pytest.mark.parametrize("pod", [{}, {"initContainers": TEST}, {"nodeSelector": GO_SIGNAL}])
def test_any_other_gets_the_choices(warning, pod):
    assert "Add a readiness probe" in warning(agent("agents/x", "example.com/x", **pod))


def test_a_startup_probe_alone_is_not_enough(warning):
    assert "a startup probe is not enough" in warning(agent("agents/x", "x", probe="startupProbe"))


@pytest.mark.parametrize(
    "daemon_set",
    [
        agent("agents/x", "x", probe="readinessProbe"),
        agent("agents/x", "x", nodeSelector=GO_SIGNAL, initContainers=TEST),
        {**BARE, "spec": {**BARE["spec"], "minReadySeconds": 5}},
    ],
)
def test_a_pod_that_proves_something_gets_none(warning, daemon_set):
    assert warning(daemon_set) == ""


@pytest.mark.parametrize(
    "spec",
    [
        {"csiDrivers": ["example.com"]},
        {"conditions": [{"type": "Up", "requiredStatus": "True"}]},
        {"stableSeconds": 5},
    ],
)
def test_a_rule_that_waits_for_more_gets_none(warning, spec):
    assert warning(BARE, **spec) == ""


def test_an_agent_that_is_not_required_gets_none(warning):
    other = {"namespace": "agents", "name": "another-agent"}
    never = {"namespace": "agents", "name": "x", "require": "Never"}
    assert warning(BARE, daemonSets=[other, never]) == ""


def test_a_dra_driver_under_allocatable_is_pointed_to_devices(warning):
    driver = agent("agents/x", "x", writes=["/var/lib/kubelet/plugins_registry"])
    assert "is a DRA driver" in warning(driver, allocatable={"nvidia.com/gpu": 8})
    assert "Add devices to the rule" in warning(driver)
    assert warning(driver, devices=[{"driver": "gpu.nvidia.com"}]) == ""
    assert warning(DEVICE_PLUGIN, allocatable={"nvidia.com/gpu": 8}) == ""
