"""Tolerations for a listed DaemonSet."""

import msgspec

from webhook.admission.review import Answer, Request, document, set_fields
from webhook.cluster.caches import Caches
from webhook.gates import tolerations
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.wire import Json, dig


async def admit_daemon_set(caches: Caches, request: Request) -> Answer:
    new, sent = DaemonSet.decode(request.object), document(request.object)
    old = DaemonSet.decode(request.old_object) if request.updates else None
    same_template = request.updates and _template(sent) == _template(document(request.old_object))
    injection = tolerations.inject(caches.graph, new, old, same_template)
    if injection is None:
        return Answer()
    changes: Json = {}
    if injection.tolerations != new.tolerations:
        written = msgspec.to_builtins(list(injection.tolerations))
        changes["spec"] = {"template": {"spec": {"tolerations": written}}}
    added = ",".join(injection.added) or None
    if added != (new.metadata.annotations or {}).get(names.ADDED_TOLERATIONS):
        changes["metadata"] = {"annotations": {names.ADDED_TOLERATIONS: added}}
    return Answer(set_fields(sent, changes))


def _template(daemon_set: Json) -> Json:
    """The pod template without its tolerations."""
    template = dig(daemon_set, "spec", "template") or {}
    return {**template, "spec": {**template.get("spec", {}), "tolerations": None}}
