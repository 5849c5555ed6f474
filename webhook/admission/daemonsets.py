"""Tolerations for a listed DaemonSet, and the pause in which its running pods get them."""

import msgspec

from webhook.admission.review import Answer, Request, document, set_fields
from webhook.agents import pause, tolerations
from webhook.cluster.caches import Caches
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import without_tolerations
from webhook.objects.wire import Json
from webhook.rule_warnings.daemonsets import go_signal_warnings


async def admit_daemon_set(caches: Caches, request: Request) -> Answer:
    graph, new, sent = caches.graph, DaemonSet.decode(request.object), document(request.object)
    old = DaemonSet.decode(request.old_object) if request.updates else None
    same_template = request.updates and (
        without_tolerations(sent) == without_tolerations(document(request.old_object))
    )
    warnings = list(go_signal_warnings(graph.listed_by.get(new.key, ()), new))
    writer = request.options.field_manager if request.options else ""
    injection = tolerations.inject(graph, new, old, same_template, writer)
    stored = injection.tolerations if injection else new.tolerations
    kept = old is not None and stored == old.tolerations
    begins = old is not None and not kept and writer.startswith(tolerations.WRITER)
    may_go_on = same_template and kept and writer != names.END_OF_PAUSE
    strategy, paused = pause.admitted(new, old, begins, may_go_on)

    spec: Json = {"updateStrategy": {"type": strategy}} if strategy != new.strategy else {}
    if stored != new.tolerations:
        spec["template"] = {"spec": {"tolerations": msgspec.to_builtins(list(stored))}}
    wanted = {names.PAUSED: paused}
    if injection:
        wanted[names.ADDED_TOLERATIONS] = ",".join(injection.added) or None
    written = new.metadata.annotations or {}
    changes: Json = {"spec": spec} if spec else {}
    if annotations := {key: value for key, value in wanted.items() if value != written.get(key)}:
        changes["metadata"] = {"annotations": annotations}
    return Answer(set_fields(sent, changes), warnings=warnings)
