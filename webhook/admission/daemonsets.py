"""Tolerations for a listed DaemonSet."""

import msgspec

from webhook.admission.review import Answer, Request, document, set_fields
from webhook.cluster.caches import Caches
from webhook.gates import tolerations
from webhook.gates.daemonset_warnings import go_signal_warnings
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import without_tolerations
from webhook.objects.wire import Json


async def admit_daemon_set(caches: Caches, request: Request) -> Answer:
    graph, new, sent = caches.graph, DaemonSet.decode(request.object), document(request.object)
    old = DaemonSet.decode(request.old_object) if request.updates else None
    same_template = request.updates and (
        without_tolerations(sent) == without_tolerations(document(request.old_object))
    )
    warnings = list(go_signal_warnings(graph.listed_by.get(new.key, ()), new))
    writer = request.options.field_manager if request.options else ""
    injection = tolerations.inject(graph, new, old, same_template, writer)
    if injection is None:
        return Answer(warnings=warnings)
    changes: Json = {}
    if injection.tolerations != new.tolerations:
        written = msgspec.to_builtins(list(injection.tolerations))
        changes["spec"] = {"template": {"spec": {"tolerations": written}}}
    added = ",".join(injection.added) or None
    if added != (new.metadata.annotations or {}).get(names.ADDED_TOLERATIONS):
        changes["metadata"] = {"annotations": {names.ADDED_TOLERATIONS: added}}
    return Answer(set_fields(sent, changes), warnings=warnings)
