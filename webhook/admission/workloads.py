"""The toleration policy, with the exemptions that rest on who is asking."""

import msgspec

from webhook.admission.review import Answer, Request, document
from webhook.agents.toleration_policy import Workload, review_workload
from webhook.cluster.caches import Caches
from webhook.cluster.watch import PartialMetadata
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import decode_pod
from webhook.objects.wire import dig
from webhook.objects.workloads import tolerations_of

DAEMON_SET_CONTROLLER = "system:serviceaccount:kube-system:daemon-set-controller"
_DAEMON_SET_CONTROLLERS = (DAEMON_SET_CONTROLLER, "system:kube-controller-manager")


async def admit_workload(caches: Caches, namespace: str, request: Request) -> Answer:
    new, user = document(request.object), request.user_info
    meta, kind = (
        msgspec.json.decode(request.object, type=PartialMetadata).metadata,
        str(new.get("kind")),
    )
    if "kubernetes.io/config.mirror" in (meta.annotations or {}) and "system:nodes" in user.groups:
        return Answer()
    excused = set(tolerations_of(document(request.old_object)) if request.updates else ())
    daemon_set = ""
    if kind == "DaemonSet":
        daemon_set = DaemonSet.decode(request.object).key
    elif kind == "Pod" and user.username in _DAEMON_SET_CONTROLLERS:
        # Anyone can write an owner reference, so it counts only from the controller.
        daemon_set = decode_pod(request.object).daemon_set
        # What we added stays in a template after its rule is gone, and must not stop its pods.
        if owner := caches.daemon_sets.items.get(daemon_set):
            excused |= owner.added
    name = meta.name or str(dig(new, "metadata", "generateName"))
    added = [each for each in tolerations_of(new) if each not in excused]
    workload = Workload(kind, request.namespace, name, added, daemon_set)
    outcome = review_workload(workload, caches.graph, caches.policy.tolerations, namespace)
    return Answer(faults=outcome.faults, warnings=outcome.warnings)
