"""Simulated kubelets. They make their requests as `system:node:<name>` and run no container."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from webhook.cluster import paths
from webhook.cluster.client import MERGE, STRATEGIC, Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.watch import Unstructured, Watch
from webhook.objects.names import NOT_READY
from webhook.objects.wire import Json, dig, timestamp
from webhook.signals.csi_drivers import CSI_NODES

type Outcome = tuple[int, str]
"""An exit code, and the container's last words."""


def as_kubelet(node: str) -> dict[str, str]:
    return {"Impersonate-User": f"system:node:{node}", "Impersonate-Group": "system:nodes"}


def condition(kind: str, status: str) -> Json:
    now = timestamp(time.time())
    return {"type": kind, "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now}


def node_document(name: str, labels: Mapping[str, str]) -> Json:
    resources = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **labels},
        },
        "spec": {},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [condition("Ready", "True")],
        },
    }


class Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.pods = Watch(client, paths.PODS, Unstructured.decode)
        self.pods.listeners.append(self._pod_changed)
        self.start_time: Callable[[Json], float | None] = lambda pod: 0
        """How long a pod takes to become Ready. With None it runs, but stays unready."""
        self.outcome: Callable[[Json], Outcome | None] = lambda pod: None
        """How a Job's pod ends, after its start time. With None it keeps running."""
        self.once_started: Callable[[Json], Awaitable[None]] | None = None
        """What a pod goes on to do, such as registering a driver."""
        self.container_status: Callable[[Json, bool], Json] = lambda pod, ready: {}
        """What more is reported of each container of a pod."""
        self._pod_tasks: dict[tuple[str, bool], asyncio.Task[None]] = {}
        self.refusals: set[asyncio.Task[None]] = set()
        """For each node that the backstop holds, the task that tries again."""

    async def register(self, document: Json) -> Json:
        """Create the node as its kubelet would, and return it as it was born."""
        name = document["metadata"]["name"]
        born = await self._client.save(paths.NODES, document, headers=as_kubelet(name))
        await self._lift_not_ready(born)
        return born

    async def adopt_new_nodes(self) -> None:
        """From now on, bring up each node that someone else creates."""
        created: asyncio.Queue[Json] = asyncio.Queue()
        nodes = Watch(self._client, paths.NODES, Unstructured.decode)
        await nodes.catch_up()
        nodes.listeners.append(
            lambda old, new: created.put_nowait(new.document) if new and not old else None
        )
        try:
            while node := await created.get():
                name = node["metadata"]["name"]
                with suppress(ApiError):
                    await self._lift_not_ready(node)
                    await self.report_status(name, node_document(name, {})["status"])
        finally:
            nodes.stop()

    async def _lift_not_ready(self, node: Json) -> None:
        """We stand in for the node lifecycle controller, as our kubelets renew no Lease for it."""
        if refused := await self._try_to_lift(node):
            retry = asyncio.create_task(self._lift_after_a_change(refused))
            self.refusals.add(retry)
            retry.add_done_callback(self.refusals.discard)

    async def _try_to_lift(self, node: Json) -> Json | None:
        """Returns the version of the node that the backstop refused, if it did."""
        path = paths.of(paths.NODES, node["metadata"]["name"])
        while True:
            taints = [each for each in node["spec"].get("taints", ()) if each["key"] != NOT_READY]
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            try:
                await self._client.patch(path, {"metadata": version, "spec": {"taints": taints}})
                return None
            except ApiError as error:
                if error.status == 403:
                    return node
                if not error.conflict:
                    raise
                node = await self._client.get(path)

    async def _lift_after_a_change(self, refused: Json | None) -> None:
        with suppress(ApiError):
            while refused:
                await asyncio.sleep(0.1)
                node = await self._client.get(paths.of(paths.NODES, refused["metadata"]["name"]))
                if node != refused:
                    refused = await self._try_to_lift(node)

    async def report(self, node: str, conditions: Mapping[str, str]) -> None:
        await self.report_status(node, {"conditions": [condition(*c) for c in conditions.items()]})

    async def advertise(self, node: str, resources: Mapping[str, str]) -> None:
        """As when a device plugin has reported its devices."""
        await self.report_status(node, {"capacity": resources, "allocatable": resources})

    async def register_csi_driver(self, node: str, name: str) -> None:
        """Add the driver to the node's CSINode, which belongs to this Node and no earlier one."""
        uid = (await self._client.get(paths.of(paths.NODES, node)))["metadata"]["uid"]
        owners = [{"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}]
        stored = await self._client.find(paths.of(CSI_NODES.path, node))
        kept = dig(stored, "spec", "drivers") or []
        if dig(stored, "metadata", "ownerReferences") != owners:
            kept = []
        drivers = {each["name"]: each for each in [*kept, {"name": name, "nodeID": node}]}
        metadata = {**(dig(stored, "metadata") or {}), "name": node, "ownerReferences": owners}
        document = {"metadata": metadata, "spec": {"drivers": list(drivers.values())}}
        await self._client.save(CSI_NODES.path, document, headers=as_kubelet(node))

    async def report_status(self, node: str, status: Json) -> None:
        patch = {"status": status}
        headers = {**as_kubelet(node), "Content-Type": STRATEGIC}
        await self._client.request(
            "PATCH", f"{paths.of(paths.NODES, node)}/status", patch, headers=headers
        )

    async def set_ready(self, pod: Json, ready: bool) -> None:
        status: Json = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
        if more := self.container_status(pod, ready):
            containers = pod["spec"]["containers"]
            status["containerStatuses"] = [{**more, "name": each["name"]} for each in containers]
        await self._report_pod(pod, status)

    async def run(self, pod: Json, outcome: Outcome | None = None) -> None:
        """Report that a Job's pod is running, or how it has ended."""
        phase = "Running"
        state: Json = {"running": {"startedAt": timestamp(time.time())}}
        if outcome:
            phase = "Failed" if outcome[0] else "Succeeded"
            state = {"terminated": {"exitCode": outcome[0], "message": outcome[1]}}
        more = self.container_status(pod, not outcome)
        each = [{**more, "name": c["name"], "state": state} for c in pod["spec"]["containers"]]
        await self._report_pod(pod, {"phase": phase, "containerStatuses": each})

    async def _report_pod(self, pod: Json, status: Json) -> None:
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        headers = {**as_kubelet(pod["spec"]["nodeName"]), "Content-Type": MERGE}
        await self._client.request("PATCH", f"{_path(pod)}/status", patch, headers=headers)

    def restart(self, pod: Json) -> None:
        key = pod["metadata"]["uid"], False
        if task := self._pod_tasks.get(key):
            task.cancel()
            self._pod_tasks[key] = asyncio.create_task(self._start_or_delete(pod, deleting=False))

    def _pod_changed(self, old: Unstructured | None, new: Unstructured | None) -> None:
        if new and dig(new.document, "spec", "nodeName"):
            meta = new.document["metadata"]
            uid, deleting = meta["uid"], "deletionTimestamp" in meta
            if (uid, deleting) not in self._pod_tasks:
                work = self._start_or_delete(new.document, deleting)
                self._pod_tasks[uid, deleting] = asyncio.create_task(work)
        elif old and not new:
            for deleting in (False, True):
                if task := self._pod_tasks.pop((old.document["metadata"]["uid"], deleting), None):
                    task.cancel()

    async def _start_or_delete(self, pod: Json, deleting: bool) -> None:
        is_job = pod["spec"]["restartPolicy"] == "Never"
        if deleting:
            if is_job and pod["status"]["phase"] not in ("Succeeded", "Failed"):
                await _persist(partial(self.run, pod, (137, "")))
            headers, at_once = as_kubelet(pod["spec"]["nodeName"]), {"gracePeriodSeconds": 0}
            await _persist(
                partial(self._client.request, "DELETE", _path(pod), at_once, headers=headers)
            )
            return
        seconds = self.start_time(pod)
        if is_job:
            await _persist(partial(self.run, pod))
        await asyncio.sleep(seconds or 0)
        if not is_job:
            await _persist(partial(self.set_ready, pod, seconds is not None))
        if self.once_started and seconds is not None:
            await _persist(partial(self.once_started, pod))
        if is_job and (outcome := self.outcome(pod)):
            await _persist(partial(self.run, pod, outcome))

    def stop(self) -> None:
        self.pods.stop()
        for task in (*self._pod_tasks.values(), *self.refusals):
            task.cancel()


async def _persist(request: Callable[[], Awaitable[object]]) -> None:
    for attempt in range(10):
        with suppress(ApiError):
            await request()
            return
        await asyncio.sleep(backoff(attempt))


def _path(pod: Json) -> str:
    return paths.of(paths.PODS, f"{pod['metadata']['namespace']}/{pod['metadata']['name']}")


@asynccontextmanager
async def kubelets(client: Client) -> AsyncIterator[Kubelets]:
    simulated = Kubelets(client)
    try:
        await simulated.pods.catch_up()
        yield simulated
    finally:
        simulated.stop()
