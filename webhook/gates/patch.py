"""The one patch that takes a node from what it is to what it should be."""

from collections.abc import Mapping

import msgspec

from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.stored_record import write_record
from webhook.objects.wire import Json


def merge_patch(node: Node, wanted: Node) -> Json:
    """Taints can only be written as a whole list, so the version guards everyone else's."""
    metadata: Json = {"resourceVersion": node.version}
    annotations = _difference(node.marks, wanted.marks)
    if wanted.record != node.record:
        annotations[names.RECORD] = write_record(wanted.record)
    if annotations:
        metadata["annotations"] = annotations
    if wanted.labels != node.labels:
        metadata["labels"] = _difference(node.labels, wanted.labels)
    spec: Json = {}
    if wanted.taints != node.taints:
        spec["taints"] = msgspec.to_builtins(list(wanted.taints.values()))
    if wanted.unschedulable != node.unschedulable:
        spec["unschedulable"] = wanted.unschedulable
    return {"metadata": metadata, "spec": spec}


def _difference(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    changed = {key: value for key, value in after.items() if before.get(key) != value}
    return {**dict.fromkeys(before.keys() - after.keys()), **changed}
