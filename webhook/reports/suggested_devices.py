"""The rules for device plugins and DRA drivers: which nodes have the devices, and which devices."""

import re
from collections.abc import Collection, Iterator, Sequence

from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.selectors import Expression, Selector
from webhook.reports.suggested_nodes import POOLS, Choice, narrowed, placements
from webhook.reports.suggested_rule import Draft, Fleet, Member, description, name_after, words_of
from webhook.rules.known_agents import Role
from webhook.signals.devices import offered

_LATE = re.compile(r"feature\.node\.kubernetes\.io/|nvidia\.com/")
"""Node Feature Discovery, or an operator that follows it, adds these to a running node."""
_FLIPPED = "nvidia.com/gpu.deploy."
"""The GPU operator changes these to stop its agents for a while, on new nodes too."""
_NVIDIA_NODES = (
    Expression("nvidia.com/gpu.present", "In", ("true",)),
    Expression("nvidia.com/gpu.workload.config", "NotIn", ("vm-passthrough", "vm-vgpu")),
)
_PARTITIONED = {"nvidia.com/mig.config.state": "success"}
_DEVICE_LABEL = re.compile(
    r"(?:[^/]*(?:karpenter|google|azure|amazonaws)[^/]*/)?[^/]*(?:gpu|accelerator|nvidia)[^/]*"
)
"""A provider's label, or one with no prefix. A vendor's own come from an agent, and so late."""


def selects_late(daemon_set: DaemonSet) -> bool:
    return any(_LATE.search(str(each)) for each in placements(daemon_set))


def device_rule_name(daemon_set: DaemonSet) -> str:
    """NVIDIA has several agents that serve the same nodes."""
    text = description(daemon_set)
    return "gpu" if "nvidia" in text and "mellanox" not in text else name_after(daemon_set)


def device_drafts(
    name: str, members: Sequence[Member], gated: Selector, fleet: Fleet
) -> Iterator[Draft]:
    """One for each kind of node, if labels tell them apart. None if no label means devices."""
    plugins = [each.daemon_set for each in members if each.agent.role is Role.DEVICES]
    kinds: dict[tuple[str, ...], list[Node]] = {}
    for node in fleet.working:
        if offers := _offers(node, plugins, fleet):
            kinds.setdefault(offers, []).append(node)
    own = _shared_terms(plugins, fleet.working)
    offering = [node for nodes in kinds.values() for node in nodes]
    # A node whose plugin has died shows nothing about which nodes have the devices.
    known = {name for offers in kinds for name in offers}
    others = offering + [node for node in fleet.working if known.isdisjoint(node.allocatable)]
    labels = [_born_with(nodes, others) for nodes in kinds.values()]
    if not (labels and all(labels)):
        labels = [_born_with(offering, others)]
    for label in labels:
        if label:
            terms = [label, *(each for each in own if not _LATE.search(each.key))]
            reason = f"Today, exactly the nodes with these devices have {label}."
        elif terms := _own_labels(own, is_nvidia=name == "gpu"):
            reason = "Only the nodes whose labels say that they have these devices."
            if late := [each.key for each in terms if _LATE.search(each.key)]:
                reason += (
                    f" Unless your pool sets {late[0]}, it comes late or never, and the node may "
                    "have taken work by then. Select on a label that the pool has from the start."
                )
        else:
            return
        draft = Draft(name, Choice(narrowed(gated, terms), reason), fleet)
        _ask_for_devices(draft, plugins)
        yield draft


def requirement(member: Member, members: Sequence[Member], draft: Draft) -> str:
    """A plugin that its operator has stopped runs nowhere, and the node must wait all the same."""
    if not any(_FLIPPED in str(each) for each in placements(member.daemon_set)):
        return "WhereItRuns"
    plugins = [each for each in members if each.agent.role is Role.DEVICES]
    if nodes := draft.selected:
        plugins = [each for each in plugins if any(map(each.daemon_set.targets, nodes))]
    return "Always" if plugins == [member] else "WhereItRuns"


def _offers(node: Node, plugins: Sequence[DaemonSet], fleet: Fleet) -> tuple[str, ...]:
    """Nothing records who offers a device, so go by a word that its name shares with a plugin's."""
    names = [key for key, amount in node.allocatable.items() if "/" in key and str(amount) != "0"]
    names += [driver for driver, count in offered(node, fleet.seen).items() if count]
    text = " ".join(description(each) for each in plugins if names and each.targets(node))
    return tuple(name for name in sorted(names) if any(word in text for word in words_of(name)))


def _born_with(nodes: Sequence[Node], working: Collection[Node]) -> Expression | None:
    """A label that a node has from the start, and that only `nodes` have."""
    labels = nodes[0].labels if nodes else {}
    telling = [key for key, value in labels.items() if _DEVICE_LABEL.fullmatch(f"{key}={value}")]
    # The maker's name takes in the most nodes to come, and a count or a size the fewest.
    telling.sort(key=lambda key: (labels[key] != "nvidia", labels[key].isdigit(), key))
    for key in (*telling, *POOLS, "node.kubernetes.io/instance-type"):
        if key in labels:
            label = Expression(key, "In", tuple(sorted({n.labels.get(key, "") for n in nodes})))
            holders = {node.name for node in working if label.holds(node.labels)}
            if holders == {node.name for node in nodes}:
                return label
    return None


def _shared_terms(plugins: Sequence[DaemonSet], working: Collection[Node]) -> list[Expression]:
    """What all of them ask of a node. Of a plugin's alternatives, the widest counts."""

    def size(selector: Selector) -> int:
        return sum(selector.matches(node.labels) for node in working)

    asked = [max(placements(each), key=size, default=Selector()).expressions for each in plugins]
    shared = [term for terms in asked[:1] for term in terms if all(term in e for e in asked)]
    return [each for each in shared if not each.key.startswith(_FLIPPED)]


def _own_labels(own: Sequence[Expression], is_nvidia: bool) -> list[Expression]:
    """A plugin that runs everywhere may never turn Ready on a node without its devices."""
    positive = (each for each in own if each.operator in ("In", "Exists"))
    if any(not each.key.endswith(("/os", "/arch")) for each in positive):
        return list(own)
    return [*_NVIDIA_NODES, *own] if is_nvidia else []


def _ask_for_devices(draft: Draft, plugins: Sequence[DaemonSet]) -> None:
    nodes, reason = draft.selected, "The pod is Ready before the node offers its devices."
    offers = sorted({name for node in nodes for name in _offers(node, plugins, draft.fleet)})
    for name in offers:
        if "/" not in name:
            draft.ask("devices", [{"driver": name}], reason)
        else:
            amount = "1" if draft.lacking({"allocatable": {name: "All"}}) else "All"
            draft.ask("allocatable", {name: amount}, reason)
    if nodes and not draft.lacking(partitioned := {"nodeLabels": {"matchLabels": _PARTITIONED}}):
        reason = "The MIG manager takes the GPUs away again while it partitions them."
        draft.ask("nodeLabels", partitioned["nodeLabels"], reason)
    if not offers:
        draft.doubts.append(
            "No working node shows what these nodes offer. Add allocatable or devices yourself, "
            "or run suggest on a cluster that has such a node."
        )
