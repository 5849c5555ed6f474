"""What the DaemonSet controller goes by to tell whether a pod is up to date."""

from sys import intern

import msgspec
from msgspec import Struct

from webhook.objects import names
from webhook.objects.pod import decode_pod, shared
from webhook.objects.taints import Toleration
from webhook.objects.wire import Json, Meta, Wire, dig, without_nulls

HASH_LABEL = "controller-revision-hash"
GENERATION_LABEL = "pod-template-generation"


def pod_generation(metadata: Meta) -> int | None:
    label = (metadata.labels or {}).get(GENERATION_LABEL, "")
    return int(label) if label.isdecimal() else None


def without_tolerations(owner: Json) -> Json:
    """The rest of the pod template in a DaemonSet, or in a ControllerRevision's data."""
    template = dig(owner, "spec", "template") or {}
    return {**template, "spec": {**template.get("spec", {}), "tolerations": None}}


class _ControllerRevision(Wire, frozen=True):
    metadata: Meta
    revision: int = 0
    data: Json = {}


class Revision(Struct, frozen=True):
    """One of the templates that a DaemonSet has had."""

    metadata: Meta
    number: int
    tolerations: tuple[Toleration, ...]
    rest: Json

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> Revision:
        stored = msgspec.json.decode(raw, type=_ControllerRevision)
        data = without_nulls(stored.data)
        written = dig(data, "spec", "template", "spec", "tolerations") or ()
        tolerations = msgspec.convert(written, tuple[Toleration, ...])
        return cls(stored.metadata, stored.revision, tolerations, without_tolerations(data))

    @property
    def hash(self) -> str:
        return (self.metadata.labels or {}).get(HASH_LABEL, "")


class PodRevision(Struct, frozen=True, gc=False):
    """A pod, with only what says which template it runs."""

    key: str
    version: str
    daemon_set: str
    hash: str
    generation: int | None
    tolerations: tuple[Toleration, ...] = ()
    carried: bool = False
    """We set its generation to the one that our own change of the template was to get."""
    terminating: bool = False

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> PodRevision:
        pod = decode_pod(raw)
        meta, labels = pod.metadata, pod.metadata.labels or {}
        return cls(
            f"{meta.namespace}/{meta.name}",
            meta.resource_version,
            intern(pod.daemon_set),
            intern(labels.get(HASH_LABEL, "")),
            pod_generation(meta),
            shared(pod.spec.tolerations),
            names.CARRIED_LABEL in labels,
            meta.deletion_timestamp is not None,
        )
