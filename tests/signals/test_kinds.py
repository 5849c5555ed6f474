"""When each kind of signal is met."""

import json
import math

import pytest
from msgspec.structs import replace

from tests.builders import (
    NOW,
    daemon_set,
    gate,
    graph,
    node,
    observed,
    rule,
    slice_doc,
    snapshot_of,
    taint,
)
from webhook.agents.tolerations import inject
from webhook.fleet.preview import doubts
from webhook.objects import names
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.pod import Pod
from webhook.objects.wire import timestamp
from webhook.rules.listings import resolved
from webhook.signals.csi_drivers import CSI_NODES, CsiNode
from webhook.signals.devices import RESOURCE_SLICES, Slice
from webhook.signals.signal import ByNode


def only(**spec):
    return rule("a", conditions=None, **spec)


@pytest.mark.parametrize(
    ("needed", "advertised", "met"),
    [
        ("1", "1", True),
        (2, "1", False),
        ("1", "0", False),
        ("1", None, False),
        ("500m", "1", True),
        ("1Gi", "1G", False),
        ("1G", "1Gi", True),
        ("1e3", "1k", True),
        ("1", "junk", False),
        ("1E", "2e18", True),
    ],
)
def test_allocatable(needed, advertised, met):
    subject = replace(node(), allocatable={} if advertised is None else {"a.io/gpu": advertised})
    reading = only(allocatable={"a.io/gpu": needed}).read(subject, observed())
    assert (reading.met, bool(reading.reports)) == (met, not met and advertised is not None)


@pytest.mark.parametrize(
    ("allocatable", "capacity", "met", "reports"),
    [
        ("8", "8", True, False),
        ("2", "2", True, False),
        ("7", "8", False, True),
        ("0", "0", False, True),
        (None, None, False, False),
    ],
)
def test_all_is_met_by_nodes_of_every_size_that_have_lost_no_device(
    allocatable, capacity, met, reports
):
    has, offers = ({"a.io/gpu": each} if each else {} for each in (capacity, allocatable))
    subject = replace(node(), capacity=has, allocatable=offers)
    reading = only(allocatable={"a.io/gpu": "All"}).read(subject, observed())
    assert (reading.met, bool(reading.reports)) == (met, reports)


@pytest.mark.parametrize(
    ("slices", "met", "reports"),
    [
        ([], False, False),
        ([{}], True, False),
        ([{"driver": "nic.example.com"}], False, False),
        ([{"devices": 7}], False, True),
        ([{"devices": 0}], False, True),
        ([{"tainted": ["NoSchedule"]}], False, True),
        ([{"tainted": ["NoExecute"], "devices": 9}], True, False),
        ([{"tainted": ["None"]}], True, False),
        ([{"parts": 2}], False, True),
        ([{"parts": 2, "devices": 4, "part": n} for n in (0, 1)], True, False),
        ([{}, {"generation": 2, "parts": 2}], False, True),
        ([{}, {"generation": 2, "devices": 7}], False, True),
        ([{"devices": 1}, {"generation": 2}], True, False),
    ],
)
def test_devices(slices, met, reports):
    by_node, wanted = ByNode(), only(devices=[{"driver": "gpu.example.com", "count": 8}])
    for document in [slice_doc("other"), *(slice_doc("n", **each) for each in slices)]:
        by_node.changed(None, Slice.decode(json.dumps(document).encode()))
    seen = replace(observed(), node_objects={RESOURCE_SLICES.path: by_node})
    reading = wanted.read(node(), seen)
    assert (reading.met, bool(reading.reports)) == (met, reports)
    assert len(list(wanted.signals[0].causes(node(), seen))) == (not met)


@pytest.mark.parametrize(
    ("labels", "met", "reports"),
    [
        ({}, False, False),
        ({"state": "pending"}, False, True),
        ({"state": "success"}, True, False),
        ({"state": "success", "plugin": "paused"}, False, True),
    ],
)
def test_node_labels(labels, met, reports):
    not_paused = {"key": "plugin", "operator": "NotIn", "values": ["paused"]}
    wanted = only(
        nodeLabels={"matchLabels": {"state": "success"}, "matchExpressions": [not_paused]}
    )
    reading = wanted.read(node(labels=labels), observed())
    assert (reading.met, bool(reading.reports)) == (met, reports)


@pytest.mark.parametrize(
    ("owner", "drivers", "met"),
    [
        ("uid-n", ("ebs", "efs"), True),
        ("uid-n", ("efs",), False),
        ("an earlier node", ("ebs",), False),
    ],
)
def test_csi_drivers(owner, drivers, met):
    known = {CSI_NODES.path: {"n": [CsiNode("n", "1", owner, drivers)]}}
    assert only(csiDrivers=["ebs"]).read(node(), replace(observed(), node_objects=known)).met is met
    assert only(csiDrivers=["ebs"]).read(node(), observed()).lacks_source


def test_absent_taints_are_waited_for_and_never_tolerated():
    waits = only(absentTaints=["readiness.k8s.io/b"], agents=["x"])
    seen = observed(ready={"agents/x": ["n"]})
    assert (waits.read(node(taints=[taint("b")]), seen).met, waits.read(node(), seen).met) == (
        False,
        True,
    )
    assert inject(graph(waits, rule("b")), daemon_set("x")).added == [gate("a")]


@pytest.mark.parametrize(
    ("age", "met"), [(0, True), (600, True), (601, False), (30 * 86400, False)]
)
def test_an_old_report_is_silence(age, met):
    said = NodeConditions.of(
        [Reported("a", "True", last_heartbeat_time=timestamp(NOW - age))], False
    )
    fresh = rule("a", conditions=[{"type": "a", "requiredStatus": "True", "maxAgeSeconds": 600}])
    reading = fresh.read(replace(node(), conditions=said), observed())
    assert (reading.met, reading.reports) == (met, ())
    assert reading.changes_at == (NOW - age + 601 if met else math.inf)


def labelled(name, labels=None, **fields):
    made = daemon_set(name, **fields)
    return replace(made, metadata=replace(made.metadata, labels=labels))


def is_met(listing, daemon_sets, ready, subject):
    known = {each.key: each for each in daemon_sets}
    pods = [Pod(name, "1", "n", f"agents/{name}", ready=True, started=True) for name in ready]
    found = snapshot_of(
        graph(only(daemonSets=[{"namespace": "agents", **listing}])), (), known, pods
    )
    return found.graph.rules["a"].read(subject, found.observe(NOW)).met


@pytest.mark.parametrize(
    ("kernel", "ready", "require", "met"),
    [
        ("5", ["k5"], "Always", True),
        ("5", [], "Always", False),
        ("7", [], "Always", False),
        ("7", [], "WhereItRuns", True),
        ("6", [], "WhereItRuns", False),
    ],
)
def test_one_driver_for_each_kernel(kernel, ready, require, met):
    """gpu-operator 38."""
    drivers = [labelled(f"k{n}", {"role": "driver"}, nodeSelector={"kernel": n}) for n in "56"]
    listing = {"selector": {"matchLabels": {"role": "driver"}}, "require": require}
    assert (
        is_met(listing, [*drivers, labelled("other")], ready, node(labels={"kernel": kernel}))
        is met
    )


@pytest.mark.parametrize(
    ("key", "targeted"),
    [
        ("dedicated", False),
        ("readiness.k8s.io/b", True),
        ("node.cilium.io/agent-not-ready", True),
        ("node.kubernetes.io/not-ready", True),
    ],
)
def test_where_it_runs_looks_past_gates_and_passing_taints(key, targeted):
    subject = node(taints=[{"key": key, "effect": "NoSchedule"}])
    assert (
        is_met({"name": "x", "require": "WhereItRuns"}, [labelled("x")], [], subject)
        is not targeted
    )


def test_a_required_daemon_set_that_leaves_nodes_out_is_warned_of():
    known = {"agents/x": labelled("x", nodeSelector={"type": "big"})}
    seen = snapshot_of(graph(), daemon_sets=known).observe(NOW)
    (doubt,) = doubts(only(agents=["x"]), [node(age=9)], seen)
    assert doubt.next_step.startswith("Set require: WhereItRuns")


def test_a_selector_skips_what_another_rule_names_or_a_later_one_needs_first():
    def selecting(name, *after, **labels):
        listed = [{"namespace": "agents", "selector": {"matchLabels": labels}}]
        return rule(name, *after, conditions=None, daemonSets=listed)

    signal = {names.go_signal("late"): "true"}
    daemon_sets = [
        labelled("plain"),
        labelled("named"),
        labelled("test", nodeSelector=signal),
        labelled("later", {"role": "late"}),
    ]
    rules = graph(
        selecting("all"), rule("other", agents=["named"]), selecting("late", "all", role="late")
    )
    found = resolved(rules, {each.key: each for each in daemon_sets})
    assert {key: [each.name for each in listers] for key, listers in found.listed_by.items()} == {
        "agents/plain": ["all"],
        "agents/named": ["other"],
        "agents/later": ["late"],
    }
