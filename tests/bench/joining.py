"""Nodes that join at once through a chain of agents, against a bare client that makes our writes.

The benchmark plays the kubelets, the DaemonSet controller and the scheduler, alike on both sides.
"""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from tests.bench import fleet, release, rig
from tests.builders import WILDCARD, bootstrap_doc, gate, taint
from tests.scrape import api_metrics, total, webhook_calls, writes
from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC
from webhook.cluster.watch import Watch
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.pod import UNGATE, Pod
from webhook.sandbox.kubelets import Kubelets

AGENTS = ("cni", "storage", "driver", "validation")
RULES = [bootstrap_doc(name, *AGENTS[n - 1 : n], agents=[name]) for n, name in enumerate(AGENTS)]


class Joiner:
    """Takes nodes from their registration to their release, with few requests under way."""

    def __init__(self, plane, owners):
        self.client, self.owners, self.kubelets = plane.client, owners, Kubelets(plane.client)
        self.slots = asyncio.Semaphore(fleet.CONCURRENCY)
        self._seen = defaultdict(asyncio.Event)
        self.watches = (
            Watch(self.client, paths.NODES, Node.decode),
            Watch(self.client, paths.PODS, Pod.decode),
        )
        self.watches[0].listeners.append(self._node_changed)
        self.watches[1].listeners.append(lambda _, pod: pod.gated or self._seen[pod.key].set())

    def _node_changed(self, _, node):
        for agent in AGENTS:
            if gate(agent) not in node.taints:
                self._seen[node.name, agent].set()

    def node(self, name):
        return fleet.realistic(name)

    def pod(self, agent, node):
        field = {"key": "metadata.name", "operator": "In", "values": [node]}
        terms = {"nodeSelectorTerms": [{"matchFields": [field]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        return fleet.agent_pod(self.owners[agent], node, WILDCARD, affinity=affinity)

    async def after_ready(self, name, agent):
        await self._seen[name, agent].wait()

    async def _create(self, pod):
        controller = {"Impersonate-User": "system:serviceaccount:kube-system:daemon-set-controller"}
        return await self.client.save(fleet.AGENT_PODS, pod, headers=controller)

    async def join(self, name):
        async with self.slots:
            born = await self.kubelets.register(self.node(name))
            pods = [await self._create(self.pod(agent, name)) for agent in AGENTS]
        assert [bool(each["spec"].get("schedulingGates")) for each in pods] == [0, 1, 1, 1]
        for agent, pod in zip(AGENTS, pods, strict=True):
            await self._seen[key := f"agents/{agent}-{name}"].wait()
            binding = {"metadata": {"name": f"{agent}-{name}"}, "target": {"name": name}}
            async with self.slots:
                await self.client.request("POST", f"{paths.of(paths.PODS, key)}/binding", binding)
                await self.kubelets.set_ready({**pod, "spec": {"nodeName": name}}, True)
            await self.after_ready(name, agent)
        return born

    async def join_all(self, node_names):
        async with asyncio.timeout(600):
            await asyncio.gather(*map(self.join, node_names))


class Recording(Joiner):
    """Keeps what our writes left on one node, at its birth and after each agent."""

    async def record(self):
        self.states = {}
        self.states["born"] = await self.join("model")
        return self.states

    async def after_ready(self, name, agent):
        await super().after_ready(name, agent)
        if name == "model":
            self.states[agent] = await self.client.get(paths.of(paths.NODES, name))


class Replaying(Joiner):
    """Nodes and pods come as our webhooks would leave them, and `writer` does the rest."""

    def __init__(self, plane, owners, writer, states):
        super().__init__(plane, owners)
        self._writer, self._states = writer, states
        self._writers = asyncio.Semaphore(fleet.CONCURRENCY)

    def _annotations(self, stage, name):
        """The backstop believes no record that has another node's name or boot ID."""
        annotations = self._states[stage]["metadata"]["annotations"]
        record = annotations[names.RECORD].replace(fleet.boot_id("model"), fleet.boot_id(name))
        return {**annotations, names.RECORD: record.replace('"model/', f'"{name}/')}

    def node(self, name):
        node = fleet.realistic(name, taints=map(taint, AGENTS))
        node["metadata"]["annotations"] = self._annotations("born", name)
        return node

    def pod(self, agent, node):
        pod = super().pod(agent, node)
        if agent != AGENTS[0]:
            pod["metadata"]["labels"][names.GATED_LABEL] = "true"
            pod["spec"]["schedulingGates"] = [{"name": names.SCHEDULING_GATE}]
        return pod

    async def after_ready(self, name, agent):
        state = self._states[agent]
        ours = (*map(names.go_signal, AGENTS), names.READY_LABEL)
        labels = {key: state["metadata"]["labels"].get(key) for key in ours}
        patch = {
            "metadata": {"labels": labels, "annotations": self._annotations(agent, name)},
            "spec": {"taints": state["spec"].get("taints")},
        }
        async with self._writers:
            await self._writer.patch(paths.of(paths.NODES, name), patch, STRATEGIC)
            for following in AGENTS[AGENTS.index(agent) + 1 :][:1]:
                path = paths.of(paths.PODS, f"agents/{following}-{name}")
                await self._writer.patch(path, UNGATE, STRATEGIC)
        await super().after_ready(name, agent)


@asynccontextmanager
async def cluster():
    async with rig.bare() as plane:
        owners = {name: await fleet.add_daemon_set(plane, name, WILDCARD) for name in AGENTS}
        async with rig.serving(plane, RULES) as replica:
            yield plane, replica, owners


@asynccontextmanager
async def watching(joiner):
    for watch in joiner.watches:
        await watch.catch_up()
    yield joiner
    for watch in joiner.watches:
        watch.stop()


async def requests(plane):
    text = await api_metrics(plane.client)
    reads = total(text, "apiserver_request_total", verb="GET", resource="nodes")
    return writes(text, "nodes"), writes(text, "pods"), reads, webhook_calls(text)


async def one_round(count):
    """The bare client has our account and meets our backstop, but its cluster has no webhook."""
    async with cluster() as (plain, stopped, plain_owners):
        stopped.process.kill()
        for collection in paths.WEBHOOK_CONFIGURATIONS:
            await plain.client.request("DELETE", collection)
        async with (
            cluster() as (plane, replica, owners),
            release.as_our_account(plain) as writer,
            watching(Recording(plane, owners)) as ours,
            watching(Replaying(plain, plain_owners, writer, await ours.record())) as theirs,
        ):
            processes = (plane.api_server, plain.api_server, replica.process)
            sent, before = await requests(plane), [rig.cpu_seconds(each) for each in processes]
            seconds = await rig.in_turns(
                (processes[::2], rig.slices(ours.join_all(fleet.names(count)))),
                ([plain.api_server], rig.slices(theirs.join_all(fleet.names(count)))),
            )
            cpu = [rig.cpu_seconds(p) - was for p, was in zip(processes, before, strict=True)]
            sent = [new - old for new, old in zip(await requests(plane), sent, strict=True)]
    note = "{:.1f} vs {:.1f} s; our own CPU {:.1f} s; ".format(*map(sum, seconds), cpu[2])
    note += "a node: {:.2f} node writes, {:.2f} pod writes, {:.2f} reads, {:.2f} reviews"
    return cpu[:2], note.format(*(each / count for each in sent))


async def rows(options):
    for count in map(options.size, (100, 1000)):
        cpu, note = await one_round(count)
        work = f"{count:,} nodes join through 4 agents, the API server's CPU"
        yield rig.Row(work, "s", *cpu, "<= 1.2x", note)
