"""The toleration policy: which pods may skip the queue."""

from typing import NamedTuple

from webhook.messages.fault import Fault, Outcome
from webhook.messages.wording import listing, quoted
from webhook.objects.taints import Gate, Toleration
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


def _offence(graph: Graph, tolerations: list[Toleration]) -> str:
    """Which of them skip which gates, or nothing if none does."""
    skipped: set[Gate] = set()
    offenders = []
    for each in dict.fromkeys(tolerations):
        rules = graph.by_taint_key.get(each.key, []) if each.key else graph.in_force.values()
        if gates := [rule.gate for rule in rules if each.matches(rule.taint)]:
            offenders.append(str(each))
            skipped.update(gates)
    if not offenders:
        return ""
    return f"toleration {listing(offenders, 3)} skips {listing(sorted(skipped), 3)}"


def review_workload(
    workload: Workload, graph: Graph, policy: TolerationPolicy, own_namespace: str
) -> Outcome:
    if (
        policy.mode == "Off"
        or workload.namespace in ("kube-system", own_namespace, *policy.exempt_namespaces)
        or workload.namespace in graph.test_namespaces
        or workload.daemon_set in graph.listed_by
    ):
        return Outcome()
    if not (cause := _offence(graph, workload.added)):
        return Outcome()
    or_list = " list it in a rule's daemonSets," if workload.kind == "DaemonSet" else ""
    fault = Fault(
        "",
        f"could start on a node that is not ready: {cause}",
        f"Tolerate only the taints that it needs,{or_list} or add {quoted(workload.namespace)} "
        "to the NodeReadinessPolicy's exemptNamespaces.",
        f"{workload.kind} {quoted(workload.name)}",
    )
    return Outcome((fault,)) if policy.mode == "Enforce" else Outcome(warnings=(str(fault),))
