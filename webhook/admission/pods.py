"""The scheduling gate, which holds back the agents that tolerate everything."""

from contextlib import suppress

import msgspec

from webhook.admission.review import Answer, Request, document, set_fields
from webhook.admission.workloads import DAEMON_SET_CONTROLLER, admit_workload
from webhook.agents.pod_order import awaits_labels, pod_must_wait
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import read_node
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import PodDocument, decode_pod
from webhook.objects.pod_spec import SchedulingGate

_READ_SECONDS = 1.5


async def admit_pod(client: Client, caches: Caches, namespace: str, request: Request) -> Answer:
    pod = decode_pod(request.object)
    if pod.daemon_set not in caches.graph.listed_by:
        # The toleration policy's own webhook leaves this account out, to save a second review.
        by_controller = request.user_info.username == DAEMON_SET_CONTROLLER
        return await admit_workload(caches, namespace, request) if by_controller else Answer()
    if not await _must_wait(client, caches, pod):
        return Answer()
    gates = [*pod.spec.scheduling_gates, SchedulingGate(names.SCHEDULING_GATE)]
    changes = {
        "spec": {"schedulingGates": msgspec.to_builtins(list(dict.fromkeys(gates)))},
        "metadata": {"labels": {names.GATED_LABEL: "true"}},
    }
    return Answer(set_fields(document(request.object), changes))


async def _must_wait(client: Client, caches: Caches, pod: PodDocument) -> bool:
    def waits_on(node: Node) -> bool:
        verdicts = evaluate(graph, node, caches.observe(), no_room)
        return pod_must_wait(graph, pod.daemon_set, verdicts) or awaits_labels(graph, owner, node)

    graph = caches.graph
    owner = DaemonSet.owning(pod)
    served = (rule.gate for rule in graph.listed_by.get(pod.daemon_set, ()))
    can_wait = any(rule.spec.depends_on for gate in served for rule in graph.gates[gate])
    # The API server refuses a pod that has both a node name and a scheduling gate.
    if pod.spec.node_name or not pod.node or not can_wait:
        return False
    cached = caches.nodes.items.get(pod.node)
    if cached and waits_on(cached):
        return True
    # The DaemonSet controller may know more than our cache, and letting go cannot be undone.
    with suppress(ApiError):
        live = await read_node(client, pod.node, timeout=_READ_SECONDS)
        return live is None or waits_on(live)
    return cached is None
