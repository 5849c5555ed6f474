"""`test`, with the real Job controller and scheduler. tests/nodes runs real containers."""

import pytest

from tests.builders import (
    WILDCARD,
    bootstrap_doc,
    burn_in_doc,
    daemon_set_doc,
    pod_doc,
    rule_doc,
    template_doc,
)
from tests.e2e.harness import eventually
from webhook.objects import names


async def said(cluster, *arguments):
    result = await cluster.readiness(*arguments)
    return " ".join((result.out + result.err).split())


async def failed(cluster, node="n"):
    return names.FAILED_LABEL in (await cluster.node(node))["metadata"]["labels"]


async def until_failed(cluster, node="n"):
    await eventually(lambda: failed(cluster, node))


async def job_count(cluster, expected):
    async def count():
        return len(await cluster.jobs())

    await eventually(count, expected)


async def test_a_test_runs_in_its_turn_and_a_pass_opens_the_gate(cluster):
    await cluster.given(template_doc(), rule_doc("up"), burn_in_doc("a", "up"))
    await cluster.join()
    await cluster.settle()
    assert await cluster.jobs() == []
    await cluster.report(up="True")
    await cluster.running_test()
    await cluster.held_by("a")
    await cluster.end_test(0)
    await cluster.held_by()
    await cluster.counts("a", ready=1, failed=0)
    assert len(await cluster.jobs()) == 1


async def test_a_failure_is_a_verdict_that_no_deadline_undoes(cluster):
    await cluster.given(template_doc(), burn_in_doc("a", onDeadline="Release", deadlineSeconds=5))
    await cluster.join()
    await cluster.end_test(3, "GPU 2: ECC error")
    await until_failed(cluster)
    await cluster.counts("a", failed=1, active=0)
    assert "exited with code 3: GPU 2: ECC error" in await cluster.event("TestFailed")
    await cluster.join("later")
    await cluster.running_test("later")
    await until_failed(cluster, "later")
    assert "still ran after 5s" in await cluster.event("TestFailed", "later")
    assert await cluster.gates() == await cluster.gates("later") == {"a"}


async def test_the_commands_tell_of_a_failure_and_a_waiver_only_puts_it_off(cluster):
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await cluster.end_test(3, "\x1b[31m[bold]GPU 2")
    await until_failed(cluster)
    explained = await said(cluster, "explain", "n")
    assert "a: Failed" in explained and "exited with code 3: " in explained
    assert "[bold]GPU 2" in explained and "\x1b" not in explained
    assert "recheck a --node n" in explained and "logs job/a-n-" in explained
    status = await cluster.readiness("status")
    assert (status.code, "a: the test exited with code 3" in status.out) == (1, True)
    assert "has failed the test of a" in await said(cluster, "timeline", "n")
    await cluster.counts("a", failed=1)
    columns, row = (await cluster.kubectl("get", "nrr")).out.splitlines()
    assert row[columns.index("FAILED")] == "1"

    await said(cluster, "waive", "a", "--node", "n", "--for", "1h", "--yes")
    await cluster.held_by()
    assert not await failed(cluster)
    (waiver,) = await cluster.rule_names() - {"a"}
    await cluster.kubectl("delete", "nrr", waiver)
    await until_failed(cluster)
    assert (await cluster.gates(), len(await cluster.jobs())) == ({"a"}, 1)


async def test_a_failed_test_runs_again_only_when_something_has_changed(cluster):
    await cluster.given(template_doc(), rule_doc("up"), burn_in_doc("a", "up"))
    await cluster.join(up="True")
    await cluster.machine_reports(bootID="first")

    async def upstream_recovers():
        await cluster.report(up="False")
        await cluster.held_by("up", "a")
        await cluster.report(up="True")

    async def ended():
        return ["Failed" in str(job["status"].get("conditions")) for job in await cluster.jobs()]

    changes = [
        lambda: said(cluster, "recheck", "a", "--node", "n", "--yes"),
        lambda: cluster.machine_reports(bootID="second"),
        upstream_recovers,
        lambda: cluster.given(template_doc(image="example.com/mended")),
    ]
    for count, change in enumerate(changes, 1):
        await cluster.end_test(1)
        await until_failed(cluster)
        await cluster.edit("a", deadlineSeconds=1000 + count)
        await cluster.settle()
        await eventually(ended, [True] * count)
        await change()
    await cluster.end_test(0)
    await cluster.held_by()
    assert not await failed(cluster)
    assert not cluster.happened("tainted", "a"), "it was open in between"


async def test_a_failed_node_keeps_no_pod_gated_as_that_would_stop_a_rollout(cluster):
    await cluster.given(template_doc(), burn_in_doc("a"), rule_doc("b", "a", agents=["x"]))
    await cluster.given(daemon_set_doc("x", WILDCARD))
    await cluster.join()
    await cluster.until("gated", "x")
    await cluster.end_test(1)
    await cluster.until("bound", "x")
    assert await cluster.gates() == {"a", "b"}


async def test_a_new_node_of_the_same_name_inherits_no_verdict(cluster):
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await cluster.end_test(0)
    await cluster.held_by()
    await cluster.kubectl("delete", "node", "n")
    await cluster.join()
    await cluster.running_test()
    assert await cluster.gates() == {"a"}
    await cluster.kubectl("delete", "node", "n")
    await job_count(cluster, 1)


@pytest.mark.parametrize("exit_code", [0, 1])
async def test_no_test_runs_twice_though_the_leader_dies_at_every_step(cluster, exit_code):
    async def new_leader():
        await cluster.stop()
        await cluster.product.scale_up(1)
        await cluster.leader()
        await cluster.settle()

    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await new_leader()
    await cluster.running_test()
    await new_leader()
    await cluster.stop()
    await cluster.end_test(exit_code)
    await new_leader()
    await new_leader()
    assert (await failed(cluster), bool(await cluster.gates())) == (bool(exit_code),) * 2
    assert (len(await cluster.jobs()), len(cluster.pods("burn-in"))) == (1, 1)


async def test_a_missing_right_or_template_is_the_fault_of_the_rule(cluster):
    await cluster.kubectl("create", "namespace", "burn")
    try:
        warnings = await cluster.given(burn_in_doc("a", namespace="burn", deadlineSeconds=1))
        assert "until we may run tests in burn" in warnings
        await cluster.join()
        await cluster.reason("a", "MissingRights")
        command = (await cluster.rule("a"))["status"]["conditions"][0]["message"].split("Run: ")[1]
        assert command in await said(cluster, "explain", "n")
        await cluster.kubectl(*command.split()[1:])
        await cluster.reason("a", "MissingPodTemplate")
        await cluster.given(template_doc("burnin", namespace="burn"))
        assert 'Did you mean "burnin"?' in await said(cluster, "explain", "n")
        await cluster.counts("a", active=1, overdue=1)
        assert names.OVERDUE_LABEL not in (await cluster.node())["metadata"]["labels"]
        await cluster.edit("a", deadlineSeconds=600)
        await cluster.given(template_doc(namespace="burn"))
        await cluster.end_test(0)
        await cluster.held_by()
    finally:
        await cluster.kubectl("delete", "namespace", "burn", "--wait=false")


async def test_working_nodes_are_tested_only_when_asked_and_busy_ones_are_not_blamed(cluster):
    def whole_node(document):
        spec = document.get("template", document)["spec"]
        spec["containers"][0]["resources"] = {"requests": {"cpu": "60"}}
        return document

    for name in ("busy", "idle", "other"):
        await cluster.join(name)
    await cluster.given(whole_node(pod_doc("training", nodeName="busy")))
    await cluster.age()
    rule = burn_in_doc("a", maxDisrupted=1, deadlineSeconds=600)
    await cluster.given(whole_node(template_doc()), rule)
    await cluster.counts("a", ready=3)
    assert await cluster.jobs() == []

    weekly = ("recheck", "a", "--all", "--idle", "--older-than", "7d", "--yes")
    assert "running on 1 of them" in await said(cluster, "recheck", "a", "--all", "--dry-run")
    assert "on 2 nodes" in await said(cluster, *weekly)
    await cluster.tainted_count(1)
    (first,) = await cluster.tainted()
    (second,) = {"idle", "other"} - {first}
    assert f"budget are taken by {first}" in await said(cluster, "explain", second)
    await cluster.end_test(0, node=first)
    await cluster.end_test(1, node=second)
    await until_failed(cluster, second)
    assert "No node is due" in await said(cluster, *weekly)
    assert "A failed test stands" in await said(cluster, "recheck", "a", "--all", "--cancel")

    await cluster.edit("a", maxDisrupted=2, deadlineSeconds=1)
    await said(cluster, "recheck", "a", "--node", "busy", "--yes")
    await cluster.counts("a", active=1, overdue=1)

    async def named():
        return "no room beside default/training" in await said(cluster, "status")

    await eventually(named)
    assert names.OVERDUE_LABEL not in (await cluster.node("busy"))["metadata"]["labels"]
    await said(cluster, "recheck", "a", "--all", "--cancel", "--yes")
    await job_count(cluster, 2)
    assert await cluster.tainted() == {second}


async def test_a_daemonset_on_a_go_signal_and_a_users_own_reporter_are_told_what_they_lack(cluster):
    on_signal = daemon_set_doc("x", nodeSelector={names.go_signal("a"): "true"})
    rules = rule_doc("up"), bootstrap_doc("a", "up", agents=["x"], maxDisrupted=1)
    await cluster.given(*rules, bootstrap_doc("b", maxDisrupted=1), on_signal)
    await cluster.tolerates("x", "a", "b")
    for name in ("m", "n"):
        await cluster.join(name, up="True", b="True")
        await cluster.held_by(node=name)
    cluster.hold_pods("x")
    await eventually(lambda: cluster.pods("x"), [])
    for name in ("m", "n"):
        await said(cluster, "recheck", "a", "--node", name, "--yes")
        await cluster.held_by("a", node="m")
    explained = await said(cluster, "explain", "n")
    assert "taken by m" in explained and "Label the node" not in explained
    await said(cluster, "recheck", "b", "--node", "n", "--yes")
    await cluster.held_by("b")
    assert "with a new lastHeartbeatTime" in await said(cluster, "explain", "n")
