"""The signal that says more than a CSI driver's Ready pod does."""

from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import Taint, untolerated
from webhook.reports.suggested_nodes import Choice, narrowed, placements
from webhook.reports.suggested_rule import Draft, description, words_of
from webhook.rules.known_agents import csi_driver
from webhook.signals.csi_drivers import CSI_NODES

_ANY_TAINT = [Taint("example.com/any", effect=each) for each in ("NoSchedule", "NoExecute")]


def ask_for_driver(draft: Draft, daemon_set: DaemonSet) -> None:
    """`csiDrivers` holds every selected node, so the driver must be sure to run on all of them."""
    name = csi_driver(daemon_set) or _registered_name(draft, daemon_set)
    where = placements(daemon_set)
    is_simple = len(where) == 1 and len(daemon_set.pod_spec.terms) <= 1
    if not name or not is_simple or untolerated(daemon_set.tolerations, _ANY_TAINT):
        draft.doubts.append("Add csiDrivers if the driver runs on every node that this selects.")
        return
    if (selector := narrowed(draft.nodes.selector, where[0].expressions)) != draft.nodes.selector:
        draft.nodes = Choice(selector, f"Only the nodes that {daemon_set.key} runs on.")
    reason = "Its pod is Ready before the driver has registered."
    if not (draft.selected and CSI_NODES.is_known(draft.fleet.seen)):
        reason += " No working node confirms this name, so check it: kubectl get csidrivers"
    draft.ask("csiDrivers", [name], reason)


def _registered_name(draft: Draft, daemon_set: DaemonSet) -> str:
    """The one driver on today's nodes that the DaemonSet seems to be named after, or nothing."""
    found = (each for node in draft.selected for each in CSI_NODES.on(node, draft.fleet.seen))
    names, text = {name for each in found for name in each.drivers}, description(daemon_set)
    fitting = [name for name in names if all(word in text for word in words_of(name))]
    return fitting[0] if len(fitting) == 1 else ""
