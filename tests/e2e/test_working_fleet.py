"""No mistake, edit or restore takes more working nodes out of service than the budget allows."""

import asyncio
import json
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec import Raw

import webhook
from tests.builders import POOL, WILDCARD, as_yaml, bootstrap_doc, daemon_set_doc, rule_doc, taint
from tests.e2e.harness import eventually, short_gates
from webhook.admission.nodes import admit_node
from webhook.admission.review import Request
from webhook.cluster import paths
from webhook.cluster.caches import Caches
from webhook.cluster.errors import ApiError
from webhook.gates.births import Births
from webhook.objects import names
from webhook.rules.rule import Rule

STRICT = {"effect": "NoExecute", "maxDisrupted": 1}
WAIVER = rule_doc("waiver", key="a", effect="NoExecute", priority=1, suspend=True)


def ever_tainted(cluster):
    return {each.node for each in cluster.timeline.moments if each.what == "tainted"}


def announced(warnings):
    return sum(map(int, re.findall(r"will taint (?:and cordon )?(\d+) node", warnings)))


async def check_of(cluster, name):
    result = await cluster.readiness("status", "-o", "json")
    (check,) = (each for each in json.loads(result.out)["installation"] if each["name"] == name)
    return result.code, check["detail"]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ([], rule_doc("a", **STRICT)),
        ([rule_doc("a", suspend=True, **STRICT)], rule_doc("a", **STRICT)),
        ([rule_doc("a", dryRun=True, **STRICT)], rule_doc("a", **STRICT)),
        ([rule_doc("a", select={"pool": "cpu"}, **STRICT)], rule_doc("a", **STRICT)),
        ([WAIVER, rule_doc("a", **STRICT)], None),
        ([WAIVER, rule_doc("a", **STRICT)], {**WAIVER, "spec": {**WAIVER["spec"], "dryRun": True}}),
        ([WAIVER, rule_doc("a", **STRICT)], {**WAIVER, "spec": {**WAIVER["spec"], "priority": -1}}),
    ],
    ids=[
        "created",
        "resumed",
        "enforced",
        "widened",
        "waiver deleted",
        "waiver dry",
        "waiver demoted",
    ],
)
async def test_a_change_to_a_rule_takes_out_one_young_node_and_said_so(cluster, before, change):
    if before:
        await cluster.given(*before)
    await cluster.join_many(12)
    await cluster.settle()
    command, document = ("apply", change) if change else ("delete", WAIVER)
    preview = await cluster.kubectl(command, "--dry-run=server", "-f", "-", stdin=as_yaml(document))
    said = r'"a" will taint 1 node in service and evict the pods on n0..; maxDisrupted defers 11'
    assert re.search(said, preview.err)
    await cluster.kubectl(command, "-f", "-", stdin=as_yaml(document))
    await cluster.counts("a", active=1, deferred=11)
    await cluster.edit("a", deadlineSeconds=100_000)
    await cluster.seen("a")
    await cluster.settle()
    assert len(ever_tainted(cluster)) == 1


async def test_an_old_nodes_age_is_the_stored_one_whatever_its_update_says(cluster):
    await cluster.given(rule_doc("a"))
    old = {**await cluster.join(labels={}), "spec": {}}
    new = {**old, "metadata": {**old["metadata"], "labels": POOL, "creationTimestamp": None}}
    caches = Caches(cluster.client)
    caches.rules.items["a"] = Rule.parse(await cluster.rule("a"))
    request = Request(
        "u",
        "UPDATE",
        object=Raw(json.dumps(new).encode()),
        old_object=Raw(json.dumps(old).encode()),
    )
    assert (await admit_node(caches, Births(), request)).patch
    caches.now = lambda: time.time() + 601
    assert not (await admit_node(caches, Births(), request)).patch


async def test_a_misspelt_condition_takes_out_one_node_and_is_named(cluster):
    await cluster.join_many(12, KernelDeadlock="False")
    await cluster.settle()
    typo = [{"type": "KernelDeadLock", "requiredStatus": "False"}]
    warnings = await cluster.given(rule_doc("a", conditions=typo))
    advice = 'reports condition "KernelDeadLock". Did you mean "KernelDeadlock"?'
    assert (announced(warnings), advice in warnings) == (1, True)
    await cluster.counts("a", active=1, deferred=11)
    await cluster.settle()
    code, detail = await check_of(cluster, "signals")
    assert (code, advice in detail, len(ever_tainted(cluster))) == (1, True, 1)


@pytest.mark.parametrize("existing", ["Check", "Skip"])
async def test_a_one_shot_test_rolls_one_node_at_a_time_or_skips_them(cluster, existing):
    nodes = await cluster.join_many(20)
    tester = daemon_set_doc("test", WILDCARD, nodeSelector={names.go_signal("test"): "true"})
    await cluster.given(tester)
    await cluster.settle()
    rule = bootstrap_doc("test", "*", agents=["test"], gracePeriodSeconds=1, existingNodes=existing)
    assert announced(await cluster.given(rule)) == (existing == "Check")
    await cluster.counts("test", ready=20)
    await cluster.settle()
    changes = [
        m.what
        for m in sorted(cluster.timeline.moments)
        if m.what in ("tainted", "lifted") and m.node in nodes
    ]
    assert changes == ["tainted", "lifted"] * (20 if existing == "Check" else 0)


async def test_four_cordon_rules_take_out_a_quarter_in_all_and_pass_freed_places_on(cluster):
    for name in "abcd":
        await cluster.join_many(3, name, **dict.fromkeys("abcd", "True") | {name: "False"})
    said = []
    for name in "abcd":
        await cluster.settle()
        said.append(announced(await cluster.given(rule_doc(name, cordon=True))))
    await cluster.settle()
    assert (said, await cluster.tainted()) == ([3, 0, 0, 0], {"a000", "a001", "a002"})
    warnings = await cluster.given(rule_doc("a", cordon=True, suspend=True))
    assert 'rule "b" will taint and cordon 3 nodes in service' in warnings
    await eventually(cluster.tainted, {"b000", "b001", "b002"})


async def test_a_rule_added_while_a_node_waits_at_its_first_gate_holds_it_too(cluster):
    cluster.hold_pods("x")
    await cluster.given(rule_doc("a"), daemon_set_doc("x", WILDCARD))
    await cluster.join()
    await cluster.given(rule_doc("b", agents=["x"]))
    await cluster.report(a="True")
    await cluster.held_by("b")
    assert (await cluster.rule("b"))["status"]["nodeEvaluations"][0]["cause"] == "Joining"


async def test_replacing_a_rule_by_force_releases_no_node(cluster):
    cluster.hold_pods("x")
    await cluster.given(rule := rule_doc("a", agents=["x"]), daemon_set_doc("x", WILDCARD))
    await cluster.join()
    await cluster.kubectl("replace", "--force", "-f", "-", stdin=as_yaml(rule))
    await cluster.counts("a", active=1)
    await cluster.settle()
    assert (await cluster.gates(), cluster.happened("lifted", "a")) == ({"a"}, [])


@pytest.mark.parametrize("mishap", ["restored", "record dropped"])
async def test_our_cordon_is_undone_after_a_mishap(cluster, mishap):
    await cluster.given(rule_doc("a", cordon=True))
    await cluster.join(a="True")
    await cluster.report(a="False")
    await cluster.held_by("a")
    if mishap == "restored":
        backup = await cluster.node()
        await cluster.kubectl("delete", "node", "n")
        del backup["metadata"]["resourceVersion"]
        await cluster.client.save(paths.NODES, backup)
    else:
        await cluster.patch_node(metadata={"annotations": {names.RECORD: None}})
    await cluster.settle()
    assert (await cluster.node())["spec"]["unschedulable"]
    await cluster.report(a="True")
    await cluster.held_by()
    assert "unschedulable" not in (await cluster.node())["spec"]


async def test_a_copy_of_a_finished_node_is_gated(cluster):
    await cluster.given(bootstrap_doc("a"))
    await cluster.join(a="True")
    await cluster.counts("a", ready=1)
    await cluster.settle()
    annotations = (await cluster.node())["metadata"]["annotations"]
    assert any(key.startswith(names.MARK_PREFIX) for key in annotations)
    assert short_gates(await cluster.join("copy", annotations=annotations)) == {"a"}
    await cluster.settle()
    assert await cluster.gates("copy") == {"a"}


async def test_we_back_off_from_a_controller_that_removes_our_taint_and_say_so(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    for _ in range(4):
        await cluster.held_by("a")
        await cluster.kubectl("taint", "node", "n", "readiness.k8s.io/a-")
    assert "keeps removing taint" in await cluster.event("TaintContested")
    code, detail = await check_of(cluster, "taints")
    assert (code, "on n: something keeps removing" in detail) == (1, True)
    await cluster.until("tainted", "a", times=4)
    third, fourth = [m.seen for m in cluster.timeline.moments if m[2:4] == ("n", "tainted")][2:]
    # The wait is 1 to 2 s, as the record has whole seconds, and the watch can be late with either.
    assert fourth - third >= 0.5


@pytest.mark.parametrize("way_out", ["its turn", "cleanup"])
async def test_a_gated_pod_that_loses_its_label_is_still_released(cluster, way_out):
    await cluster.given(
        rule_doc("a"), rule_doc("b", "a", agents=["x"]), daemon_set_doc("x", WILDCARD)
    )
    await cluster.join()
    await cluster.until("gated", "x")
    await cluster.stop()
    await cluster.kubectl("label", "pods", "--all", "-n", "agents", f"{names.GATED_LABEL}-")
    if way_out == "cleanup":
        assert "from 1 pod" in (await cluster.readiness("cleanup", "--dry-run")).out
    await cluster.start()
    await cluster.report(a="True")
    await cluster.until("bound", "x")


def guard_on_taint(name):
    key = taint(name)["key"]
    has = "{}.spec.?taints.orValue([]).exists(t, t.key == '" + key + "')"
    nodes = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["nodes"],
        "operations": ["UPDATE"],
    }
    expression = f"!{has.format('oldObject')} || {has.format('object')}"
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "cloud"}}
    policy = {
        "matchConstraints": {"resourceRules": [nodes]},
        "validations": [{"expression": expression, "message": "the node pool owns this taint"}],
    }
    binding = {"policyName": "cloud", "validationActions": ["Deny"]}
    return [
        {**common, "kind": "ValidatingAdmissionPolicy", "spec": policy},
        {**common, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


async def test_a_taint_that_the_cloud_guards_holds_up_no_other_change(cluster):
    """cilium 19788."""
    await cluster.given(rule_doc("a"), rule_doc("b"), *guard_on_taint("a"))
    await cluster.join()

    async def guarded():
        command = ("taint", "node", "n", "readiness.k8s.io/a-", "--dry-run=server")
        return (await cluster.plane.run("kubectl", *command)).code

    try:
        await eventually(guarded, 1)
        await cluster.report(a="True", b="True")
        await cluster.held_by("a")
        explained = json.loads((await cluster.readiness("explain", "n", "-o", "json")).out)
        assert explained["rootCause"].endswith("the node pool owns this taint")
    finally:
        await cluster.kubectl("delete", "-f", "-", stdin=as_yaml(*guard_on_taint("a")))
    await cluster.held_by()


async def test_replicas_whose_clocks_are_two_minutes_apart_store_no_racing_cycle(cluster, tmp_path):
    skew = "import time\nreal = time.time\ntime.time = lambda: real() + 120\n"
    (tmp_path / "sitecustomize.py").write_text(skew)
    await cluster.stop()
    cluster.product.launch(env={"PYTHONPATH": f"{tmp_path}:{Path(webhook.__file__).parents[1]}"})
    await cluster.start()

    async def stored(name, other):
        with suppress(ApiError):
            return await cluster.client.save(paths.RULES, rule_doc(name, other, select={"p": name}))

    for start in range(0, 60, 10):
        racers = [
            stored(f"{a}{n}", f"{b}{n}") for n in range(start, start + 10) for a, b in ("xy", "yx")
        ]
        await asyncio.gather(*racers)
    found = await cluster.rule_names()
    assert found and [n for n in range(60) if {f"x{n}", f"y{n}"} <= found] == []
    await cluster.stop()
