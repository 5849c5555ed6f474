"""Verdicts that depend on what admission sees in a write, on the backstop, or on a command."""

import asyncio
import json
import sys
import time

import pytest

from tests.builders import POOL, bootstrap_doc, daemon_set_doc, rule_doc
from tests.e2e.backstop import until_armed
from tests.e2e.harness import eventually, short_gates
from webhook.cluster import paths
from webhook.objects import names
from webhook.objects.wire import seconds_of

WHERE_IT_RUNS = {
    "conditions": None,
    "daemonSets": [{"namespace": "agents", "name": "x", "require": "WhereItRuns"}],
}
CLUSTER_API = "node.cluster.x-k8s.io/uninitialized"


async def as_json(cluster, *arguments):
    return json.loads((await cluster.readiness(*arguments, "-o", "json")).out)


async def marks(cluster, name="n"):
    annotations = (await cluster.node(name))["metadata"].get("annotations", ())
    return sum(key.startswith(names.MARK_PREFIX) for key in annotations)


@pytest.mark.parametrize("key", [CLUSTER_API, "example.com/starting"])
@pytest.mark.parametrize("late", [{}, {"role": "worker"}], ids=["a taint", "a label too"])
async def test_an_agent_that_a_startup_taint_kept_away_is_waited_for(cluster, key, late):
    cluster.hold_pods("x")
    await cluster.given(bootstrap_doc("a", **WHERE_IT_RUNS), daemon_set_doc("x", nodeSelector=late))
    await cluster.tolerates("x", "a")
    born = await cluster.join(taints=[{"key": key, "effect": "NoSchedule"}])
    assert short_gates(born) == ({"a"} if key == CLUSTER_API else set())
    await cluster.settle()

    taints = [each for each in (await cluster.node())["spec"]["taints"] if each["key"] != key]
    patch = json.dumps({"metadata": {"labels": late}, "spec": {"taints": taints}})
    written = await cluster.kubectl("patch", "node", "n", "-p", patch, "-o", "json")
    assert short_gates(json.loads(written.out)) == {"a"}
    await cluster.until("bound", "x")
    await cluster.settle()
    assert (await cluster.gates(), await marks(cluster)) == ({"a"}, 0)
    await cluster.make_ready("x")
    await cluster.held_by()


async def test_a_later_taint_ends_no_hold_and_one_from_birth_excuses_the_agent(cluster):
    cluster.hold_pods("x")
    await cluster.given(rule_doc("up"), bootstrap_doc("a", "up", **WHERE_IT_RUNS))
    await cluster.given(daemon_set_doc("x"))
    await cluster.join("dedicated", taints=[{"key": "dedicated", "effect": "NoSchedule"}])
    await cluster.join("no-pod-yet")
    await cluster.join("unready", up="True")
    await cluster.until("bound", "x", "unready")
    await cluster.kubectl("taint", "node", "no-pod-yet", "unready", "maintenance:NoSchedule")
    for name in ("no-pod-yet", "dedicated"):
        await cluster.report(name, up="True")
    await cluster.counts("up", ready=3)
    await cluster.settle()
    assert await cluster.tainted() == {"no-pod-yet", "unready"}


async def test_a_sick_node_stays_held_and_cordoned_through_a_reboot_and_its_deadline(cluster):
    lenient = {"onDeadline": "Release", "deadlineSeconds": 1, "recheckAfter": ["Reboot"]}
    await cluster.given(rule_doc("a", cordon=True, **lenient))
    await cluster.join(a="True")
    await cluster.machine_reports(bootID="1")
    await cluster.report(a="False")
    await cluster.held_by("a")
    for boot, ready in (("1", "Unknown"), ("2", "True")):
        await cluster.machine_reports(bootID=boot)
        await cluster.report(Ready=ready)
        await cluster.settle()
    await cluster.counts("a", overdue=1)
    assert (await cluster.node())["spec"]["unschedulable"]
    assert cluster.happened("lifted", "a") == []


async def test_a_report_that_came_once_while_we_were_down_over_a_reboot_counts(cluster):
    await cluster.given(rule_doc("a", recheckAfter=["Reboot"]))
    for name in ("reported", "silent"):
        await cluster.join(name, a="True")
        await cluster.machine_reports(name, bootID="1")
    await until_armed(cluster.client)
    await cluster.settle()
    await cluster.stop()
    await cluster.age()
    for name in ("reported", "silent"):
        await cluster.machine_reports(name, bootID="2")
        await cluster.report(name, Ready="True")
    await cluster.report("reported", a="True")
    await cluster.start()
    await cluster.held_by("a", node="silent")
    await cluster.settle()
    assert cluster.happened("tainted", "a", "reported") == []


async def test_a_reimaged_machine_joins(cluster):
    await cluster.given(bootstrap_doc("a"))
    await cluster.join(a="True")
    await cluster.machine_reports(machineID="old")
    await eventually(lambda: marks(cluster), 1)
    await cluster.machine_reports(machineID="new")
    await cluster.report(a="False")
    await cluster.held_by("a")
    (row,) = (await as_json(cluster, "explain", "n"))["gates"]
    assert (row["cause"], await marks(cluster)) == ("Joining", 0)


async def test_a_waiver_runs_from_the_answer_and_is_no_pass(cluster):
    cluster.hold_pods("x")
    await cluster.given(rule_doc("a", agents=["x"]), daemon_set_doc("x"))
    await cluster.join()
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "webhook", "waive", "a", "--node=n", "--for=4s"),
        f"--kubeconfig={cluster.plane.kubeconfig}",
        **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
    )
    await command.stderr.readuntil(b"Go ahead?")
    for _ in range(3):
        await cluster.age()
    answered = time.time()
    said, _ = await command.communicate(b"y\n")
    assert seconds_of(said.split(b"Waived until ")[1][:20].decode()) >= answered + 4

    await cluster.until("lifted", "a")
    # The rule's grace period is five minutes, and this does not wait for as long.
    await cluster.held_by("a")
    assert (await as_json(cluster, "timeline", "n"))["finished"] is False
    assert (await as_json(cluster, "timeline"))["nodes"] == 0


async def test_status_and_explain_name_the_nodes_that_have_the_places(cluster):
    await cluster.given(rule_doc("a"))
    dead, sick, *_ = await cluster.join_many(4, a="True")
    await cluster.report(dead, a="False")
    await cluster.held_by("a", node=dead)
    await cluster.report(dead, Ready="Unknown")
    await cluster.report(sick, a="False")
    await cluster.counts("a", active=1, deferred=1)
    for command in (["status"], ["explain", sick]):
        said = " ".join((await cluster.readiness(*command)).out.split())
        assert f"the places in the budget are taken by {dead} (NotReady)" in said
    await cluster.kubectl("delete", "node", dead)
    await cluster.held_by("a", node=sick)


async def test_a_recheck_can_be_cancelled_whether_it_is_under_way_or_owed(cluster):
    await cluster.given(bootstrap_doc("a", maxDisrupted=1))
    await cluster.join_many(3, a="True")
    await cluster.settle()
    assert (await cluster.readiness("recheck", "a", "--all", "--yes")).code == 0
    await cluster.counts("a", active=1, deferred=2)
    result = await cluster.readiness("recheck", "a", "--all", "--cancel", "--yes")
    assert "Cancelled 3 rechecks" in result.out
    await cluster.counts("a", ready=3)
    await cluster.tainted_count(0)
    assert (await cluster.readiness("recheck", "a", "--all", "--cancel", "--yes")).code == 2


async def test_rules_that_come_and_go_leave_nothing_on_a_node_and_take_nothing_of_a_users(cluster):
    own = {f"{names.OVERDUE_LABEL}-action": "page", f"{names.CORDONED_LABEL}-by": "ada"}
    await cluster.join(labels=POOL, a="True")
    await cluster.patch_node(metadata={"labels": own})
    before = (await cluster.node())["metadata"]
    met = [{"type": "a", "requiredStatus": "True"}]
    for n in range(100):
        await cluster.client.save(paths.RULES, bootstrap_doc(f"r{n}", conditions=met))
    await eventually(lambda: marks(cluster), 100)
    await cluster.client.request("DELETE", paths.RULES, timeout=60)
    await eventually(cluster.rule_names, set())
    await cluster.settle()
    after = (await cluster.node())["metadata"]
    assert (after["labels"], after.get("annotations")) == (before["labels"], None)
