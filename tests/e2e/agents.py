"""Verbs for tests of what becomes of a DaemonSet's running pods."""

from tests.builders import daemon_set_doc, rule_doc, toleration
from tests.e2e.harness import eventually
from webhook.cluster import paths
from webhook.objects import names

STRATEGIES = {
    "RollingUpdate": {"type": "RollingUpdate"},
    "maxSurge": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
    "OnDelete": {"type": "OnDelete"},
}


def agent_doc(name="x", strategy="RollingUpdate", version="v1"):
    document = daemon_set_doc(name, image=f"example.com/{version}")
    document["spec"]["updateStrategy"] = STRATEGIES[strategy]
    return document


def listing_doc(name, *agents, inject=None, **spec):
    """A rule that lists the agents, for a pool with no nodes."""
    choice = {} if inject is None else {"injectTolerations": inject}
    listed = [{"namespace": "agents", "name": each, **choice} for each in agents]
    return rule_doc(name, daemonSets=listed or None, **{"select": {"pool": "empty"}, **spec})


def uids(cluster, *agents):
    return {pod["metadata"]["uid"] for each in agents for pod in cluster.pods(each)}


def is_paused(daemon_set):
    return names.PAUSED in daemon_set["metadata"].get("annotations", {})


async def strategy(cluster, name="x"):
    """The stored type, and the one that a pause of ours will go back to."""
    stored = await cluster.daemon_set(name)
    own = stored["metadata"]["annotations"].get(names.PAUSED)
    return stored["spec"]["updateStrategy"]["type"], own


async def message(cluster, rule):
    return (await cluster.rule(rule))["status"]["conditions"][0]["message"]


async def revisions(cluster, name="x"):
    """Their hashes, oldest first."""
    uid = (await cluster.daemon_set(name))["metadata"]["uid"]
    found = (await cluster.client.get(paths.within(paths.REVISIONS, "agents")))["items"]
    return [
        each["metadata"]["labels"]["controller-revision-hash"]
        for each in sorted(found, key=lambda each: each["revision"])
        if each["metadata"]["ownerReferences"][0]["uid"] == uid
    ]


async def rolled_out(cluster, count, name="x", version="v1", gates=(), seconds=45):
    """Wait until every pod is of the newest revision, by its hash and by what it really runs.

    No pause may be left, so the controller has by then seen every pod that we changed.
    """

    async def found():
        daemon_set = await cluster.daemon_set(name)
        status, newest = daemon_set["status"], (await revisions(cluster, name))[-1:]
        good = [
            pod
            for pod in cluster.pods(name)
            if pod["spec"]["containers"][0]["image"] == f"example.com/{version}"
            and [pod["metadata"]["labels"]["controller-revision-hash"]] == newest
            and all(toleration(each) in pod["spec"]["tolerations"] for each in gates)
        ]
        return {
            "observed": status.get("observedGeneration") == daemon_set["metadata"]["generation"],
            "paused": is_paused(daemon_set),
            "counts": {len(good), len(cluster.pods(name))}
            | {status.get(each) for each in ("updatedNumberScheduled", "numberAvailable")},
        }

    await eventually(found, {"observed": True, "paused": False, "counts": {count}}, seconds)


async def running(cluster, count=3, update="RollingUpdate"):
    """Start agent x on that many nodes, and return its pods' UIDs."""
    await cluster.given(agent_doc(strategy=update))
    await cluster.join_many(count)
    await rolled_out(cluster, count)
    return uids(cluster, "x")


async def templates_are_written(cluster):
    """The leader puts these writes off for some seconds. A witness shows that it is past that."""
    await cluster.given(daemon_set_doc("witness", nodeSelector={"pool": "witness"}))
    await cluster.given(listing_doc("witness", "witness", select={"pool": "witness"}))

    async def changed():
        written = await cluster.generation("witness") > 1
        found = (await cluster.client.get(paths.DAEMON_SETS))["items"]
        return written and not any(map(is_paused, found))

    await eventually(changed)
    await cluster.settle()
