"""The little that is kept of a workload until the rules are known."""

from typing import NamedTuple

import msgspec

from webhook.objects.daemonset import HOOK_ANNOTATIONS, DaemonSet
from webhook.objects.taints import Toleration
from webhook.objects.wire import dig, without_nulls
from webhook.objects.workloads import tolerations_of
from webhook.offline.documents import Document, Place


class ReadWorkload(NamedTuple):
    """Text in place of a value says why that cannot be read. It is reported only if it matters."""

    place: Place
    kind: str
    name: str
    namespace: str
    names_its_namespace: bool
    tolerations: tuple[Toleration, ...] | str
    daemon_set: DaemonSet | str | None

    @property
    def key(self) -> str:
        """Only a DaemonSet has one."""
        return "" if self.daemon_set is None else f"{self.namespace}/{self.name}"


def read_workload(document: Document, default_namespace: str) -> ReadWorkload:
    written = dig(document.content, "metadata", "namespace")
    namespace = str(written or default_namespace)
    tolerations: tuple[Toleration, ...] | str
    try:
        tolerations = tolerations_of(document.content)
    except msgspec.ValidationError as error:
        tolerations = str(error)
    daemon_set: DaemonSet | str | None
    try:
        daemon_set = (
            read_daemon_set(document, default_namespace) if document.is_daemon_set else None
        )
    except msgspec.ValidationError as error:
        daemon_set = str(error)
    place, kind, name = document.place, document.kind, document.name
    return ReadWorkload(place, kind, name, namespace, bool(written), tolerations, daemon_set)


def read_daemon_set(document: Document, default_namespace: str) -> DaemonSet:
    written = document.content.get("metadata")
    metadata = {key: dig(written, key) for key in ("labels", "ownerReferences")}
    namespace = str(dig(written, "namespace") or default_namespace)
    metadata |= {"name": document.name, "namespace": namespace}
    metadata["annotations"] = {key: dig(written, "annotations", key) for key in HOOK_ANNOTATIONS}
    content = {"metadata": metadata, "spec": document.content.get("spec") or {}}
    return msgspec.convert(without_nulls(content), DaemonSet)
