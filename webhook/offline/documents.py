"""Manifests as they come from files: unwrapping lists, and the order to install them in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.messages.wording import quoted
from webhook.objects import names
from webhook.objects.wire import Json, dig
from webhook.rules.graph import Graph

_INSTALL_ORDER = (
    ("Namespace",),
    ("CustomResourceDefinition",),
    ("PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "CSIDriver"),
    ("NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget"),
    ("ServiceAccount",),
    ("Secret", "ConfigMap", "PodTemplate", "PersistentVolume"),
    ("PersistentVolumeClaim",),
    ("ClusterRole", "Role"),
    ("ClusterRoleBinding", "RoleBinding"),
    ("Service",),
    (names.POLICY_KIND,),
    (names.RULE_KIND,),
    ("DaemonSet",),
    ("Pod", "ReplicationController", "ReplicaSet", "Deployment", "StatefulSet", "Job", "CronJob"),
    ("HorizontalPodAutoscaler", "Ingress", "APIService"),
    ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)
_RANK = {kind: rank for rank, kinds in enumerate(_INSTALL_ORDER) for kind in kinds}


class Place(NamedTuple):
    file: str
    document: int
    line: int
    items: tuple[int, ...] = ()
    """The way down through lists, counted from 1."""

    def __str__(self) -> str:
        items = "".join(f", item {item}" for item in self.items)
        return f"{self.file}:{self.line} (document {self.document}{items})"


class BadInput(Exception):
    """The input cannot be read as manifests. The message says where and why."""


class Document(NamedTuple):
    place: Place
    content: Json

    @property
    def kind(self) -> str:
        return str(self.content["kind"])

    @property
    def name(self) -> str:
        meta = self.content.get("metadata")
        return str(dig(meta, "name") or dig(meta, "generateName") or "")

    @property
    def is_daemon_set(self) -> bool:
        return (self.content["apiVersion"], self.kind) == ("apps/v1", "DaemonSet")


def unwrapped(place: Place, content: Any) -> Iterator[Document]:
    """The object itself, or the objects in it if it is a list of any kind."""
    if not isinstance(content, dict):
        found = quoted(content, 40) if isinstance(content, str) else "a list or a lone value"
        raise BadInput(f"{place}: {found} is not a Kubernetes object, which is a map of fields.")
    kind = content.get("kind")
    is_list = isinstance(kind, str) and kind.endswith("List") and "items" in content
    if is_list and isinstance(items := content["items"] or [], list):
        # The API server leaves the type off the items of a typed list.
        implied = {"apiVersion": content.get("apiVersion"), "kind": str(kind).removesuffix("List")}
        for number, item in enumerate(items, 1):
            typed = {**implied, **item} if isinstance(item, dict) else item
            yield from unwrapped(place._replace(items=(*place.items, number)), typed)
    elif kind != "List":
        for field in ("kind", "apiVersion"):
            if not (content.get(field) and isinstance(content[field], str)):
                raise BadInput(f"{place}: {field} is missing. Add it, or leave this file out.")
        yield Document(place, content)
    elif content.get("items"):
        raise BadInput(f"{place}: items is not a list. Start each entry with a dash.")


def install_rank(kind: str, name: str, graph: Graph) -> tuple[int, int]:
    """Sorts what others need first."""
    rule = graph.rules.get(name) if kind == names.RULE_KIND else None
    return _RANK.get(kind, len(_INSTALL_ORDER)), graph.depth(rule) if rule else 0
