"""A cluster of real nodes, and the verbs that the scenarios are written in."""

import asyncio
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from tests.builders import POOL, bootstrap_doc, pod_doc
from tests.e2e import harness
from tests.nodes.controlplane import RoutedControlPlane
from tests.nodes.images import BUSYBOX, CHART
from tests.nodes.machine import Machine
from webhook.cluster import paths
from webhook.cluster.errors import ApiError
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox.binaries import locate
from webhook.sandbox.timeline import recording

PATIENCE_SECONDS = 180
NOT_READY = "node.kubernetes.io/not-ready:NoSchedule"
UNREACHABLE = "node.kubernetes.io/unreachable:NoSchedule"
RULES = (bootstrap_doc("cni", agents=["cni"]), bootstrap_doc("storage", "cni", agents=["storage"]))
DEPLOYMENT = ("--namespace", NAMESPACE, f"deployment/{APP}")


async def eventually(get, expected=True, seconds=PATIENCE_SECONDS):
    async def unhurried():
        # Polling flat out would take the processor from the nodes.
        await asyncio.sleep(0.2)
        return await found if asyncio.iscoroutine(found := get()) else found

    await harness.eventually(unhurried, expected, seconds)


def is_ready(document):
    conditions = document["status"].get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


class Cluster:
    def __init__(self, plane, images, timeline):
        self.plane, self._images, self.timeline = plane, images, timeline
        self.client, self.kubectl = plane.client, plane.kubectl
        self.machines = {}

    def add_node(self, name, labels=POOL, storage=True, flags=()):
        """Switch a new machine on. Its kubelet registers it a moment later."""
        machine = self.machines[name] = Machine(self.plane, self._images, name, labels, flags)
        if not storage:
            machine.break_storage()
        machine.boot()
        return machine

    async def lose_node(self, name):
        """Cut its power and delete its Node, as when a cloud takes a machine away."""
        self.machines[name].cut_power()
        await self.client.request("DELETE", paths.of(paths.NODES, name))
        # Kubernetes does this too, but only after about a minute.
        there = f"--field-selector=spec.nodeName={name}"
        await self.kubectl("delete", "pods", "--all-namespaces", there, "--force", "--wait=false")

    async def node(self, name):
        return await self.client.get(paths.of(paths.NODES, name))

    async def taints(self, name):
        taints = (await self.node(name))["spec"].get("taints", ())
        return {f"{each['key']}:{each['effect']}" for each in taints}

    async def until_ready(self, name):
        async def ready():
            self.machines[name].require_running()
            node = await self.client.find(paths.of(paths.NODES, name))
            return bool(node) and is_ready(node)

        await eventually(ready)

    async def until_running(self, node, agent, ready=False):
        async def running():
            return any(
                pod["spec"].get("nodeName") == node
                and (is_ready(pod) if ready else pod["status"]["phase"] == "Running")
                for pod in await self.pods("agents", f"app={agent}")
            )

        await eventually(running)

    async def until_open(self, *names):
        """Wait until each node is Ready, with its storage agent up and no taint."""
        for name in names:
            await self.until_ready(name)
            await self.until_running(name, "storage", ready=True)
            await eventually(partial(self.taints, name), set())

    async def pods(self, namespace, selector=""):
        path = paths.within(paths.PODS, namespace)
        return (await self.client.get(path, params={"labelSelector": selector}))["items"]

    async def agents(self, node):
        return [pod for pod in await self.pods("agents") if pod["spec"].get("nodeName") == node]

    async def submit_workload(self, node, needs=()):
        """A pod that waits for this node, and fails unless the storage agent is up as it starts.

        So must be the plug-ins that `needs` names. It requests nothing of theirs, or the scheduler
        would do the waiting for us.
        """
        pod = pod_doc(
            f"work-{node}",
            image=BUSYBOX,
            restartPolicy="Never",
            nodeSelector={"kubernetes.io/hostname": node},
            volumes=[{"name": "run", "hostPath": {"path": "/run"}}],
        )
        pod["spec"]["containers"][0] |= {
            "command": ["ls", *(f"/host/{each}" for each in ("storage/up", *needs))],
            "volumeMounts": [{"name": "run", "mountPath": "/host", "readOnly": True}],
        }
        await self.client.save(paths.within(paths.PODS, "default"), pod)

    async def workload_found_storage(self, node):
        """Wait for the node's workload to run, and give its own verdict."""

        async def phase():
            pod = await self.client.get(paths.of(paths.PODS, f"default/work-{node}"))
            return pod["status"]["phase"]

        async def ended():
            return await phase() in ("Succeeded", "Failed")

        await eventually(ended)
        return await phase() == "Succeeded"

    def happened(self, node, what, subject):
        """The revisions at which it did, which order all changes to nodes and pods."""
        return self.timeline.revisions(node, what, subject)

    async def helm(self, verb, *arguments):
        common = ("--namespace", NAMESPACE, f"--timeout={PATIENCE_SECONDS}s")
        result = await self.plane.run("helm", verb, APP, *arguments, *common)
        assert result.code == 0, result.err

    async def readiness(self, *arguments):
        result = await self.plane.run(sys.executable, "-m", "webhook", *arguments)
        assert result.code == 0, result.err
        return result.out

    async def install(self, *flags, chart=CHART):
        """Install the chart and the rules, and wait until the nodes so far have passed them."""
        await self.helm("install", chart, *flags)
        await self.until_open(*self.machines)
        await self.until_serving()
        await self.apply(*RULES)
        await eventually(self.passed, {"cni": len(self.machines), "storage": len(self.machines)})

    async def apply(self, *documents):
        await self.kubectl("apply", "-f", "-", stdin=harness.as_yaml(*documents))

    async def passed(self):
        """How many nodes each rule's status counts as ready."""
        rules = (await self.client.get(paths.RULES))["items"]
        return {
            rule["metadata"]["name"]: rule.get("status", {}).get("nodes", {}).get("ready")
            for rule in rules
        }

    async def replicas(self):
        return await self.pods(NAMESPACE, f"app.kubernetes.io/name={APP},pod-template-hash")

    async def replica_nodes(self):
        return sorted(pod["spec"].get("nodeName", "") for pod in await self.replicas())

    async def until_rolled_out(self):
        """Wait until two current replicas are Ready, and every other has gone."""

        async def states():
            pods = await self.replicas()
            return [is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods]

        await self.kubectl("rollout", "status", *DEPLOYMENT, f"--timeout={PATIENCE_SECONDS}s")
        await eventually(states, [True, True])

    async def until_serving(self):
        """The API server learns of our webhooks, endpoints and CA a moment after they exist."""

        async def refuses_a_cycle():
            cycle = harness.as_yaml(bootstrap_doc("loop", "loop"))
            result = await self.plane.run(
                "kubectl", "create", "--dry-run=server", "-f-", stdin=cycle
            )
            return "denied the request" in result.err

        await self.until_rolled_out()
        await eventually(refuses_a_cycle)

    async def kill_replicas(self):
        """They get no chance to hand the Lease over, and none returns until `revive_replicas`."""

        async def all_deleted():
            return all("deletionTimestamp" in pod["metadata"] for pod in await self.replicas())

        pods = await self.replicas()
        for pod in pods:
            self.machines[pod["spec"]["nodeName"]].signal(pod, "SIGSTOP")
        await self.kubectl("scale", *DEPLOYMENT, "--replicas=0")
        # Any sooner, and the kubelet would start the container again.
        await eventually(all_deleted)
        for pod in pods:
            self.machines[pod["spec"]["nodeName"]].signal(pod, "SIGKILL")
        await eventually(self.replica_nodes, [])

    async def revive_replicas(self):
        await self.kubectl("scale", *DEPLOYMENT, "--replicas=2")

    async def describe(self):
        """What a failed test prints."""
        sections = []
        for arguments in (
            ("nodes", "-o=custom-columns=NAME:.metadata.name,TAINTS:.spec.taints[*].key"),
            ("pods", "--all-namespaces", "-o=wide"),
            ("events", "--all-namespaces", "--field-selector=type=Warning"),
        ):
            sections.append((await self.plane.run("kubectl", "get", *arguments)).out)
        sections.append("\n".join(" ".join(map(str, each[2:])) for each in self.timeline.moments))
        folder = self.plane.folder
        for log in (*folder.glob("*.log"), *folder.glob(f"*/log/pods/{NAMESPACE}_*/*/*.log")):
            with suppress(FileNotFoundError):
                tail = log.read_text(errors="replace")[-2500:]
                sections.append(f"{log.relative_to(folder)}:\n{tail}")
        return "\n\n".join(sections)


async def _prepare(plane):
    async def has_account():
        with suppress(ApiError):
            return bool(
                await plane.client.get("/api/v1/namespaces/default/serviceaccounts/default")
            )

    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"metadata": {"name": NAMESPACE, "labels": restricted}}
    await plane.client.save("/api/v1/namespaces", namespace)
    await eventually(has_account)
    await plane.kubectl("apply", "-f", Path(__file__).with_name("agents.yaml"))


@asynccontextmanager
async def new_cluster(images):
    """With the agents' DaemonSets and our empty namespace, but with no node."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        plane = RoutedControlPlane(await locate(), Path(folder), stack)
        await plane.start(["*"])
        await _prepare(plane)
        cluster = Cluster(plane, images, await stack.enter_async_context(recording(plane.client)))
        try:
            yield cluster
        finally:
            for machine in cluster.machines.values():
                machine.cut_power()
