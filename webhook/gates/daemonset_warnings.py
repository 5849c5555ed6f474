"""What a write means for the DaemonSets that rules list."""

from collections.abc import Iterator, Mapping

from webhook.gates import tolerations
from webhook.gates.forecast import will
from webhook.messages.wording import listing, quoted
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import untolerated
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


def daemon_set_warnings(
    rule: Rule, before: Graph, after: Graph, daemon_sets: Mapping[str, DaemonSet]
) -> Iterator[str]:
    """Looks only at the gates that the write can add to each DaemonSet, so as to stay linear."""
    if rule.name not in after.in_force:
        return
    restarted: list[str] = []
    manual: list[str] = []
    for key in sorted(after.listed_by.keys() & daemon_sets.keys()):
        among = {rule.gate}
        for lister in after.listed_by[key]:
            if lister.name == rule.name or lister is not before.in_force.get(lister.name):
                among.update(after.gates)
            else:
                was, now = before.position[lister.name], after.position[lister.name]
                among.update(before.members(was.upstream & ~now.upstream))
        if untolerated(daemon_sets[key].tolerations, tolerations.needs(after, key, among)):
            (restarted if tolerations.injects(after, key) else manual).append(key)
    if restarted:
        yield f"{will(rule)} restart these DaemonSets to add tolerations: {listing(restarted)}."
    if manual:
        yield (
            f"rule {quoted(rule.name)}: these DaemonSets lack tolerations and have "
            f"injectTolerations: false: {listing(manual)}. Give them their rule's "
            "status.tolerations."
        )
