"""Taints at a node's birth, and the writes that lift them."""

import json

import pytest

from tests.builders import POOL, bootstrap_doc, node_doc, pod_doc, rule_doc, taint
from tests.e2e.backstop import until_armed
from tests.e2e.harness import eventually, short_gates
from tests.scrape import api_metrics, webhook_calls, writes
from webhook.cluster import paths
from webhook.cluster.client import MERGE
from webhook.objects import names
from webhook.sandbox.kubelets import as_kubelet

FOREIGN = {"key": "dedicated", "value": "x", "effect": "NoSchedule"}


def marks(node):
    return [
        key for key in node["metadata"].get("annotations", {}) if key.startswith(names.MARK_PREFIX)
    ]


@pytest.mark.parametrize("own", [[], [FOREIGN], [taint("a")]], ids=["none", "foreign", "ours"])
async def test_a_kubelet_registers_and_its_node_is_born_held(cluster, own):
    await cluster.given(rule_doc("a"), rule_doc("b", "a"))
    born = await cluster.join(taints=own)
    assert short_gates(born) == {"a", "b"}
    assert born["metadata"]["labels"] == node_doc()["metadata"]["labels"]
    assert "readiness.k8s.io/a" in await cluster.event(
        "TaintAdopted" if own == [taint("a")] else "TaintAdded"
    )
    await cluster.report(a="True", b="True")
    await cluster.held_by()
    assert (await cluster.node())["spec"].get("taints", []) == [t for t in own if t == FOREIGN]
    assert 'rule "b"' in await cluster.event("TaintRemoved")


async def test_a_dry_run_shows_the_taints_and_changes_nothing(cluster):
    await cluster.given(rule_doc("a"))
    result = await cluster.apply(node_doc(), flags=["--dry-run=server", "-o", "json"])
    assert short_gates(json.loads(result.out)) == {"a"}
    assert await cluster.client.find(paths.of(paths.NODES, "n")) is None


async def test_a_generated_name_and_a_copied_record_change_nothing(cluster):
    await cluster.given(rule_doc("a"))
    record = {names.RECORD: '{"passed":["readiness.k8s.io/a:NoSchedule"]}'}
    metadata = {"generateName": "n-", "labels": POOL, "annotations": record}
    assert short_gates(await cluster.client.save(paths.NODES, {"metadata": metadata})) == {"a"}
    del metadata["labels"]
    unselected = await cluster.client.save(paths.NODES, {"metadata": metadata})
    assert "annotations" not in unselected["metadata"]


async def test_three_gates_and_their_marks_take_one_write(cluster):
    """So there is no moment between lifting and marking at which to die (NRC 207, 382)."""
    await cluster.given(bootstrap_doc("a"), bootstrap_doc("b", "a"), bootstrap_doc("c", "b"))
    await cluster.join()
    await cluster.settle()
    before = writes(await api_metrics(cluster.client), "nodes")
    await cluster.report(a="True", b="True", c="True")
    await cluster.counts("c", ready=1)
    assert writes(await api_metrics(cluster.client), "nodes") - before == 1
    assert (await cluster.gates(), len(marks(await cluster.node()))) == (set(), 3)
    await cluster.report(a="False")
    await cluster.settle()
    assert await cluster.gates() == set()


async def test_a_heartbeat_costs_no_write_and_no_webhook_call(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await cluster.counts("a", active=1)
    await cluster.settle()
    before = await api_metrics(cluster.client)
    version = (await cluster.rule("a"))["metadata"]["resourceVersion"]
    for n in range(20):
        await cluster.report(Unrelated=str(n % 2 == 0))
    await cluster.settle()
    after = await api_metrics(cluster.client)
    assert webhook_calls(after) == webhook_calls(before)
    assert writes(after, "nodes") == writes(before, "nodes")
    assert (await cluster.rule("a"))["metadata"]["resourceVersion"] == version

    # The same count does show a report that matters.
    await cluster.report(a="True")
    await cluster.settle()
    assert writes(await api_metrics(cluster.client), "nodes") == writes(before, "nodes") + 1


async def test_a_held_node_that_is_relabelled_out_of_the_rule_is_released(cluster):
    """NRC 235."""
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await cluster.patch_node(metadata={"labels": {"pool": "cpu"}})
    await cluster.held_by()
    assert "annotations" not in (await cluster.node())["metadata"]


async def test_a_taint_that_someone_removes_comes_back(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await cluster.kubectl("taint", "node", "n", "readiness.k8s.io/a-")
    await cluster.held_by("a")


async def test_no_pod_is_bound_between_three_open_gates_and_a_fourth(cluster):
    """uswitch/nidhogg 24."""
    await cluster.given(*map(rule_doc, "abcd"), pod_doc("work"))
    born = await cluster.join(a="True", b="True", c="True")
    assert short_gates(born) == {"d"}

    async def turned_away():
        pod = await cluster.client.get(paths.of(paths.PODS, "default/work"))
        return "untolerated taint" in json.dumps(pod["status"])

    await eventually(turned_away)
    await cluster.report(d="True")
    await cluster.until("bound", "work")
    assert list(cluster.timeline.faults("n", {"work": ["d"]})) == []


async def test_a_late_label_brings_the_taints_in_the_same_write(cluster):
    await cluster.given(rule_doc("a"), rule_doc("b", "a"))
    await cluster.join(
        labels={}, taints=[{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]
    )
    patch = {"metadata": {"labels": POOL}, "spec": {"taints": None}}
    stored = await cluster.client.request(
        "PATCH", paths.of(paths.NODES, "n"), patch, headers={"Content-Type": MERGE}
    )
    assert json.loads(stored)["spec"]["taints"] == [taint("a"), taint("b")]


async def test_a_kubelets_own_label_change_is_never_refused(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join(labels={})
    missed = await cluster.metric("admission_missed_nodes_total")
    headers = {**as_kubelet("n"), "Content-Type": MERGE}
    await cluster.client.request(
        "PATCH", paths.of(paths.NODES, "n"), {"metadata": {"labels": POOL}}, headers=headers
    )
    await cluster.held_by("a")
    await eventually(lambda: cluster.metric("admission_missed_nodes_total"), missed + 1)


async def test_a_forged_record_cannot_remove_an_admins_taint(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join(taints=[FOREIGN])
    forged = {names.RECORD: '{"held":{"dedicated:NoSchedule":{"since":1}}}'}
    headers = {**as_kubelet("n"), "Content-Type": MERGE}
    await cluster.client.request(
        "PATCH", paths.of(paths.NODES, "n"), {"metadata": {"annotations": forged}}, headers=headers
    )
    await cluster.report(a="True")
    await cluster.held_by()
    assert (await cluster.node())["spec"]["taints"] == [FOREIGN]


async def test_nodes_join_while_we_are_down_and_are_gated_on_our_return(cluster):
    """NRC 253, windows-gmsa 113, capsule 787."""
    await cluster.given(rule_doc("a"), rule_doc("b", "a"))
    await until_armed(cluster.client)
    await cluster.stop()
    assert short_gates(await cluster.join(b="True")) == set()
    await cluster.start()
    await cluster.held_by("a", "b")
