"""The little that we keep of a pod that pulls an image ahead."""

import msgspec
from msgspec import Struct

from webhook.objects.pod import decode_pod
from webhook.objects.pod_spec import Container
from webhook.objects.wire import Wire

_UNDER_WAY = ("ContainerCreating", "")
_PAST_THE_PULL = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


class _Spec(Wire, frozen=True):
    containers: tuple[Container, ...]


class _Document(Wire, frozen=True):
    spec: _Spec


class Pull(Struct, frozen=True, gc=False):
    key: str
    version: str
    uid: str
    node: str
    image: str
    arrived: bool | None
    """None while the pull is under way."""

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> Pull:
        pod, arrived = decode_pod(raw), None
        waiting = (each.state.waiting for each in pod.status.container_statuses)
        reason = next((each.reason for each in waiting if each), "")
        if pod.has_images or reason in _PAST_THE_PULL:
            arrived = True
        elif pod.status.phase == "Failed" or reason not in _UNDER_WAY:
            arrived = False
        image, meta = (
            msgspec.json.decode(raw, type=_Document).spec.containers[0].image,
            pod.metadata,
        )
        key = f"{meta.namespace}/{meta.name}"
        return cls(key, meta.resource_version, meta.uid, pod.node, image, arrived)
