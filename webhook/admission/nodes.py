"""Taints for a node that is being created, or that a label change brings under a rule."""

import msgspec

from webhook.admission.review import Answer, Request
from webhook.cluster.caches import Caches
from webhook.gates import plan
from webhook.gates.evaluate import evaluate, no_room
from webhook.objects import names
from webhook.objects.node import Node, NodeDocument
from webhook.objects.wire import Json

_decode = msgspec.json.Decoder(NodeDocument).decode
_RECORD_PATH = "/metadata/annotations/" + names.RECORD.replace("/", "~1")


async def admit_node(caches: Caches, request: Request) -> Answer:
    document = _decode(request.object)
    sent = node = Node.of(document)
    if request.updates and "system:nodes" in request.user_info.groups:
        # NodeRestriction would refuse the kubelet's whole update over a taint.
        return Answer()
    seen = caches.observe()
    if not request.updates:
        node = plan.newborn(sent, seen.now)
    wanted = plan.admitted(node, evaluate(caches.graph, node, seen, no_room), seen)
    return Answer(_patch(document, sent, wanted))


def _patch(document: NodeDocument, sent: Node, wanted: Node) -> list[Json]:
    """Written out, because diffing would take longer than all the rest of the review."""
    patch: list[Json] = []
    if len(wanted.taints) != len(sent.taints):
        taints = list(wanted.taints.values())
        if document.spec is None:
            patch.append({"op": "add", "path": "/spec", "value": {}})
        patch.append({"op": "add", "path": "/spec/taints", "value": taints})
    if wanted.record != sent.record:
        if not document.metadata.annotations:
            patch.append({"op": "add", "path": "/metadata/annotations", "value": {}})
        record = wanted.record.encode()
        change = {"op": "add", "value": record} if record else {"op": "remove"}
        patch.append({"path": _RECORD_PATH, **change})
    return patch
