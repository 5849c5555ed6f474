"""The demo's machines: what their agents do, and the faults and reboots that a user asks for."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.watch import Unstructured, Watch
from webhook.objects.names import PREFETCH_LABEL, REPLACEMENT_REQUESTED, TEST_LABEL
from webhook.objects.wire import Json, dig, timestamp
from webhook.sandbox.kubelets import Kubelets, Outcome, node_document

FAULT = "fault.demo/"
_BOOT = "demo/boot"
_PULL = "pull ahead"
GPU = "example.com/gpu"
CSI_DRIVERS = {"storage": "disks.example.com", "ebs-csi-node": "ebs.csi.aws.com"}
_START_SECONDS = {
    "cni": 0.6,
    "storage": 0.4,
    "gpu-driver": 0.8,
    "validation": 0.6,
    "calico-node": 1,
    "ebs-csi-node": 1,
    _PULL: 0.1,
}
_REPORT_SECONDS = 0.2
"""From a pod turning Ready to the kubelet hearing of its driver or its devices."""


class Machines:
    def __init__(self, client: Client, kubelets: Kubelets) -> None:
        self._client, self._kubelets = client, kubelets
        self.slowness = 1
        """How many times longer than usual a pod takes to start."""
        self.nodes = Watch(client, paths.NODES, Unstructured.decode)
        kubelets.start_time, kubelets.outcome = self._start_time, self._outcome
        kubelets.once_started, kubelets.container_status = self._once_started, self._container

    async def obey(self) -> None:
        """From now on, act on what `simulate` asks for and on requests for a replacement."""
        changes: asyncio.Queue[tuple[Json, Json]] = asyncio.Queue()
        self.nodes.listeners.append(
            lambda old, new: (
                changes.put_nowait((old.document if old else {}, new.document)) if new else None
            )
        )
        for node in self.nodes.items.values():
            changes.put_nowait(({}, node.document))
        while True:
            old, new = await changes.get()
            # The user may delete a node at any moment.
            with suppress(ApiError):
                await self._node_changed(old, new)

    async def _node_changed(self, old: Json, new: Json) -> None:
        name, faults = new["metadata"]["name"], _faults(new)
        if not old:
            await self._kubelets.report_status(name, {"nodeInfo": {"bootID": str(uuid.uuid4())}})
        elif _annotations(old).get(_BOOT) != _annotations(new).get(_BOOT):
            await self._reboot(new)
        for fault in faults ^ _faults(old):
            if fault[0].isupper():
                await self._kubelets.report(name, {fault: str(fault in faults)})
            elif fault == "gpu":
                await self._advertise(name)
            for pod in self._lasting_pods(name):
                if _role(pod) == fault:
                    self._kubelets.restart(pod)
        if _is_to_be_replaced(new) and not _is_to_be_replaced(old):
            await self._client.request("DELETE", paths.of(paths.NODES, name))
            pool = {"pool": new["metadata"]["labels"].get("pool", "")}
            await self._kubelets.register(node_document(f"{name}-new", pool))

    async def _reboot(self, node: Json) -> None:
        name = node["metadata"]["name"]
        status: Json = {"nodeInfo": {"bootID": str(uuid.uuid4())}}
        if dig(node, "status", "allocatable", GPU):
            status["allocatable"] = {GPU: "0"}
        await self._kubelets.report_status(name, status)
        for pod in self._lasting_pods(name):
            await self._kubelets.set_ready(pod, False)
            self._kubelets.restart(pod)

    def _lasting_pods(self, node: str) -> list[Json]:
        pods = (each.document for each in self._kubelets.pods.items.values())
        on_node = (pod for pod in pods if pod["spec"].get("nodeName") == node)
        return [pod for pod in on_node if pod["spec"]["restartPolicy"] != "Never"]

    def _has_fault(self, node: str, fault: str) -> bool:
        found = self.nodes.items.get(node)
        return found is not None and fault in _faults(found.document)

    def _start_time(self, pod: Json) -> float | None:
        crashes = self._has_fault(pod["spec"]["nodeName"], _role(pod))
        if crashes and pod["spec"]["restartPolicy"] != "Never":
            return None
        return _START_SECONDS.get(_role(pod), 0) * self.slowness

    def _container(self, pod: Json, ready: bool) -> Json:
        reason = "CrashLoopBackOff" if self._start_time(pod) is None else "ContainerCreating"
        state = {"running": {}} if ready else {"waiting": {"reason": reason}}
        # A pod that pulls ahead gets its image only as it ends.
        image = "" if ready and _role(pod) == _PULL else "pulled"
        return {"ready": ready, "state": state, "imageID": image, "containerID": str(uuid.uuid4())}

    def _outcome(self, pod: Json) -> Outcome:
        fails = self._has_fault(pod["spec"]["nodeName"], _role(pod))
        return (1, "GPU 3 has uncorrectable ECC errors") if fails else (0, "")

    async def _once_started(self, pod: Json) -> None:
        node, role = pod["spec"]["nodeName"], _role(pod)
        await asyncio.sleep(_REPORT_SECONDS)
        if role in CSI_DRIVERS:
            await self._kubelets.register_csi_driver(node, CSI_DRIVERS[role])
        elif role == "gpu-driver":
            await self._advertise(node)
        elif role == _PULL:
            await self._tell_of_pull(pod)

    async def _advertise(self, node: str) -> None:
        healthy = "7" if self._has_fault(node, "gpu") else "8"
        status = {"capacity": {GPU: "8"}, "allocatable": {GPU: healthy}}
        await self._kubelets.report_status(node, status)

    async def _tell_of_pull(self, pod: Json) -> None:
        meta, image = pod["metadata"], pod["spec"]["containers"][0]["image"]
        event = {
            "metadata": {"name": f"{meta['name']}.{time.time_ns():x}"},
            "involvedObject": {"kind": "Pod", "namespace": meta["namespace"], "name": meta["name"]},
            "type": "Normal",
            "reason": "Pulled",
            "message": f'Successfully pulled image "{image}"',
            "lastTimestamp": timestamp(time.time()),
        }
        await self._client.save(paths.within(paths.EVENTS, meta["namespace"]), event)


def _annotations(node: Json) -> Json:
    return dig(node, "metadata", "annotations") or {}


def _faults(node: Json) -> set[str]:
    failing = (key for key, value in _annotations(node).items() if value == "fail")
    return {key.removeprefix(FAULT) for key in failing if key.startswith(FAULT)}


def _is_to_be_replaced(node: Json) -> bool:
    conditions = dig(node, "status", "conditions") or ()
    return any(each["type"] == REPLACEMENT_REQUESTED for each in conditions)


def _role(pod: Json) -> str:
    """The name of the rule that the pod is the test of, or else of its owner."""
    meta = pod["metadata"]
    if dig(meta, "labels", PREFETCH_LABEL):
        return _PULL
    owner = meta.get("ownerReferences", [meta])[0]
    return str(dig(meta, "labels", TEST_LABEL) or owner["name"])


@asynccontextmanager
async def machines(client: Client, kubelets: Kubelets) -> AsyncIterator[Machines]:
    simulated = Machines(client, kubelets)
    try:
        await simulated.nodes.catch_up()
        yield simulated
    finally:
        simulated.nodes.stop()
