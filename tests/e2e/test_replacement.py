"""`onFailure: Replace`, under the shipped rights. tests/karpenter has a real owner of the nodes."""

import pytest

from tests.builders import WILDCARD, burn_in_doc, node_doc, pod_doc, rule_doc, template_doc
from tests.e2e.harness import eventually
from tests.e2e.proxy import failure
from tests.e2e.replacing import allowance, outlook_says, request_of, set_rights
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.cluster.nodes import read_node
from webhook.cluster.watch import Watch
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.stored_record import write_record
from webhook.objects.wire import timestamp

REPLACING = rule_doc("a", onFailure="Replace", deadlineSeconds=1, maxDisrupted="100%")
KARPENTERS = {"finalizers": [names.KARPENTER_FINALIZER]}


@pytest.fixture(autouse=True)
async def asked(cluster):
    """The nodes that ever had the condition. None may have it while it is open."""
    ever, while_open = set(), set()

    def changed(_, node):
        if node and node.replacement_requested:
            ever.add(node.name)
            while_open.update([] if node.taints else [node.name])

    await set_rights(cluster, True)
    watch = Watch(cluster.client, paths.NODES, Node.decode)
    watch.listeners.append(changed)
    await watch.catch_up()
    yield ever
    watch.stop()
    for name in watch.items:
        await cluster.patch_node(name, metadata={"finalizers": None})
    await set_rights(cluster, False)
    assert while_open == set()


async def requested(cluster, *nodes, expected=True):
    async def found():
        return {bool(request_of(await cluster.node(name))) for name in nodes}

    await eventually(found, {expected})


async def is_deleted(cluster, name="n"):
    return "deletionTimestamp" in (await cluster.node(name))["metadata"]


async def test_a_failed_node_is_held_without_the_rights_and_replaced_with_them(cluster):
    await set_rights(cluster, False)
    await cluster.given(template_doc(), burn_in_doc("a", onFailure="Replace"))
    await cluster.reason("a", "MissingRights")
    assert "replacement.enabled" in (await cluster.rule("a"))["status"]["conditions"][0]["message"]
    for name in ("n", "karpenters", "kept"):
        await cluster.join(name)
    await cluster.patch_node("karpenters", metadata=KARPENTERS)
    kept = {**KARPENTERS, "annotations": {names.DO_NOT_DISRUPT: "true"}}
    await cluster.patch_node("kept", metadata=kept)
    await cluster.end_test(3, "ECC error")
    await cluster.counts("a", failed=1)
    await allowance(cluster, 3)

    await set_rights(cluster, True)
    await requested(cluster, "n")
    condition = request_of(await cluster.node())
    assert (condition["status"], condition["reason"]) == ("True", "TestFailed")
    assert "code 3: ECC error" in await cluster.event("ReplacementRequested")
    await cluster.end_test(1, node="kept")
    await cluster.end_test(1, node="karpenters")
    await eventually(lambda: is_deleted(cluster, "karpenters"))
    await cluster.counts("a", failed=3)
    await eventually(lambda: cluster.metric("pending_work", kind="Replacement"), 0)
    await allowance(cluster, 1, "n", "karpenters")
    assert not (await is_deleted(cluster) or await is_deleted(cluster, "kept"))
    assert request_of(await cluster.node("kept")) is None
    assert await cluster.metric("replacements_left", rule="a") == 1
    assert await cluster.metric("replacements_total", rule="a") == 2

    await cluster.patch_node("kept", metadata={"annotations": {names.DO_NOT_DISRUPT: None}})
    await eventually(lambda: is_deleted(cluster, "kept"))


async def test_the_allowance_runs_out_and_comes_back_by_a_pass_or_an_edit(cluster, asked):
    await cluster.given(REPLACING)
    await cluster.join_many(6)
    await outlook_says(cluster, "3 not replaced, as the allowance is used up")
    await eventually(lambda: len(asked), 3)
    await cluster.join("good", a="True")
    await outlook_says(cluster, "2 not replaced")
    await eventually(lambda: len(asked), 4)
    await cluster.edit("a", deadlineSeconds=2)
    await eventually(lambda: len(asked), 6)
    await outlook_says(cluster, "")
    stored = (await cluster.rule("a"))["status"]["replacements"]
    assert (stored["left"], len(stored["nodes"])) == (1, 6)
    await cluster.report("n000", a="True")
    await allowance(cluster, 2, *(each["name"] for each in stored["nodes"]))


async def test_the_request_is_taken_back_before_the_node_opens(cluster):
    await cluster.given(rule_doc("a", deadlineSeconds=1))
    for name in ("passes", "waived", "exempt"):
        await cluster.join(name)
    await cluster.counts("a", overdue=3)
    assert "will ask at once to replace up to 3 new nodes" in await cluster.given(REPLACING)
    await requested(cluster, "passes", "waived", "exempt")
    await cluster.report("passes", a="True")
    await cluster.readiness("waive", "a", "--node=waived", "--for=1h", "--yes")
    await cluster.patch_node("exempt", metadata={"labels": {names.EXEMPT_LABEL: "true"}})
    await cluster.tainted_count(0)

    await cluster.join()
    await requested(cluster, "n")
    await cluster.edit("a", onFailure="Hold")
    await requested(cluster, "n", expected=False)
    assert "replacements_left{" not in (await (await cluster.leader()).ask("/metrics"))[1]
    await cluster.edit("a", onFailure="Replace")
    await requested(cluster, "n")
    await cluster.client.request("DELETE", paths.of(paths.RULES, "a"))
    await cluster.held_by()


async def test_no_node_that_has_been_open_is_replaced(cluster, asked):
    async def recreate(name, annotations=None):
        await cluster.client.request("DELETE", paths.of(paths.NODES, name))
        await cluster.join(name, annotations=annotations)

    async def with_record_an_hour_old(name):
        record = write_record((node := await read_node(cluster.client, name)).record)
        return {names.RECORD: record.replace(f'"born":{node.record.born}', f'"born":{an_hour_ago}')}

    an_hour_ago = int(cluster.client.clock.now()) - 3600
    await cluster.given(rule_doc("a", recheckAfter=["Reboot"], maxDisrupted="100%"))
    worked = ["typo", "rebooted", "lost", "restored", "reregistered"]
    for name in (*worked, "waived"):
        await cluster.join(name)
        await cluster.machine_reports(name, bootID="1")
    backup = await with_record_an_hour_old("restored")
    for name in worked:
        await cluster.report(name, a="True")
    waiver = rule_doc("w", key="a", priority=1, suspend=True)
    waiver["spec"]["nodeSelector"] = {"matchLabels": {"kubernetes.io/hostname": "waived"}}
    await cluster.given(waiver)
    await cluster.tainted_count(0)
    await cluster.given(pod_doc("job", WILDCARD, nodeName="reregistered"))
    await cluster.age()

    await cluster.client.request("DELETE", paths.of(paths.RULES, "w"))
    await cluster.machine_reports("rebooted", bootID="2")
    await cluster.held_by("a", node="rebooted")
    await recreate("restored", backup)
    await recreate("reregistered")
    unrecorded = node_doc("unrecorded")
    unrecorded["status"]["conditions"][0]["lastTransitionTime"] = timestamp(an_hour_ago)
    await cluster.kubelets.register(unrecorded)
    typo = [{"type": "typo", "requiredStatus": "True"}]
    await cluster.edit("a", conditions=typo)
    await cluster.tainted_count(7)
    await cluster.patch_node("lost", metadata={"annotations": {names.RECORD: None}})
    everyone = [*worked, "waived", "unrecorded"]
    for name in everyone:
        await cluster.patch_node(name, metadata=KARPENTERS)
    await cluster.edit("a", onFailure="Replace", deadlineSeconds=1)
    await cluster.join("new")
    await cluster.counts("a", overdue=8)
    assert "default/job" in await cluster.event("NotReplaced", "reregistered")
    await cluster.kubectl("delete", "pod", "job")
    await cluster.report("reregistered", Ready="True")
    await cluster.settle()
    await allowance(cluster, 2, "new")
    assert asked == {"new"}
    assert not any([await is_deleted(cluster, name) for name in everyone])


async def test_a_leader_that_is_killed_at_each_step_spends_once(cluster, proxy):
    steps = {
        "pay": lambda request, body: (
            b'"name":"n"' in body.replace(b" ", b"") and request.path.endswith("/a/status")
        ),
        "ask": lambda request, body: request.path.endswith("/nodes/n/status"),
        "delete": lambda request, body: request.method == "DELETE" and "/nodes/" in request.path,
    }
    reached = []

    async def intercept(request):
        return (
            (reached.append(step) or failure(503))
            if steps[step](request, await request.read())
            else None
        )

    async def next_leader():
        await cluster.stop()
        cluster.product.launch(kubeconfig=proxy.kubeconfig)
        await cluster.product.scale_up(1)

    step, proxy.intercept = "pay", intercept
    await cluster.given(REPLACING)
    await cluster.join()
    await cluster.patch_node(metadata=KARPENTERS)
    for step in steps:
        await eventually(lambda step=step: step in reached)
        await cluster.stop()
        await (allowance(cluster, 3) if step == "pay" else allowance(cluster, 2, "n"))
        assert bool(request_of(await cluster.node())) == (step == "delete")
        assert not await is_deleted(cluster)
        await next_leader()
    proxy.intercept = None
    await eventually(lambda: is_deleted(cluster))
    await next_leader()
    await cluster.settle()
    await allowance(cluster, 2, "n")


async def test_cleanup_takes_the_request_back_and_deletes_unfinished_tests(cluster):
    await cluster.given(template_doc(), burn_in_doc("a", onFailure="Replace"))
    await cluster.join()
    await cluster.end_test(1)
    await requested(cluster, "n")
    await cluster.kubectl("wait", "-n", "tests", "--for=condition=Failed", "jobs", "--all")
    (finished,) = await cluster.jobs()
    await cluster.join("testing")
    await cluster.running_test("testing")
    try:
        result = await cluster.readiness("cleanup", "--yes")
        assert result.code == 0, result.err
        said = result.out + result.err
        assert "request to replace 1 node" in said and "delete 1 unfinished test Job" in said
        assert (await cluster.tainted(), request_of(await cluster.node())) == (set(), None)
        assert [job["metadata"]["uid"] for job in await cluster.jobs()] == [
            finished["metadata"]["uid"]
        ]
    finally:
        await cluster.stop()
        await cluster.kubectl("apply", "-f", MANIFESTS / "install.yaml")
        await cluster.start()
