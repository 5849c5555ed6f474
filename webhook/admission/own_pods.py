"""Keeping our own new pods off the nodes that are on their way out."""

from webhook.admission.review import Answer, Request, document, set_fields
from webhook.agents.placement import nodes_to_avoid
from webhook.cluster.caches import Caches
from webhook.objects.pod import decode_pod
from webhook.objects.wire import dig

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


async def admit_own_pod(caches: Caches, request: Request) -> Answer:
    avoided = nodes_to_avoid(decode_pod(request.object).spec, caches.nodes.items.values())
    if not avoided:
        return Answer()
    # A requirement on a field takes one value, and terms are alternatives.
    elsewhere = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in avoided]
    sent = document(request.object)
    terms = dig(sent, "spec", "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or [{}]
    narrowed = [{**t, "matchFields": [*t.get("matchFields", ()), *elsewhere]} for t in terms]
    affinity = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": narrowed}}}
    return Answer(set_fields(sent, {"spec": {"affinity": affinity}}))
