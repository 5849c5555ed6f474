"""The toleration policy: which pods may skip the queue."""

from typing import NamedTuple

from webhook.messages.fault import Fault, Outcome
from webhook.messages.wording import listing, quoted
from webhook.objects.taints import Toleration
from webhook.rules.graph import Graph
from webhook.rules.policy import TolerationPolicy


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    added: list[Toleration]
    """The tolerations that this write brings in."""
    daemon_set: str = ""
    """The DaemonSet that it is, or that it is proven to be a pod of."""


def review_workload(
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
    fault = Fault(
        "",
        "could start on a node that is not ready: "
        f"toleration {listing(offenders, 3)} skips {listing(sorted(skipped), 3)}",
        f"Tolerate only the taints that it needs,{or_list} or add {quoted(workload.namespace)} "
        "to the NodeReadinessPolicy's exemptNamespaces.",
        f"{workload.kind} {quoted(workload.name)}",
    )
    return Outcome((fault,)) if policy.mode == "Enforce" else Outcome(warnings=(str(fault),))
