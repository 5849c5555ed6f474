"""`test`, with the real Job controller and scheduler. tests/nodes runs real containers."""

from tests.builders import burn_in_doc, rule_doc, template_doc
from tests.e2e.harness import eventually
from webhook.objects import names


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
