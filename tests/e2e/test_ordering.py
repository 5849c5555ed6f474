"""Agents start in order, as the real scheduler and DaemonSet controller see to it."""

import asyncio

import pytest

from tests.builders import POOL, WILDCARD, bootstrap_doc, daemon_set_doc, pod_doc, rule_doc
from tests.e2e.agents import rolled_out
from tests.e2e.harness import eventually
from webhook.cluster import paths
from webhook.objects import names

CHAIN = {"a": "", "b": "a", "c": "b"}
DIAMOND = {"a": "", "b": "a", "c": "a", "d": "bc"}
BRANCHES = {"a": "", "b": "a", "x": "", "y": "x"}


async def install(cluster, shape, wildcards=""):
    await cluster.given(
        *(bootstrap_doc(name, *after, agents=[name]) for name, after in shape.items())
    )
    await cluster.given(
        *(daemon_set_doc(name, *[WILDCARD] * (name in wildcards)) for name in shape)
    )


@pytest.mark.parametrize(
    ("shape", "wildcards"),
    [
        (CHAIN, ""),
        (CHAIN, "abc"),
        (DIAMOND, ""),
        (DIAMOND, "abcd"),
        (DIAMOND, "bd"),
        (BRANCHES, "y"),
    ],
    ids=["chain", "wild chain", "diamond", "wild diamond", "mixed diamond", "branches"],
)
async def test_no_pod_is_bound_before_its_turn(cluster, shape, wildcards):
    cluster.kubelets.start_time = lambda pod: 0.3
    await install(cluster, shape, wildcards)
    nodes = ["n1", "n2"]
    await cluster.given(*(pod_doc(n, nodeSelector={"kubernetes.io/hostname": n}) for n in nodes))
    await asyncio.gather(*map(cluster.join, nodes))
    for node in nodes:
        await cluster.until("bound", node, node)
        await eventually(lambda n=node: list(cluster.timeline.faults(n, {**shape, n: shape})), [])
    assert [await cluster.generation(name) for name in shape] == [1] * len(shape)


async def test_the_order_check_itself_notices_a_pod_that_jumps_the_queue(cluster):
    await cluster.given(rule_doc("a"), pod_doc("jumper", WILDCARD))
    await cluster.join()
    await cluster.until("bound", "jumper")
    await cluster.report(a="True")
    await cluster.until("lifted", "a")
    assert list(cluster.timeline.faults("n", {"jumper": "a"})) == [
        "jumper started on n before a was lifted"
    ]


async def test_a_running_but_unready_pod_holds_its_branch_and_no_other(cluster):
    """wish/nodetaint 17."""
    cluster.hold_pods("a")
    await install(cluster, BRANCHES)
    await cluster.join()
    await cluster.held_by("a", "b")
    await cluster.until("bound", "a")
    assert not cluster.happened("bound", "b")
    await cluster.make_ready("a")
    await cluster.held_by()


async def gated_agent(cluster):
    await cluster.given(
        rule_doc("a"), rule_doc("b", "a", agents=["b"]), daemon_set_doc("b", WILDCARD)
    )
    await cluster.join()
    await cluster.until("gated", "b")


@pytest.mark.parametrize("change", ["delete", "dependsOn", "daemonSets", "suspend", "exempt"])
async def test_no_pod_stays_gated_once_its_reason_is_gone(cluster, change):
    await gated_agent(cluster)
    match change:
        case "delete":
            await cluster.kubectl("delete", "nrr", "b")
        case "dependsOn":
            await cluster.edit("b", dependsOn=None)
        case "daemonSets":
            await cluster.edit("b", daemonSets=[{"namespace": "agents", "name": "other"}])
        case "suspend":
            await cluster.edit("b", suspend=True)
        case "exempt":
            await cluster.patch_node(metadata={"labels": {names.EXEMPT_LABEL: "true"}})
    await cluster.until("bound", "b")
    await eventually(
        lambda: cluster.pods("b")[0]["metadata"]["labels"].get(names.GATED_LABEL), None
    )


async def test_a_pod_whose_turn_came_while_we_were_down_is_let_go(cluster):
    await gated_agent(cluster)
    await cluster.stop()
    await cluster.report(a="True")
    await cluster.start()
    await cluster.until("bound", "b")
    await cluster.held_by()


async def test_a_gated_pod_goes_with_its_node(cluster):
    await gated_agent(cluster)
    # With nothing left to wake it, the controller would not notice that the node is gone.
    await cluster.settle()
    await cluster.kubectl("delete", "node", "n")
    await eventually(lambda: cluster.pods("b"), [])
    await cluster.kubectl("rollout", "status", "-n", "agents", "ds/b", "--timeout=30s")


async def test_a_node_that_is_overdue_no_longer_stops_an_agents_rollout(cluster):
    await gated_agent(cluster)
    await cluster.join("working", a="True")
    await cluster.held_by(node="working")
    await cluster.given(daemon_set_doc("b", WILDCARD, image="example.com/v2"))
    await cluster.until("gated", "b", times=2)
    await cluster.settle()
    # Before 1.31, the controller counts no old pod as unavailable, and so replaces one more.
    assert bool(cluster.happened("deleted", "b", "working")) == (await cluster.minor_version() < 31)
    await cluster.edit("a", deadlineSeconds=1)
    await rolled_out(cluster, 2, "b", "v2")
    assert await cluster.gates() == {"a", "b"}


async def test_someone_elses_scheduling_gate_stays(cluster):
    theirs = [{"name": "example.com/quota"}]
    agent = daemon_set_doc("b", WILDCARD, schedulingGates=theirs)
    await cluster.given(rule_doc("a"), rule_doc("b", "a", agents=["b"]), agent)
    await cluster.join()
    await cluster.until("gated", "b")
    await cluster.report(a="True")
    await eventually(
        lambda: [pod["spec"]["schedulingGates"] for pod in cluster.pods("b")], [theirs]
    )


async def test_pods_on_nodes_that_the_rule_does_not_select_are_not_gated(cluster):
    await gated_agent(cluster)
    await cluster.join("other", labels={"pool": "cpu"})
    await cluster.until("bound", "b", "other")
    assert not cluster.happened("gated", "b", "other")
    assert not cluster.happened("bound", "b")


async def test_a_typo_in_depends_on_holds_joining_nodes_but_no_rollout(cluster):
    await cluster.given(rule_doc("cni", agents=["cni"]), daemon_set_doc("cni", WILDCARD))
    await cluster.join("old")
    await cluster.held_by(node="old")
    assert '"typo", which does not exist' in await cluster.given(
        rule_doc("cni", "typo", agents=["cni"])
    )
    await cluster.given(daemon_set_doc("cni", WILDCARD, image="example.com/v2"))
    await cluster.until("ready", "cni", "old", times=2)
    assert not cluster.happened("gated", "cni", "old")
    await cluster.join("new")
    await cluster.until("gated", "cni", "new")
    await cluster.reason("cni", "MissingDependency")
    assert await cluster.tainted() == {"new"}


async def test_a_run_last_rule_signals_its_turn_and_publishes_what_its_pods_need(cluster):
    await cluster.given(rule_doc("last", "*"), rule_doc("a"), rule_doc("b", "a"))

    async def published():
        status = (await cluster.rule("last"))["status"]
        return status["depth"], [each["key"] for each in status["tolerations"]]

    async def signalled():
        selector = (await cluster.rule("last"))["status"]["activeSelector"]
        return len(
            (await cluster.client.get(paths.NODES, params={"labelSelector": selector}))["items"]
        )

    await eventually(published, (2, ["readiness.k8s.io/last"]))
    await cluster.join(labels=POOL, a="True")
    await cluster.counts("last", waiting=1)
    assert await signalled() == 0
    await cluster.report(b="True")
    await eventually(signalled, 1)
    await cluster.report(last="True")
    await eventually(signalled, 0)


@pytest.mark.parametrize("key", names.AWAITING_LABELS)
async def test_an_agent_waits_for_the_labels_that_a_controller_has_yet_to_add(cluster, key):
    await cluster.given(
        rule_doc("a"),
        rule_doc("b", "a", agents=["b", "labeller", "cloud-controller-manager"]),
        daemon_set_doc("b", WILDCARD),
        daemon_set_doc("labeller", WILDCARD, {"key": key, "operator": "Exists"}),
        daemon_set_doc("cloud-controller-manager", WILDCARD),
    )
    for node in ("gpu", "cpu"):
        await cluster.join(node, labels={}, taints=[{"key": key, "effect": "NoSchedule"}])
        await cluster.until("gated", "b", node)
        await cluster.until("bound", "labeller", node)
        await cluster.until("bound", "cloud-controller-manager", node)
    for node in ("gpu", "cpu"):
        assert not cluster.happened("bound", "b", node)
        await cluster.patch_node(node, metadata={"labels": {"pool": node}}, spec={"taints": None})
    await cluster.until("bound", "b", "cpu")
    await cluster.report("gpu", a="True")
    await cluster.until("bound", "b", "gpu")
    await cluster.until("lifted", "a", "gpu")
    assert cluster.happened("lifted", "a", "gpu") < cluster.happened("bound", "b", "gpu")
