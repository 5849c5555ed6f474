"""Where each kind of workload keeps its pod's tolerations."""

import msgspec

from webhook.objects.taints import Toleration
from webhook.objects.wire import Json, dig, without_nulls

_TEMPLATE = ("spec", "template", "spec")
POD_SPEC_PATHS = {
    ("v1", "Pod"): ("spec",),
    ("v1", "ReplicationController"): _TEMPLATE,
    ("apps/v1", "DaemonSet"): _TEMPLATE,
    ("apps/v1", "Deployment"): _TEMPLATE,
    ("apps/v1", "ReplicaSet"): _TEMPLATE,
    ("apps/v1", "StatefulSet"): _TEMPLATE,
    ("batch/v1", "Job"): _TEMPLATE,
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


def tolerations_of(document: Json) -> tuple[Toleration, ...]:
    path = POD_SPEC_PATHS.get((str(document.get("apiVersion")), str(document.get("kind"))))
    found = dig(document, *path, "tolerations") if path else None
    return msgspec.convert(without_nulls(found or []), tuple[Toleration, ...])
