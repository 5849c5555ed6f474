"""The watch cache, against a real API server."""

import asyncio

import msgspec
import pytest
from prometheus_client import REGISTRY

from tests.e2e.harness import eventually
from tests.e2e.proxy import failure, is_watch
from webhook.cluster import client, paths
from webhook.cluster.watch import Unstructured, Watch, named


class Nodes:
    """Writes nodes that have one label, and notes what a watch tells of them."""

    def __init__(self, admin, ours):
        self._admin, self._ours = admin, ours
        self.told, self.watches = [], []

    def watch(self, decode=Unstructured.decode, **options):
        watch = Watch(self._ours, paths.NODES, decode, **options)
        watch.listeners.append(lambda old, new: self.told.append((label(old), label(new))))
        self.watches.append(watch)
        return watch

    async def add(self, *names, **metadata):
        for name in names:
            fields = {"name": name, "labels": {"is": name}, **metadata}
            await self._admin.save(paths.NODES, {"metadata": fields})

    async def relabel(self, name, value):
        await self._admin.patch(
            paths.of(paths.NODES, name), {"metadata": {"labels": {"is": value}}}
        )

    async def delete(self, name):
        await self._admin.request("DELETE", paths.of(paths.NODES, name))


def label(node):
    return node and node.document["metadata"]["labels"]["is"]


@pytest.fixture
async def nodes(api, proxy):
    await api.admin.request("DELETE", paths.NODES)
    async with client.connect(str(proxy.kubeconfig)) as ours:
        yield (nodes := Nodes(api.admin, ours))
        for watch in nodes.watches:
            watch.stop()


async def watching(nodes, watch):
    """Return once an event has come through the stream, which shows that it is open."""
    await watch.catch_up()
    await nodes.add("first")
    await eventually(lambda: "first" in watch.items)
    nodes.told.clear()


async def test_listeners_hear_of_each_change_once_and_in_order(nodes):
    await nodes.add("a")
    await (watch := nodes.watch()).catch_up()
    await nodes.add("b")
    await nodes.relabel("a", "a2")
    await nodes.delete("b")
    await eventually(lambda: nodes.told, [(None, "a"), (None, "b"), ("a", "a2"), ("b", None)])
    assert list(watch.items) == ["a"]


async def test_an_object_larger_than_a_read_arrives_whole(nodes):
    await (watch := nodes.watch()).catch_up()
    await nodes.add("large", annotations={"padding": "x" * 250_000})
    await nodes.add("small")
    await eventually(lambda: list(watch.items), ["large", "small"])
    assert len(watch.items["large"].document["metadata"]["annotations"]["padding"]) == 250_000


async def test_catching_up_does_not_wait_on_a_silent_watch(nodes, proxy):
    await watching(nodes, watch := nodes.watch())
    proxy.silence("/nodes")
    await nodes.add("unseen")
    await watch.catch_up()
    assert nodes.told == [(None, "unseen")]


async def test_after_an_expiry_listeners_hear_only_of_what_changed(nodes, proxy):
    await nodes.add("changed", "gone", "same")
    await watching(nodes, nodes.watch())
    proxy.silence("/nodes")
    await nodes.relabel("changed", "twice")
    await nodes.relabel("changed", "over")
    await nodes.delete("gone")
    await proxy.expire("/nodes")
    await eventually(lambda: nodes.told, [("changed", "over"), ("gone", None)])


async def test_a_watch_that_fails_resumes_where_it_was_without_a_new_list(nodes, proxy):
    failures, limits = [failure(500), failure(503)], []

    async def fail_watches(request):
        if not is_watch(request, "/nodes"):
            return limits.append(request.query["limit"])
        return failures.pop() if failures else None

    proxy.intercept = fail_watches
    await nodes.watch().catch_up()
    await nodes.add("brief")
    await nodes.delete("brief")
    await eventually(lambda: nodes.told, [(None, "brief"), ("brief", None)])
    assert (failures, limits) == ([], ["250", "1", "1"])


@pytest.mark.parametrize(("all_at_once", "halfway"), [(False, ["a", "b"]), (True, [])])
async def test_a_list_of_many_pages_shows_early_unless_it_must_come_all_at_once(
    nodes, proxy, monkeypatch, all_at_once, halfway
):
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    await nodes.add("a", "b", "c")
    watch, seen = nodes.watch(all_at_once=all_at_once), []

    async def look(request):
        if "continue" in request.query:
            seen.append((list(watch.items), watch.listing, watch.filled.is_set()))

    proxy.intercept = look
    await watch.catch_up()
    assert seen == [(halfway, True, False)]
    assert (list(watch.items), watch.listing) == (["a", "b", "c"], False)


async def test_an_object_that_is_no_longer_to_be_kept_counts_as_deleted(nodes):
    await nodes.add("a", "unwanted")
    await nodes.watch(keep=lambda node: label(node) != "unwanted").catch_up()
    await nodes.relabel("a", "unwanted")
    await eventually(lambda: nodes.told, [(None, "a"), ("a", None)])


async def test_an_unreadable_object_hides_no_other_and_does_not_outlive_its_deletion(nodes):
    def decode(raw):
        if label(node := Unstructured.decode(raw)) == "odd":
            raise msgspec.ValidationError("an odd node")
        return node

    await nodes.add("a", "odd")
    await (watch := nodes.watch(decode)).catch_up()
    await nodes.relabel("a", "odd")
    await nodes.delete("a")
    await nodes.add("last")
    await eventually(lambda: "last" in watch.items)
    assert list(watch.items) == ["last"]


async def test_the_gauges_follow_a_watch_until_it_stops(nodes):
    def gauges():
        labels = {"collection": "/api/v1/nodes?fieldSelector=metadata.name=a"}
        names = ("node_readiness_cache_objects", "node_readiness_cache_resource_version")
        return [REGISTRY.get_sample_value(name, labels) for name in names]

    (watch := nodes.watch(params=named("a"))).start()
    assert gauges() == [0, 0]
    await asyncio.wait_for(watch.filled.wait(), 30)
    await nodes.add("b", "a")
    await eventually(lambda: list(watch.items), ["a"])
    assert gauges()[0] == 1
    assert gauges()[1] >= int(watch.items["a"].version)
    watch.stop()
    assert gauges() == [None, None]
