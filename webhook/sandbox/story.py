"""What the demo does: GPU nodes join under the example's rules, and one fails its test."""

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
from webhook.sandbox.machines import CSI_DRIVERS, FAULT, GPU
from webhook.sandbox.processes import until
from webhook.sandbox.timeline import Timeline

EXAMPLE = MANIFESTS / "examples" / "gpu-node"
NODES = GOOD, BAD = "gpu-1", "gpu-2"
_POOL = {"pool": "gpu"}
_REPORTS = {
    "storage": ("registered", CSI_DRIVERS["storage"]),
    "gpu-driver": ("advertised", GPU),
    "validation": ("succeeded", "validation"),
}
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

    async def apply_example(self) -> Result:
        async def tolerated() -> bool:
            graph = await snapshot.read_graph(self._plane.client)
            return len(graph.rules) == len(_WAITS) and not any(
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
        await asyncio.gather(*(self._kubelets.register(_node(n)) for n in NODES))

        async def ended() -> bool:
            works = self._timeline.revisions(GOOD, "ready", f"work-{GOOD}")
            lifted = self._timeline.revisions(GOOD, "lifted", "validation")
            failed = any(each[2:4] == (BAD, "failed") for each in self._timeline.moments)
            return bool(works and lifted and failed)

        await until(ended, f"{GOOD} to take work, and {BAD} to be Failed")

    def faults(self) -> Iterator[str]:
        yield from self._timeline.faults(GOOD, {**_WAITS, f"work-{GOOD}": list(_WAITS)})
        yield from self._timeline.faults(BAD, _WAITS)
        if self._timeline.revisions(BAD, "bound", f"work-{BAD}"):
            yield f"{BAD} took work, although it failed its test"
        for node in NODES:
            for gate, (what, subject) in _REPORTS.items():
                reported = min(self._timeline.revisions(node, what, subject), default=math.inf)
                if any(each < reported for each in self._timeline.revisions(node, "lifted", gate)):
                    yield f"{gate} was lifted on {node} before {subject} was {what}"


def _node(name: str) -> Json:
    node = node_document(name, _POOL)
    if name == BAD:
        node["metadata"]["annotations"] = {f"{FAULT}validation": "fail"}
    return node


def _workload(node: str) -> Json:
    return {
        "metadata": {"name": f"work-{node}"},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "containers": [{"name": "work", "image": "example.com/work"}],
        },
    }
