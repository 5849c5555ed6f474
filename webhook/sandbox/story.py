"""What the demo does: GPU nodes join under the example's rules, and work waits for them."""

import asyncio
import json
import math
from collections.abc import Iterator

from webhook import MANIFESTS
from webhook.agents import tolerations
from webhook.cluster import paths, snapshot
from webhook.objects.taints import untolerated
from webhook.objects.wire import Json
from webhook.sandbox.controlplane import ControlPlane, Result
from webhook.sandbox.kubelets import Kubelets, node_document
from webhook.sandbox.processes import until
from webhook.sandbox.timeline import Timeline

EXAMPLE = MANIFESTS / "examples" / "gpu-node"
NODES = ("gpu-1", "gpu-2")
_POOL = {"pool": "gpu"}
_START_SECONDS = {"cni": 0.6, "storage": 0.4, "gpu-driver": 0.8, "validation": 0.6}
_GATES = list(_START_SECONDS)
_REPORT_SECONDS = 0.2
"""From a pod turning Ready to the kubelet hearing of its driver or its devices."""
_CSI_DRIVER, _GPU = "disks.example.com", "example.com/gpu"
_REPORTS = {"storage": ("registered", _CSI_DRIVER), "gpu-driver": ("advertised", _GPU)}
# The expected order is written out, so that the demo does not check the graph against itself.
_WAITS = {
    "cni": [],
    "storage": ["cni"],
    "gpu-driver": ["cni"],
    "validation": ["cni", "storage", "gpu-driver"],
}


class Story:
    def __init__(self, plane: ControlPlane, kubelets: Kubelets, timeline: Timeline) -> None:
        self._plane, self._kubelets, self._timeline = plane, kubelets, timeline
        kubelets.start_time = lambda pod: _START_SECONDS.get(_app(pod), 0)

    async def apply_example(self) -> Result:
        async def tolerated() -> bool:
            graph = await snapshot.read_graph(self._plane.client)
            return len(graph.rules) == len(_GATES) and not any(
                untolerated(each.tolerations, tolerations.needs(graph, key))
                for key, each in (await snapshot.read_daemon_sets(self._plane.client)).items()
            )

        result = await self._plane.kubectl("apply", "-f", EXAMPLE)
        await until(tolerated, "the DaemonSets to get their tolerations")
        return result

    async def preview_node(self) -> list[Json]:
        """The taints that a server-side dry run shows on a new node."""
        node = json.dumps(node_document("preview", _POOL))
        arguments = ("apply", "--dry-run=server", "-o", "json", "-f", "-")
        result = await self._plane.kubectl(*arguments, stdin=node)
        return list(json.loads(result.out)["spec"]["taints"])

    async def try_a_cycle(self) -> Result:
        patch = json.dumps({"spec": {"dependsOn": ["gpu-driver"]}})
        return await self._plane.run("kubectl", "patch", "nrr", "cni", "--type=merge", "-p", patch)

    async def join_nodes(self) -> None:
        """The workloads come first, so that they would land at the first opening."""
        await self._timeline.csi_nodes.catch_up()
        for node in NODES:
            await self._plane.client.save(paths.within(paths.PODS, "default"), _workload(node))
        await asyncio.gather(*map(self._join, NODES))

    async def _join(self, node: str) -> None:
        async def happened(what: str, subject: str) -> None:
            async def seen() -> list[int]:
                return self._timeline.revisions(node, what, subject)

            await until(seen, f"{subject} to be {what} on {node}")

        await self._kubelets.register(node_document(node, _POOL))
        await happened("ready", "storage")
        await asyncio.sleep(_REPORT_SECONDS)
        await self._kubelets.register_csi_driver(node, _CSI_DRIVER)
        await happened("ready", "gpu-driver")
        await asyncio.sleep(_REPORT_SECONDS)
        await self._kubelets.advertise(node, {_GPU: "8"})
        await happened("ready", f"work-{node}")
        await happened("lifted", "validation")

    def faults(self) -> Iterator[str]:
        for node in NODES:
            yield from self._timeline.faults(node, {**_WAITS, f"work-{node}": _GATES})
            for gate, (what, subject) in _REPORTS.items():
                reported = min(self._timeline.revisions(node, what, subject), default=math.inf)
                if any(each < reported for each in self._timeline.revisions(node, "lifted", gate)):
                    yield f"{gate} was lifted on {node} before {subject} was {what}"


def _app(pod: Json) -> str:
    return str(pod["metadata"].get("labels", {}).get("app"))


def _workload(node: str) -> Json:
    return {
        "metadata": {"name": f"work-{node}"},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "containers": [{"name": "work", "image": "example.com/work"}],
        },
    }
