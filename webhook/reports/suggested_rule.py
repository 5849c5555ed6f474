"""One suggested rule, which asks for nothing that a working node lacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.wire import Json
from webhook.reports.suggested_nodes import Choice
from webhook.rules.known_agents import Agent
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations


class Member(NamedTuple):
    daemon_set: DaemonSet
    agent: Agent


class Reasoned(NamedTuple):
    value: Any
    reason: str = ""


class Fleet(NamedTuple):
    working: Sequence[Node]
    """The gated nodes that take work today."""
    seen: Observations


@dataclass
class Draft:
    name: str
    nodes: Choice
    fleet: Fleet
    taint_key: str = ""
    after: list[str] = field(default_factory=list)
    awaited: list[Member] = field(default_factory=list)
    signals: dict[str, Reasoned] = field(default_factory=dict)
    listings: list[Reasoned] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def selected(self) -> list[Node]:
        return [node for node in self.fleet.working if self.nodes.selector.matches(node.labels)]

    def lacking(self, spec: Json) -> str:
        """A working node that would not meet `spec`, or nothing."""
        (signal,) = Rule.parse({"spec": spec}).signals
        readings = ((node.name, signal.read(node, self.fleet.seen, ())) for node in self.selected)
        return next((name for name, each in readings if not (each.met or each.lacks_source)), "")

    def ask(self, name: str, value: list[Any] | Json, reason: str) -> None:
        """Add to the signal of this name, if the working nodes have what it asks for."""
        if node := self.lacking({name: value}):
            asked = msgspec.json.encode(value).decode()
            self.doubts.append(f"Left out, because working node {node} lacks it: {name}: {asked}")
            return
        old, said = self.signals.get(name, Reasoned(type(value)()))
        merged = old | value if isinstance(value, dict) else old + value
        self.signals[name] = Reasoned(merged, said if reason in said else f"{said} {reason}")

    def wait_for(self, member: Member, require: str = "WhereItRuns") -> str:
        """Or else name a working node on which its pod is not Ready."""
        entry = listing(member.daemon_set, require)
        if node := self.lacking({"daemonSets": [entry]}):
            return node
        self.awaited.append(member)
        self.listings.append(Reasoned(entry, f"This is {member.agent.title}."))
        if (key := member.agent.taint) and all(e.agent.taint != key for e in self.awaited[:-1]):
            reason = f"{names.TAINT_OWNERS[key]} lifts its own taint when it is ready."
            self.ask("absentTaints", [key], reason)
        return ""

    @property
    def fields(self) -> dict[str, Reasoned]:
        return {
            "nodeSelector": Reasoned(msgspec.to_builtins(self.nodes.selector), self.nodes.reason),
            "taint": Reasoned({"key": self.taint_key, "effect": "NoSchedule"}),
            "enforcementMode": Reasoned("bootstrap-only"),
            "existingNodes": Reasoned("Skip"),
            **({"dependsOn": Reasoned(self.after)} if self.after else {}),
            **self.signals,
        }

    def rule(self) -> Rule:
        spec = {name: each.value for name, each in self.fields.items()}
        spec["daemonSets"] = [each.value for each in self.listings]
        return Rule.parse({"metadata": {"name": self.name}, "spec": spec})


def listing(daemon_set: DaemonSet, require: str) -> Json:
    meta = daemon_set.metadata
    return {"namespace": meta.namespace, "name": meta.name, "require": require}


def name_after(daemon_set: DaemonSet) -> str:
    """Short enough for a taint's key, with room for a number."""
    return (
        daemon_set.metadata.name.removesuffix("-node").removesuffix("-daemonset")[:56].strip("-.")
    )


def description(daemon_set: DaemonSet) -> str:
    images = (each.image.split("/", 1)[-1] for each in daemon_set.pod_spec.containers)
    return " ".join([daemon_set.metadata.name, *images])


def words_of(name: str) -> set[str]:
    """Those in the name of a resource or a driver that could be in its agent's `description`."""
    return set(re.findall(r"\w{3,}", name)) - {"com", "k8s", "csi", "gpu", "device", "devices"}
