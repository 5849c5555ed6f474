"""Which nodes a suggested rule selects, and why."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from webhook.objects import names, syntax
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.selectors import OPERATORS, Expression, Selector

ESSENTIAL_PODS = Selector({}, (Expression("k8s-app", "In", ("kube-dns", "konnectivity-agent")),))
"""DNS and the API server's tunnel."""

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_WORKERS = Selector({"kubernetes.io/os": "linux"}, (Expression(_CONTROL_PLANE, "DoesNotExist"),))
_KARPENTER = "karpenter.sh/nodepool"
_FIXED_AUTOSCALER_FLAGS = ("cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool")
POOLS = (_KARPENTER, "eks.amazonaws.com/nodegroup", *_FIXED_AUTOSCALER_FLAGS)


class Choice(NamedTuple):
    selector: Selector
    reason: str


def gated_nodes(nodes: Collection[Node], essential: Iterable[str]) -> Choice:
    """`essential` names the node of each of the ESSENTIAL_PODS."""
    if any(_CONTROL_PLANE in node.labels for node in nodes):
        return Choice(_WORKERS, "The rules leave out the control plane's nodes for that.")
    pools = {node.name: _pool(node) for node in nodes}
    hosts = Counter(pool for name in essential if (pool := pools.get(name)))
    if hosts and len(set(pools.values())) > 1:
        # Karpenter's nodes come and go, so a fixed pool is the safer home.
        key, value = min(hosts, key=lambda pool: (pool[0] == _KARPENTER, -hosts[pool], pool))
        selector = narrowed(_WORKERS, [Expression(key, "NotIn", (value,))])
        return Choice(selector, f"The rules leave out the pool {key}={value}, where DNS runs now.")
    lack = "This cluster has none, and" if nodes else "If your provider hides those,"
    advice = "keep one small pool out: add its label to each nodeSelector, with operator NotIn."
    if nodes:
        lack += " no separate pool for DNS, so every new Linux node will be gated. To be safe,"
    return Choice(_WORKERS, f"The rules leave out the control plane's nodes. {lack} {advice}")


def _pool(node: Node) -> tuple[str, str] | None:
    return next(((key, node.labels[key]) for key in POOLS if key in node.labels), None)


def taint_prefix(nodes: Collection[Node]) -> str:
    """GKE and AKS take no flags for Cluster Autoscaler, and Karpenter does not know its prefix."""
    keys = {pool[0] for node in nodes if (pool := _pool(node))}
    fixed = _KARPENTER not in keys and not keys.isdisjoint(_FIXED_AUTOSCALER_FLAGS)
    return names.STARTUP_TAINT_PREFIX if fixed else names.TAINT_PREFIXES[0]


def narrowed(selector: Selector, more: Iterable[Expression]) -> Selector:
    added = [each for each in dict.fromkeys(more) if each not in selector.expressions]
    return Selector(selector.match_labels, (*selector.match_expressions, *added))


def placements(daemon_set: DaemonSet) -> list[Selector]:
    """It runs on the nodes that match any of these. Terms that no rule could repeat are omitted."""
    spec = daemon_set.pod_spec
    own = Selector(spec.node_selector or {})
    found = [
        narrowed(own, term.match_expressions)
        for term in spec.terms
        if term.match_expressions and not term.match_fields
        if all(each.operator in OPERATORS for each in term.match_expressions)
    ]
    usable = found if spec.terms else [own]
    return [each for each in usable if not any(syntax.selector_faults("", each))]


def could_run_on(daemon_set: DaemonSet, nodes: Selector) -> bool:
    found = placements(daemon_set)
    some_omitted = len(found) < max(1, len(daemon_set.pod_spec.terms))
    return some_omitted or any(map(nodes.overlaps, found))
