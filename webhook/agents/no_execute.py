"""Whether a NoExecute gate is safe yet, which it is once its taint would evict no listed agent."""

from collections.abc import Mapping

from webhook.agents import tolerations
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import DaemonSetPods
from webhook.objects.taints import Gate, Taint, evicts, untolerated
from webhook.rules.graph import Graph


def to_give(graph: Graph, daemon_set: DaemonSet) -> list[Taint]:
    """The evicting taints that its template tolerates, and so even its outdated pods should."""
    needed = tolerations.needs_to_stay(graph, daemon_set.key)
    lacking = untolerated(daemon_set.tolerations, needed)
    return [taint for taint in needed if taint.gate not in lacking]


def at_risk(
    graph: Graph, daemon_sets: Mapping[str, DaemonSet], pods: Mapping[str, DaemonSetPods]
) -> dict[Gate, list[str]]:
    """For each unsafe gate, the DaemonSets that should tolerate it and do not yet.

    The template and every pod must. Pods that are not known yet are taken to lack it.
    """
    found: dict[Gate, list[str]] = {}
    if not any(map(evicts, graph.gates)):
        return found
    for key in sorted(graph.listed_by.keys() & daemon_sets.keys()):
        needed = tolerations.needs_to_stay(graph, key)
        lists = [daemon_sets[key].tolerations, *(pods[key].tolerations if key in pods else [()])]
        for gate in {gate for each in lists for gate in untolerated(each, needed)}:
            found.setdefault(gate, []).append(key)
    return found
