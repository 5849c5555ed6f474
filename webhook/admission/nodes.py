"""Taints for a node that is being created, or that its labels or taints bring to a gate."""

import jsonpatch
import msgspec

from webhook.admission.review import Answer, Request
from webhook.cluster.caches import Caches
from webhook.gates import joining, plan
from webhook.gates.births import Births, judged
from webhook.objects import names
from webhook.objects.node import Node, NodeDocument
from webhook.objects.stored_record import write_record
from webhook.objects.wire import Json


def _annotation_path(key: str) -> str:
    return str(jsonpatch.JsonPointer.from_parts(["metadata", "annotations", key]).path)


_RECORD_PATH = _annotation_path(names.RECORD)
_decode = msgspec.json.Decoder(NodeDocument).decode


async def admit_node(caches: Caches, births: Births, request: Request) -> Answer:
    if request.updates and "system:nodes" in request.user_info.groups:
        # NodeRestriction would refuse the kubelet's whole update over a taint.
        return Answer()
    document, graph, seen = _decode(request.object), caches.graph, caches.observe()
    sent = Node.of(document)
    if not request.updates:
        wanted = births.judged(graph, joining.as_created(sent, seen.now), seen)
        return Answer(_patch(document, sent, wanted))
    node = joining.as_updated(graph, Node.of(_decode(request.old_object)), sent, seen)
    wanted = judged(graph, node, seen)
    return Answer(_patch(document, sent, wanted) if plan.closes_a_gate(node, wanted) else ())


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
        record = write_record(wanted.record)
        change = {"op": "add", "value": record} if record else {"op": "remove"}
        patch.append({"path": _RECORD_PATH, **change})
    for mark in sent.marks.keys() - wanted.marks.keys():
        patch.append({"op": "remove", "path": _annotation_path(mark)})
    return patch
