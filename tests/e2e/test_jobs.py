"""Making and deleting the Jobs of tests, while other things get in the way."""

import asyncio

import pytest

from tests.builders import burn_in_doc, pod_spec, template_doc
from tests.e2e.harness import ALLOW_TESTS, eventually
from tests.e2e.proxy import failure
from webhook.cluster import paths
from webhook.objects import names

JOBS = paths.within(paths.JOBS, "tests")
QUOTAS = "/api/v1/namespaces/tests/resourcequotas"


async def uids(cluster):
    return [each["metadata"]["uid"] for each in await cluster.jobs()]


async def until_gone(cluster):
    await eventually(cluster.jobs, [])
    await eventually(lambda: cluster.pods("burn-in"), [])


@pytest.fixture
async def forbid(cluster):
    """Sets a quota of none. No quota controller runs, so this writes the status too."""

    async def forbid(resource):
        hard = {resource: "0"}
        await cluster.client.save(QUOTAS, {"metadata": {"name": "none"}, "spec": {"hard": hard}})
        await cluster.client.patch(
            f"{QUOTAS}/none/status", {"status": {"hard": hard, "used": hard}}
        )

    yield forbid
    await cluster.client.request("DELETE", QUOTAS)


async def test_a_lost_answer_and_a_conflict_leave_one_job(cluster, proxy):
    watch_may_go_on = asyncio.Event()

    async def intercept(request):
        if request.path == JOBS and "watch" in request.query:
            await watch_may_go_on.wait()
        elif request.method == "POST" and request.path == JOBS and not await cluster.jobs():
            await cluster.client.save(JOBS, await request.json())
            return failure(504)
        return None

    proxy.intercept = intercept
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await eventually(lambda: len(proxy.requests("POST", JOBS)) >= 3)
    [first] = await uids(cluster)
    watch_may_go_on.set()
    await cluster.end_test(0)
    await cluster.held_by()
    assert await uids(cluster) == [first]


async def test_a_job_that_is_deleted_before_the_watch_shows_it_is_made_again(cluster, proxy):
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.settle()
    proxy.silence("/jobs")
    await cluster.join()
    await cluster.running_test()
    [first] = await uids(cluster)
    await cluster.kubectl("delete", "jobs", "--all", "--namespace=tests")
    await proxy.expire("/jobs")

    async def is_another():
        return await uids(cluster) not in ([], [first])

    await eventually(is_another)


@pytest.mark.parametrize("has_passed", [False, True])
async def test_a_deleted_job_is_no_verdict_and_runs_again(cluster, has_passed):
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await cluster.running_test()
    await cluster.stop()
    if has_passed:
        await cluster.end_test(0)
    await cluster.kubectl("delete", "jobs", "--all", "--namespace=tests")
    await until_gone(cluster)
    await cluster.start()
    await cluster.running_test()
    await cluster.held_by("a")
    await cluster.end_test(0)
    await cluster.held_by()


async def test_a_job_that_hangs_is_deleted_and_the_verdict_stays(cluster):
    await cluster.given(template_doc(), burn_in_doc("a", deadlineSeconds=2))
    await cluster.join()
    await cluster.running_test()
    await until_gone(cluster)
    await cluster.settle()
    await cluster.counts("a", failed=1)
    assert await cluster.jobs() == []


@pytest.mark.parametrize("what", ["node/n", "nodereadinessrule/a"])
async def test_an_unfinished_job_goes_with_its_node_or_rule_and_no_other_does(cluster, what):
    pod = {"spec": pod_spec(restartPolicy="Never")}
    theirs = {"metadata": {"name": "theirs", "labels": {names.TEST_LABEL: "a"}}}
    await cluster.client.save(JOBS, {**theirs, "spec": {"suspend": True, "template": pod}})
    kept = await uids(cluster)
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await cluster.running_test()
    # With the orphan policy, the garbage collector does not do it for us.
    await cluster.kubectl("delete", what, "--cascade=orphan", "--wait=false")
    await eventually(lambda: uids(cluster), kept)
    await eventually(lambda: cluster.pods("burn-in"), [])


async def test_a_quota_that_refuses_the_pod_only_delays_the_test(cluster, forbid):
    await forbid("pods")
    await cluster.given(template_doc(), burn_in_doc("a", deadlineSeconds=1))
    await cluster.join()
    await cluster.counts("a", active=1, overdue=1, failed=0)
    assert names.OVERDUE_LABEL not in (await cluster.node())["metadata"]["labels"]
    assert (len(await cluster.jobs()), cluster.pods("burn-in")) == (1, [])
    cluster.kubelets.outcome = lambda pod: (0, "")
    await cluster.edit("a", deadlineSeconds=600)
    await cluster.client.request("DELETE", QUOTAS)
    await cluster.held_by()


async def test_a_refused_job_is_in_the_status_only_while_a_node_needs_it(cluster, forbid):
    await forbid("count/jobs.batch")
    await cluster.given(template_doc(), burn_in_doc("a"))
    [sound] = (await cluster.rule("a"))["status"]["conditions"]
    await cluster.join()
    await cluster.reason("a", "JobRefused")
    await cluster.kubectl("delete", "node", "n")
    await cluster.reason("a", sound["reason"])


async def test_missing_rights_are_logged_once_and_asked_for_ever_less_often(cluster, proxy):
    await cluster.kubectl("delete", "rolebinding", "--namespace=tests", f"{names.APP}-tests")
    try:
        await cluster.given(template_doc(), burn_in_doc("a"))
        await cluster.join()
        await cluster.reason("a", "MissingRights")
        proxy.log.clear()
        await eventually(lambda: len(proxy.requests("GET", JOBS)) >= 6)
        *_, one, another = proxy.requests("GET", JOBS)
        assert another - one > 1
        assert cluster.product.replicas[0].process.log.read_text().count(f"{JOBS} failed") == 1
    finally:
        await cluster.kubectl(*ALLOW_TESTS.split())
    await cluster.end_test(0)
    await cluster.held_by()
