"""The pod cache, against a real API server."""

import asyncio

import pytest

from tests.builders import pod_doc, toleration
from tests.e2e.harness import eventually
from webhook.cluster import client, paths
from webhook.cluster.pods import PodCache

PODS = paths.within(paths.PODS, "default")
X, Y = "default/x", "default/y"


class Bench:
    def __init__(self, admin, ours):
        self.admin, self.cache = admin, PodCache(ours)
        self.nodes, self.tolerations, self.coverage = [], [], []
        self.cache.node_listeners.append(self.nodes.append)
        self.cache.toleration_listeners.append(self.tolerations.append)
        self.cache.coverage_listeners.append(lambda: self.coverage.append(self.placed()))

    def placed(self):
        return {key: sorted(pod.node for pod in pods) for key, pods in self.cache.pods.items()}

    async def follow(self, *keys):
        self.cache.follow(set(keys))
        await self.cache.filled()

    async def add(self, owner, node, kind="DaemonSet"):
        pod = pod_doc(f"{owner}-{node}", nodeName=node)
        reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner}
        pod["metadata"]["ownerReferences"] = [{**reference, "controller": True}]
        await self.admin.save(PODS, pod)

    async def tolerate(self, name):
        pod = await self.admin.get(f"{PODS}/{name}")
        pod["spec"].setdefault("tolerations", []).append(toleration("a", "NoExecute"))
        await self.admin.save(PODS, pod)


@pytest.fixture
async def bench(api, proxy):
    await api.admin.request("DELETE", PODS, {"gracePeriodSeconds": 0})
    async with client.connect(str(proxy.kubeconfig)) as ours:
        yield (bench := Bench(api.admin, ours))
        bench.cache.follow(set())


async def test_a_daemon_set_appears_only_with_all_its_pods(bench, proxy, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    for node in "abc":
        await bench.add("x", node)
    halfway = []

    async def look(request):
        if "continue" in request.query:
            bench.cache.follow({X})
            halfway.append(bench.placed())

    proxy.intercept = look
    await bench.follow(X)
    assert (halfway, bench.coverage, bench.nodes) == ([{}], [{X: ["a", "b", "c"]}], [])


async def test_a_second_daemon_set_of_a_namespace_is_known_at_once(bench):
    await bench.add("x", "a")
    await bench.add("y", "b")
    await bench.add("y", "c", kind="ReplicaSet")
    await bench.follow(X)
    bench.cache.follow({X, Y})
    assert bench.placed() == {X: ["a"], Y: ["b"]}
    bench.cache.follow({Y})
    assert bench.coverage == [{X: ["a"]}, {X: ["a"], Y: ["b"]}, {Y: ["b"]}]


async def test_only_a_change_that_a_rule_can_see_wakes_the_pods_node(bench):
    for node in ("annotated", "readied", "orphaned", "deleted"):
        await bench.add("x", node)
    await bench.follow(X)
    await bench.add("y", "unfollowed")
    await bench.admin.patch(f"{PODS}/x-annotated", {"metadata": {"annotations": {"a": "b"}}})
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    await bench.admin.patch(f"{PODS}/x-readied/status", ready)
    await bench.admin.patch(f"{PODS}/x-orphaned", {"metadata": {"ownerReferences": None}})
    await bench.admin.request("DELETE", f"{PODS}/x-deleted", {"gracePeriodSeconds": 0})
    await eventually(bench.placed, {X: ["annotated", "readied"]})
    assert set(bench.nodes) == {"readied", "orphaned", "deleted"}
    assert [pod.node for pod in bench.cache.pods[X] if pod.ready] == ["readied"]


async def test_only_the_first_and_last_pod_to_change_tolerations_are_news(bench):
    for node in "abc":
        await bench.add("x", node)
    await bench.follow(X)
    for node, news in (("a", [X]), ("b", [X]), ("c", [X, X])):
        await bench.tolerate(f"x-{node}")
        await eventually(lambda node=node: bool(bench.cache.pods[X].on(node)[0].tolerations[2:]))
        assert (bench.tolerations, bench.nodes) == (news, [])


async def test_borrowed_pods_share_the_watch_and_are_no_news(bench, proxy):
    await bench.add("x", "a")
    await bench.add("y", "b")
    assert bench.cache.borrow(Y) is None
    await bench.follow(X)
    bench.cache.follow(set())
    assert [pod.node for pod in bench.cache.borrow(Y)] == ["b"]
    assert bench.coverage == [{X: ["a"]}, {}]
    await eventually(lambda: len(proxy.requests("GET", PODS)), 2)
    bench.cache.give_back(Y)
    assert bench.cache.borrow(Y) is None
    bench.cache.give_back(Y)


async def test_waiting_for_pods_ends_when_they_are_no_longer_wanted(bench, proxy):
    proxy.intercept = lambda request: asyncio.Event().wait()
    bench.cache.follow({X})
    waiting = asyncio.create_task(bench.cache.filled())
    await eventually(lambda: len(proxy.log), 1)
    assert not waiting.done()
    bench.cache.follow(set())
    await eventually(waiting.done)
    assert (waiting.result(), bench.coverage) == (None, [])
