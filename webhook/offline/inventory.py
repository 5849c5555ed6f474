"""What `suggest` needs of some files."""

from collections.abc import Iterable

import msgspec

from webhook.messages.wording import quoted
from webhook.objects import names, syntax
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import Pod, PodDocument
from webhook.objects.selectors import Selector
from webhook.objects.wire import without_nulls
from webhook.offline.documents import BadInput, Document
from webhook.offline.workloads import read_daemon_set
from webhook.rules.rule import Rule
from webhook.signals.csi_drivers import CSI_NODES
from webhook.signals.devices import RESOURCE_SLICES
from webhook.signals.signal import ByNode

_OTHER_APPS_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ControllerRevision")
_NODE_OBJECTS = {"CSINode": CSI_NODES, "ResourceSlice": RESOURCE_SLICES}


class Contents:
    def __init__(self, documents: Iterable[Document], namespace: str, pods: Selector) -> None:
        self._namespace, self._pods = namespace, pods
        self.rules: list[Rule] = []
        self.daemon_sets: dict[str, DaemonSet] = {}
        self.nodes: dict[str, Node] = {}
        self.node_objects: dict[str, ByNode] = {}
        self.agents_pods: list[Pod] = []
        self.nodes_of_pods: list[str] = []
        """Where the selected pods run."""
        for document in documents:
            try:
                self._add(document)
            except (msgspec.ValidationError, UnicodeEncodeError) as error:
                cause = f"{document.kind} {quoted(document.name)}: {error}. Correct that field."
                raise BadInput(f"{document.place}: {cause}") from error
        if not self.daemon_sets:
            raise BadInput("the input holds no DaemonSet. Try: kubectl get daemonsets -A -o yaml")

    def _add(self, document: Document) -> None:
        place, content = document.place, without_nulls(document.content)
        match content["apiVersion"], document.kind:
            case "apps/v1", "DaemonSet":
                daemon_set = read_daemon_set(document, self._namespace)
                for name in (daemon_set.metadata.namespace, daemon_set.metadata.name):
                    if not syntax.is_name(name):
                        advice = syntax.NAME_ADVICE
                        raise BadInput(f"{place}: {quoted(name)} is not a valid name. {advice}")
                self.daemon_sets[daemon_set.key] = daemon_set
            case version, "DaemonSet" if version.startswith(("apps/", "extensions/")):
                raise BadInput(f"{place}: Kubernetes serves DaemonSets only as apps/v1.")
            case "apps/v1", kind if kind not in _OTHER_APPS_KINDS:
                raise BadInput(
                    f"{place}: apps/v1 has no kind {quoted(kind)}. Did you mean DaemonSet?"
                )
            case names.API_VERSION, names.RULE_KIND:
                self.rules.append(rule := Rule.parse(content))
                if rule.unreadable:
                    raise BadInput(f"{place}: {rule.unreadable}")
            case "v1", "Node":
                self.nodes[document.name] = Node.decode(msgspec.json.encode(content))
            case _, kind if kind in _NODE_OBJECTS:
                collection = _NODE_OBJECTS[kind]
                found = collection.decode(msgspec.Raw(msgspec.json.encode(content)))
                self.node_objects.setdefault(collection.path, ByNode()).changed(None, found)
            case "v1", "Pod":
                pod = msgspec.convert(content, PodDocument)
                if self._pods.matches(pod.metadata.labels or {}):
                    self.nodes_of_pods.append(pod.node)
                if pod.daemon_set:
                    self.agents_pods.append(Pod.of(pod))
