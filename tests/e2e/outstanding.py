"""What the replicas and the timeline have yet to do, found by reading alone."""

import asyncio

import msgspec

from tests.scrape import samples, total
from webhook.cluster import paths
from webhook.cluster.client import METADATA_LIST, Page
from webhook.cluster.watch import PartialMetadata
from webhook.objects.names import TEST_LABEL

_CONFIGURATION = (paths.RULES, paths.POLICIES, paths.DAEMON_SETS)
FOLLOWED = (paths.NODES, *_CONFIGURATION)


async def outstanding(cluster, but_for=None):
    """The gauges are read before the lists, so a write that has just ended shows as a lag."""
    replicas = cluster.product.replicas
    scrapes = await asyncio.gather(*(each.ask("/metrics") for each in replicas))
    swept = [text for _, text in scrapes if total(text, "node_readiness_sweep_complete")]
    if len(swept) != 1:
        return ["no leader has completed its sweep"]
    pending = _gauge(swept[0], "pending_work", "kind")
    pending.pop(but_for, None)
    if any(pending.values()):
        return [f"work is pending on a {kind}" for kind, count in pending.items() if count]

    caches = []
    for replica, (_, text) in zip(replicas, scrapes, strict=True):
        if text is swept[0]:
            caches += _caches("the leader", text)
        elif replica.ready:
            caches += _caches("a follower", text)
    caches += [
        ("the timeline", each.collection, each.version, len(each.items))
        for each in (cluster.timeline.nodes, cluster.timeline.pods)
    ]
    current = await asyncio.gather(*(_is_current(cluster.client, *each[1:]) for each in caches))
    return [
        f"{owner} is behind on {collection}"
        for (owner, collection, *_), is_current in zip(caches, current, strict=True)
        if not is_current
    ]


def _caches(owner, text):
    counts = _gauge(text, "cache_objects", "collection")
    return [
        (owner, each, version, counts.get(each))
        for each, version in _gauge(text, "cache_resource_version", "collection").items()
        if each.partition("?")[0].endswith((*FOLLOWED, "/pods", "/jobs", "/resourceslices"))
    ]


async def newest_versions(client):
    return {each: _newest(await _stored(client, each)) for each in _CONFIGURATION}


async def lagging_replicas(replicas, newest):
    scrapes = await asyncio.gather(*(each.ask("/metrics") for each in replicas if each.ready))
    return [
        f"a replica is behind on {collection}"
        for _, text in scrapes
        for collection, version in _gauge(text, "cache_resource_version", "collection").items()
        if version < newest.get(collection.partition("?")[0], 0)
    ]


def _gauge(text, name, label):
    return {each.labels[label]: each.value for each in samples(text, f"node_readiness_{name}")}


async def _stored(client, collection):
    raw = await client.request("GET", collection, headers={"Accept": METADATA_LIST})
    items = msgspec.json.decode(raw, type=Page).items or ()
    return [msgspec.json.decode(each, type=PartialMetadata).metadata for each in items]


def _newest(stored):
    return max((int(each.resource_version) for each in stored), default=1)


async def _is_current(client, collection, version, count):
    """A cache that has reached the newest object can only have missed deletions, so we count."""
    stored = await _stored(client, collection)
    newest = _newest(stored)
    if "/namespaces/" in collection and TEST_LABEL not in collection:
        # The pod cache keeps only the pods of DaemonSets.
        stored = [each for each in stored if any(map(_is_daemon_set, each.owner_references))]
    return version >= newest and count == len(stored)


def _is_daemon_set(owner):
    return owner.controller and owner.kind == "DaemonSet"
