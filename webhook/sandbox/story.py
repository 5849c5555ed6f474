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
from webhook.sandbox.kubelets import Kubelets, Outcome, node_document
from webhook.sandbox.processes import until
from webhook.sandbox.timeline import Timeline

EXAMPLE = MANIFESTS / "examples" / "gpu-node"
NODES = GOOD, BAD = "gpu-1", "gpu-2"
_FAILURE = 1, "GPU 3 has uncorrectable ECC errors"
_POOL = {"pool": "gpu"}
_START_SECONDS = {"cni": 0.6, "storage": 0.4, "gpu-driver": 0.8, "validation": 0.6}
_GATES = list(_START_SECONDS)
_REPORT_SECONDS = 0.2
"""From a pod turning Ready to the kubelet hearing of its driver or its devices."""
_CSI_DRIVER, _GPU = "disks.example.com", "example.com/gpu"
_REPORTS = {
    "storage": ("registered", _CSI_DRIVER),
    "gpu-driver": ("advertised", _GPU),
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
        kubelets.start_time = lambda pod: _START_SECONDS.get(_app(pod), 0)
        kubelets.outcome, kubelets.once_ready = _outcome, self._report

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
        await asyncio.gather(*(self._kubelets.register(node_document(n, _POOL)) for n in NODES))

        async def ended() -> bool:
            works = self._timeline.revisions(GOOD, "ready", f"work-{GOOD}")
            lifted = self._timeline.revisions(GOOD, "lifted", "validation")
            failed = any(each[2:4] == (BAD, "failed") for each in self._timeline.moments)
            return bool(works and lifted and failed)

        await until(ended, f"{GOOD} to take work, and {BAD} to be Failed")

    async def _report(self, pod: Json) -> None:
        """On any node, so that one which the user adds also gets as far as its test."""
        node = pod["spec"]["nodeName"]
        await asyncio.sleep(_REPORT_SECONDS)
        if _app(pod) == "storage":
            await self._kubelets.register_csi_driver(node, _CSI_DRIVER)
        elif _app(pod) == "gpu-driver":
            await self._kubelets.advertise(node, {_GPU: "8"})

    def faults(self) -> Iterator[str]:
        yield from self._timeline.faults(GOOD, {**_WAITS, f"work-{GOOD}": _GATES})
        yield from self._timeline.faults(BAD, _WAITS)
        if self._timeline.revisions(BAD, "bound", f"work-{BAD}"):
            yield f"{BAD} took work, although it failed its test"
        for node in NODES:
            for gate, (what, subject) in _REPORTS.items():
                reported = min(self._timeline.revisions(node, what, subject), default=math.inf)
                if any(each < reported for each in self._timeline.revisions(node, "lifted", gate)):
                    yield f"{gate} was lifted on {node} before {subject} was {what}"


def _app(pod: Json) -> str:
    return str(pod["metadata"].get("labels", {}).get("app"))


def _outcome(pod: Json) -> Outcome:
    return _FAILURE if pod["spec"]["nodeName"] == BAD else (0, "")


def _workload(node: str) -> Json:
    return {
        "metadata": {"name": f"work-{node}"},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "containers": [{"name": "work", "image": "example.com/work"}],
        },
    }
