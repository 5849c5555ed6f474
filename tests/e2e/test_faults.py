"""Staying right while replicas, certificates and the API server come and go."""

import asyncio
import itertools
import signal

from tests.builders import rule_doc, taint
from tests.e2e.harness import LEASE, cluster_on, eventually, short_gates
from tests.e2e.load import joining
from tests.e2e.proxy import failure, is_watch
from webhook.cluster import paths, watch
from webhook.cluster.client import connect
from webhook.cluster.lease import DURATION_SECONDS
from webhook.objects import names

NODE = paths.of(paths.NODES, "n")


async def test_a_rolling_restart_misses_no_node_and_hands_the_lease_over(cluster):
    """kubernetes 127335."""
    await cluster.given(rule_doc("a"))
    async with joining(cluster, "a"):
        leader = await cluster.leader()
        for old in sorted(cluster.product.replicas, key=lambda each: each is not leader):
            await cluster.product.launch().until_ready()
            holder = (await cluster.client.get(LEASE))["spec"]["holderIdentity"]
            leads = old is await cluster.leader()
            old.process.send(signal.SIGTERM)

            async def handed_over(holder=holder):
                return (await cluster.client.get(LEASE))["spec"]["holderIdentity"] not in (
                    "",
                    holder,
                )

            if leads:
                # Sooner than the Lease could have lapsed.
                await eventually(handed_over, seconds=DURATION_SECONDS / 2)
            await eventually(lambda old=old: old.process.exit_code, 0)


async def test_a_frozen_leader_is_replaced_and_does_no_harm_on_waking(cluster):
    await cluster.given(rule_doc("a", maxDisrupted=2), rule_doc("b", select={"pool": "new"}))
    nodes = await cluster.join_many(6, a="True")
    await cluster.join(labels={"pool": "new"})
    frozen = await cluster.leader()
    frozen.process.send(signal.SIGSTOP)
    try:
        for node in nodes:
            await cluster.report(node, a="False")
        await cluster.counts("a", active=2, deferred=4)
        # On waking, it first reads a report that would release the node under the rule it knows.
        await eventually(lambda: frozen.ready, False)
        await eventually(
            lambda: edited(cluster, "b", conditions=[{"type": "z", "requiredStatus": "True"}])
        )
        await cluster.seen("b")
        await cluster.report(b="True")
    finally:
        frozen.process.send(signal.SIGCONT)
    await frozen.until_ready()
    assert await cluster.leader() is not frozen
    await cluster.settle()
    assert len(await cluster.tainted()) == 3
    assert [
        each for each in cluster.timeline.moments if each.what == "lifted" and each.subject in "ab"
    ] == []


async def edited(cluster, name, **spec):
    """A connection that the API server kept to a frozen replica fails the first tries."""
    return not (await asyncio.gather(cluster.edit(name, **spec), return_exceptions=True))[0]


async def test_a_killed_leader_is_replaced(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    (await cluster.leader()).process.kill()
    await cluster.report(a="True")
    await cluster.held_by()


async def forget_requests(cluster, proxy):
    """The leader may have opened the node itself, had the backstop's policy just changed."""
    await cluster.settle()
    proxy.log.clear()


async def test_a_change_between_our_read_and_our_write_survives(cluster, proxy):
    """NRC 292."""
    theirs, later = ({"key": key, "effect": "NoSchedule"} for key in ("theirs", "later"))
    await cluster.given(rule_doc("a"))
    await cluster.join(taints=[theirs])
    await forget_requests(cluster, proxy)

    async def get_in_first(request):
        if (request.method, request.path) == ("PATCH", NODE):
            proxy.intercept = None
            await cluster.patch_node(spec={"taints": [taint("a"), later]})

    proxy.intercept = get_in_first
    await cluster.report(a="True")
    await cluster.held_by()
    assert (await cluster.node())["spec"]["taints"] == [later]
    assert len(proxy.requests("PATCH", NODE)) == 2


async def test_a_replica_is_not_ready_and_takes_no_review_until_it_has_the_rules(cluster, proxy):
    """NRC 253."""
    await cluster.given(rule_doc("a"))
    await cluster.stop()

    async def withhold_rules(request):
        return failure(500) if request.path == paths.RULES else None

    proxy.intercept = withhold_rules
    replica = cluster.product.launch(kubeconfig=proxy.kubeconfig)
    await eventually(lambda: replica.ask("/readyz"), (503, "filling the caches\n"))
    assert (await replica.ask("/healthz"))[0] == 200
    assert short_gates(await cluster.join()) == set()
    proxy.intercept = None
    await cluster.held_by("a")


async def test_retry_after_is_honoured_and_errors_are_outlasted(cluster, proxy):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await forget_requests(cluster, proxy)
    faults = [failure(429, **{"Retry-After": "2"}), failure(500), failure(500)]

    async def fail_writes(request):
        return (
            faults.pop(0) if faults and (request.method, request.path) == ("PATCH", NODE) else None
        )

    proxy.intercept = fail_writes
    await cluster.report(a="True")
    await cluster.held_by()
    gaps = [b - a for a, b in itertools.pairwise(proxy.requests("PATCH", NODE))]
    assert len(gaps) == 3
    assert gaps[0] >= 1.99
    assert min(gaps) > 0.1


async def test_one_failing_node_delays_no_other_and_is_reported(cluster, proxy):
    await cluster.given(rule_doc("a"))
    others = await cluster.join_many(20, "other")
    await cluster.join()

    async def fail_one(request):
        return failure(500) if (request.method, request.path) == ("PATCH", NODE) else None

    proxy.intercept = fail_one
    for node in ("n", *others):
        await cluster.report(node, a="True")
    await eventually(cluster.tainted, {"n"})
    assert "injected fault" in await cluster.event("WriteFailed")
    assert await cluster.metric("write_failures_total", kind="Node") >= 3
    assert await cluster.metric("failures_total", rule="a", reason="RemoveTaintError") >= 3
    proxy.intercept = None
    await cluster.held_by()


async def test_a_silent_watch_is_noticed(cluster, proxy):
    """nolar/kopf 810."""
    await cluster.given(rule_doc("a"))
    await cluster.join()
    proxy.silence("/nodes")
    await cluster.report(a="True")
    await cluster.held_by()


async def test_a_watch_that_is_cut_short_resumes_without_a_pause(cluster, proxy, monkeypatch):
    pauses = []
    monkeypatch.setattr(watch, "backoff", lambda *_, **__: pauses.append(1) or 0)
    proxy.brief = True
    async with connect(str(proxy.kubeconfig)) as client:
        nodes = watch.Watch(client, paths.NODES, watch.Unstructured.decode)
        await nodes.catch_up()
        joined = await cluster.join_many(16)
        await eventually(lambda: sorted(nodes.items), joined)
        nodes.stop()
    assert pauses == []


async def test_an_expired_watch_lists_again_and_forgets_what_was_deleted(cluster, proxy):
    """kubernetes-client/python-base 57."""
    await cluster.given(rule_doc("a"))
    await cluster.join_many(2)
    await cluster.counts("a", selected=2)

    async def no_new_watch(request):
        return failure(410) if is_watch(request, "/nodes") else None

    proxy.intercept = no_new_watch
    proxy.silence("/nodes")
    await cluster.kubectl("delete", "node", "n000")
    await proxy.expire("/nodes")
    await cluster.counts("a", selected=1)


async def test_a_rotated_token_needs_no_restart(cluster, proxy):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    (replica,) = cluster.product.replicas
    file = cluster.plane.folder / "proxied.token"
    old = file.read_text()
    file.write_text(
        (await cluster.kubectl("create", "token", names.APP, "-n", names.NAMESPACE)).out.strip()
    )

    async def revoke(request):
        return failure(401) if old in request.headers["Authorization"] else None

    proxy.intercept = revoke
    await cluster.report(a="True")
    await cluster.held_by()
    assert cluster.product.replicas == [replica]


async def test_an_api_server_restart_is_outlasted_alive(plane):
    async with cluster_on(plane) as cluster:
        await cluster.start()
        await cluster.given(rule_doc("a"))
        assert short_gates(await cluster.join()) == {"a"}
        replicas = cluster.product.replicas
        plane.api_server.kill()
        await eventually(lambda: cluster.metric("leader"), 0)
        assert [(await each.ask("/healthz"))[0] for each in replicas] == [200, 200]
        plane.api_server.start()
        await plane.until_ready()
        await cluster.report(a="True")
        await cluster.held_by()
        await cluster.product.scale_up(2)
        assert short_gates(await cluster.join("later")) == {"a"}
        assert cluster.product.replicas == replicas
