"""One suggested rule: its signals, and the reason for each choice."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from webhook.objects import names, syntax
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.selectors import Selector
from webhook.objects.taints import Taint, untolerated
from webhook.objects.wire import Json
from webhook.reports import suggested_nodes
from webhook.rules.known_agents import GPU, MONITORING, NETWORK, NODE_FEATURES, Agent
from webhook.rules.rule import Rule

_ANY_TAINT = [Taint("example.com/any", effect=each) for each in ("NoSchedule", "NoExecute")]
_SECONDS_WITHOUT_A_PROBE = 5
_SECONDS_FOR_LABELS = 10


class Member(NamedTuple):
    daemon_set: DaemonSet
    agent: Agent

    @property
    def holds(self) -> bool:
        return self.agent.holds and self.agent.rule != MONITORING


class Reasoned(NamedTuple):
    value: Any
    reason: str = ""


@dataclass
class Draft:
    name: str
    taint_key: str
    members: Sequence[Member]
    selector: Selector
    fields: dict[str, Reasoned] = field(default_factory=dict)
    listings: list[Reasoned] = field(default_factory=list)
    withheld: str = ""
    """Why applying it now would hold nodes for ever."""

    def rule(self) -> Rule:
        spec = {name: each.value for name, each in self.fields.items()}
        spec["daemonSets"] = [each.value for each in self.listings]
        return Rule.parse({"metadata": {"name": self.name}, "spec": spec})


def fill(draft: Draft, after: Reasoned, nodes: Collection[Node]) -> None:
    """Narrow the selector, which starts as all gated nodes, and choose every field."""
    kind = draft.members[0].agent.rule
    signals: dict[str, Reasoned] = {}
    why = _for_gpus(draft, signals, nodes) if kind == GPU else _for_csi(draft, signals)
    if late := suggested_nodes.late_labels([draft.selector]):
        why += (
            f" Unless your pool sets {late[0]}, it comes only after Node Feature Discovery has "
            "run, and the node may have taken work by then. To close that gap, select on a label "
            "that the pool has from the start."
        )
    signals |= _taints(draft.members, is_network=kind == NETWORK)
    draft.listings = list(_listings(draft.members, signals))
    draft.fields = {
        "nodeSelector": Reasoned(msgspec.to_builtins(draft.selector), why),
        "taint": Reasoned({"key": draft.taint_key, "effect": "NoSchedule"}),
        "enforcementMode": Reasoned("bootstrap-only"),
        "existingNodes": Reasoned("Skip"),
        **({"dependsOn": after} if after.value else {}),
        **signals,
        **_delay(draft.members, signals),
    }


def _for_gpus(draft: Draft, signals: dict[str, Reasoned], nodes: Collection[Node]) -> str:
    stack = sorted(draft.members, key=lambda each: not each.agent.resource)
    resource = stack[0].agent.resource
    draft.selector, why = suggested_nodes.gpu_nodes(
        draft.selector, [each.daemon_set for each in stack], nodes, resource
    )
    if resource:
        signals["allocatable"] = Reasoned(
            {resource: "1"},
            "The plugin's pod is Ready before the node advertises its GPUs. With mixed MIG or "
            "renamed shared GPUs, name the resource that your nodes advertise.",
        )
    return why


def _for_csi(draft: Draft, signals: dict[str, Reasoned]) -> str:
    """`csiDrivers` holds every selected node, so the driver must be sure to run on all of them."""
    drivers = [each for each in draft.members if each.agent.csi_driver]
    if len(drivers) != 1:
        return ""
    daemon_set, agent = drivers[0]
    name, where = agent.registers_as(daemon_set), suggested_nodes.placements(daemon_set)
    if (
        len(where) != 1
        or len(daemon_set.pod_spec.terms) > 1
        or untolerated(daemon_set.tolerations, _ANY_TAINT)
        or not syntax.is_name(name)
    ):
        return ""
    signals["csiDrivers"] = Reasoned([name], "Its pod is Ready before the driver has registered.")
    gated, draft.selector = (
        draft.selector,
        suggested_nodes.narrowed(draft.selector, where[0].expressions),
    )
    return "" if draft.selector == gated else f"Only the nodes that {daemon_set.key} runs on."


def _taints(members: Sequence[Member], is_network: bool) -> dict[str, Reasoned]:
    keys = {each.agent.taint: None for each in members if each.agent.taint}
    reasons = [
        f"{names.TAINT_OWNERS[key]} lifts its own taint, if your nodes have it, when it is ready."
        for key in keys
        if key != names.NOT_READY
    ]
    if is_network:
        keys[names.NOT_READY] = None
        reasons.append("Kubernetes lifts not-ready once the CNI has configured the node.")
    elif not any(each.holds for each in members):
        keys[names.NOT_READY] = None
        reasons.append("A rule needs a signal. This one holds no node that is Ready.")
    return {"absentTaints": Reasoned(list(keys), " ".join(reasons))} if keys else {}


def _delay(members: Sequence[Member], signals: Collection[str]) -> dict[str, Reasoned]:
    holding = [each for each in members if each.holds]
    if any(each.agent.rule == NODE_FEATURES for each in holding):
        reason = "Its labels come a little after its pod is Ready. This gives them time."
        return {"stableSeconds": Reasoned(_SECONDS_FOR_LABELS, reason)}
    if not signals and not all(each.daemon_set.pod_spec.probed for each in holding):
        reason = "With no readiness probe, Ready only means started. So see that it stays up."
        return {"stableSeconds": Reasoned(_SECONDS_WITHOUT_A_PROBE, reason)}
    return {}


def _listings(members: Sequence[Member], signals: Collection[str]) -> Iterator[Reasoned]:
    listed: list[Json] = []
    for member in members:
        meta, agent = member.daemon_set.metadata, member.agent
        entry: Json = {"namespace": meta.namespace}
        reason = f"This is {agent.title}."
        if agent.shared_label and Selector(agent.shared_label).matches(meta.labels or {}):
            entry["selector"] = {"matchLabels": agent.shared_label}
            reason += " The selector also finds the DaemonSet of a kernel that comes later."
        else:
            entry["name"] = meta.name
        entry["require"] = "WhereItRuns" if member.holds else "Never"
        if agent.csi_driver and "csiDrivers" not in signals:
            reason += (
                " csiDrivers would be the better signal, but would hold for ever any node that the "
                "driver's affinity or tolerations leave out. Add it if there is none."
            )
        if entry not in listed:
            listed.append(entry)
            yield Reasoned(entry, reason)
