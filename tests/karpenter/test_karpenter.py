"""Karpenter's `kwok` program is a whole Karpenter, whose machines are only Node objects."""

import asyncio
import os
import socket
import time
from pathlib import Path

import pytest

from tests.builders import POOL, daemon_set_doc, pod_doc, rule_doc
from tests.e2e.harness import eventually, new_cluster
from tests.e2e.replacing import allowance, outlook_says, request_of, set_rights
from webhook.cluster import paths
from webhook.objects import names

NODE_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
POOL_OF_NODES = [
    {
        "apiVersion": "karpenter.kwok.sh/v1alpha1",
        "kind": "KWOKNodeClass",
        "metadata": {"name": "default"},
    },
    {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default"},
        "spec": {
            "template": {
                "metadata": {"labels": POOL},
                "spec": {
                    "nodeClassRef": NODE_CLASS,
                    "requirements": [
                        {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}
                    ],
                },
            },
            "disruption": {"consolidateAfter": "Never"},
        },
    },
]
DEADLINE_SECONDS = 5


class Pool:
    """The nodes that Karpenter launches. The agent turns Ready only where a test says so."""

    def __init__(self, cluster, karpenter):
        self.cluster, self._karpenter = cluster, karpenter
        self.launched, self._began = [], 0
        cluster.timeline.nodes.listeners.append(self._changed)

    def note(self, what):
        print(f"\n{time.monotonic() - self._began:5.1f} s  {what}", end="")

    def _changed(self, old, new):
        if not old:
            self.launched.append(new.name)
        number = self.launched.index((old or new).name) + 1
        if not (old and new):
            self.note(f"node {number} {'registers' if new else 'is gone'}")
        elif new.replacement_requested and not old.replacement_requested:
            self.note(f"node {number} is to be replaced")

    async def start(self, deadline):
        self.cluster.hold_pods("agent")
        rule = rule_doc("a", agents=["agent"], onFailure="Replace", deadlineSeconds=deadline)
        await self.cluster.given(daemon_set_doc("agent"), rule)
        await self.cluster.tolerates("agent", "a")
        self._began = time.monotonic()
        await self.cluster.given(pod_doc("work", nodeSelector=POOL))

    async def work(self):
        return await self.cluster.client.get(paths.of(paths.PODS, "default/work"))

    async def runs_on(self, number):
        """Make the agent Ready on that node, and wait until the pod runs there."""

        def agents():
            pods = self.cluster.pods("agent")
            wanted = self.launched[number - 1 : number]
            pods = (pod for pod in pods if pod["spec"].get("nodeName") in wanted)
            return [pod for pod in pods if pod["status"]["phase"] == "Running"]

        async def place():
            pod = await self.work()
            return pod["status"]["phase"], pod["spec"].get("nodeName")

        await eventually(lambda: len(agents()), 1, seconds=90)
        await self.cluster.kubelets.set_ready(agents()[0], True)
        await eventually(place, ("Running", self.launched[number - 1]))
        self.note(f"the pod runs on node {number}")

    async def thinks_twice_more(self):
        """Wait for two more rounds of Karpenter's scheduler, in which it could launch a node."""

        def count():
            return self._karpenter.log.read_text().count("computing scheduling decision")

        before = count()
        await eventually(lambda: count() >= before + 2)

    async def claims(self):
        return len((await self.cluster.client.get("/apis/karpenter.sh/v1/nodeclaims"))["items"])


@pytest.fixture
async def pool():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert "KARPENTER_KWOK" in os.environ and interfaces == ["lo"], "run: make test-karpenter"
    async with new_cluster() as cluster:
        await set_rights(cluster, True)
        for folder in ("pkg/apis/crds", "kwok/apis/crds"):
            await cluster.kubectl("apply", "-f", Path(os.environ["KARPENTER_SOURCE"], folder))
        await cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        await cluster.given(*POOL_OF_NODES)
        karpenter = cluster.plane.spawn(
            "karpenter",
            [os.environ["KARPENTER_KWOK"]],
            KUBECONFIG=str(cluster.plane.kubeconfig),
            DISABLE_LEADER_ELECTION="true",
            SYSTEM_NAMESPACE="kube-system",
            LOG_LEVEL="debug",
            # Our replicas have the default ports.
            METRICS_PORT="9080",
            HEALTH_PROBE_PORT="9081",
        )
        kubelets = asyncio.create_task(cluster.kubelets.adopt_new_nodes())
        try:
            ready = await cluster.plane.run(
                "kubectl", "wait", "--for=condition=Ready", "nodepool/default"
            )
            assert ready.code == 0, karpenter.log.read_text()[-2000:]
            yield Pool(cluster, karpenter)
        finally:
            kubelets.cancel()


async def test_one_pending_pod_launches_one_node(pool):
    await pool.start(deadline=600)
    await eventually(lambda: len(pool.launched), 1)
    await pool.cluster.held_by("a", node=pool.launched[0])
    await pool.thinks_twice_more()
    await pool.runs_on(1)
    assert (len(pool.launched), await pool.claims()) == (1, 1)


async def test_a_bad_node_is_replaced_and_the_pod_runs(pool):
    await pool.start(DEADLINE_SECONDS)
    await pool.runs_on(2)
    await eventually(lambda: list(pool.cluster.timeline.nodes.items), pool.launched[1:])
    await allowance(pool.cluster, 3, pool.launched[0])
    assert len(pool.launched) == 2


async def test_a_bad_image_stops_at_the_allowance(pool):
    await pool.start(DEADLINE_SECONDS)
    await eventually(lambda: len(pool.launched), 4, seconds=150)
    await outlook_says(pool.cluster, "1 not replaced, as the allowance is used up")
    pool.note("the rule says that its allowance is used up")
    await pool.thinks_twice_more()
    await allowance(pool.cluster, 0, *pool.launched[:3])
    await eventually(pool.claims, 1)
    last = await pool.cluster.node(pool.launched[3])
    assert (len(pool.launched), request_of(last)) == (4, None)
    assert names.KARPENTER_FINALIZER in last["metadata"]["finalizers"]
    assert (await pool.work())["status"]["phase"] == "Pending"
