"""The toleration policy: which pods may skip the queue."""

from typing import NamedTuple

import msgspec

from webhook.rules.documents import without_nulls
from webhook.rules.graph import Graph
from webhook.rules.outcome import Outcome
from webhook.rules.policy import TolerationPolicy
from webhook.rules.taints import Toleration
from webhook.rules.wire import Json, dig
from webhook.rules.wording import listing, quoted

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


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    added: list[Toleration]
    """The tolerations that this write brings in."""
    daemon_set: str = ""
    """The DaemonSet that it is, or that it is proven to be a pod of."""


def review(
    workload: Workload, graph: Graph, policy: TolerationPolicy, own_namespace: str
) -> Outcome:
    if (
        policy.mode == "Off"
        or workload.namespace in ("kube-system", own_namespace, *policy.exempt_namespaces)
        or workload.daemon_set in graph.listed_by
    ):
        return Outcome()
    skipped: dict[str, None] = {}
    offenders = []
    for toleration in dict.fromkeys(workload.added):
        if gates := [r.gate for r in graph.in_force.values() if toleration.matches(r.taint)]:
            offenders.append(str(toleration))
            skipped.update(dict.fromkeys(gates))
    if not offenders:
        return Outcome()
    or_list = " list it in a rule's daemonSets," if workload.kind == "DaemonSet" else ""
    message = (
        f"{workload.kind} {quoted(workload.name)} could start on a node that is not ready: "
        f"toleration {listing(offenders, 3)} skips {listing(sorted(skipped), 3)}. "
        f"Tolerate only the taints that it needs,{or_list} or add {quoted(workload.namespace)} "
        "to the NodeReadinessPolicy's exemptNamespaces."
    )
    return Outcome(faults=(message,)) if policy.mode == "Enforce" else Outcome(warnings=(message,))
