"""Every check that nothing happened rests on `settle`, and so on the gauges that it reads."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.builders import daemon_set_doc, rule_doc
from tests.e2e.harness import eventually
from tests.e2e.outstanding import outstanding
from tests.e2e.proxy import failure
from webhook.cluster import paths

WRITE = ("PATCH", paths.of(paths.NODES, "n"))


@asynccontextmanager
async def settling(cluster):
    """`settle` must wait for as long as the block runs, and return after it."""
    task = asyncio.create_task(cluster.settle())
    try:
        yield task
        await task
    finally:
        task.cancel()


async def still_waits(task, cluster, reason):
    """Each look takes as long as one of `settle`'s own, so it has had many chances to return."""
    for _ in range(10):
        await eventually(lambda: outstanding(cluster), [reason])
    return not task.done()


async def test_settle_waits_for_a_slow_write_though_a_later_one_has_ended(cluster, proxy):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await cluster.join("later")
    let_through = asyncio.Event()

    async def delay(request):
        if (request.method, request.path) == WRITE:
            await let_through.wait()

    proxy.intercept = delay
    await cluster.report(a="True")
    async with settling(cluster) as task:
        # Waiting for the leader's answer to a later change proves nothing about the earlier one.
        await cluster.report("later", a="True")
        await cluster.held_by(node="later")
        assert await cluster.gates() == {"a"}
        assert await still_waits(task, cluster, "work is pending on a Node")
        let_through.set()
    assert cluster.happened("lifted", "a")


@pytest.mark.parametrize(
    ("collection", "change"),
    [
        (paths.NODES, ["delete", "node", "spare"]),
        (paths.RULES, ["annotate", "nrr", "a", "changed=yes"]),
        (paths.DAEMON_SETS, ["annotate", "-n", "agents", "ds", "x", "changed=yes"]),
        (paths.within(paths.PODS, "agents"), ["annotate", "-n", "agents", "pods", "--all", "a=b"]),
    ],
    ids=["node deleted", "rule", "DaemonSet", "pod"],
)
async def test_settle_waits_for_a_watch_that_is_behind(cluster, proxy, collection, change):
    await cluster.given(rule_doc("a", agents=["x"]))
    await cluster.given(daemon_set_doc("x", nodeSelector={"pool": "gpu"}))
    await cluster.join("spare", labels={})
    await cluster.join()
    await cluster.held_by()
    await cluster.settle()
    proxy.silence(collection)
    await cluster.kubectl(*change)
    async with settling(cluster) as task:
        assert await still_waits(task, cluster, f"the leader is behind on {collection}")
        await proxy.expire(collection)


async def test_settle_returns_while_one_write_keeps_failing(cluster, proxy):
    await cluster.given(rule_doc("a"))
    await cluster.join()

    async def fail(request):
        return failure(500) if (request.method, request.path) == WRITE else None

    proxy.intercept = fail
    await cluster.report(a="True")
    await cluster.settle()
    assert proxy.requests(*WRITE)
    assert await cluster.gates() == {"a"}
