"""What every Kubernetes object has in common, as it is written in JSON."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

type Json = dict[str, Any]


class Wire(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Declares only the fields that we use. Skipping the rest is what makes decoding fast."""


class Owner(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    controller: bool = False
    uid: str = ""


class Meta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()

    @property
    def owning_node_uid(self) -> str:
        return next((each.uid for each in self.owner_references if each.kind == "Node"), "")


class Condition(Wire, frozen=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None

    @property
    def since(self) -> float | None:
        return seconds_of(self.last_transition_time)


def seconds_of(text: str | None) -> float | None:
    """Reporters choose their times, and the API server takes some that Python does not."""
    try:
        return datetime.fromisoformat(text or "").timestamp()
    except ValueError:
        return None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def dig(document: Any, *path: str) -> Any:
    """The value at `path`, or None where the way ends early."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def without_nulls(value: Any) -> Any:
    """A copy as the API server sees it, to which a field set to null is no field."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value
