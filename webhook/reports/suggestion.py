"""Rules for the DaemonSets that a cluster has, in an order that cannot deadlock."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from webhook.agents import tolerations
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.selectors import Selector
from webhook.objects.taints import Gate, Taint, untolerated
from webhook.reports import suggested_nodes
from webhook.reports.suggested_rule import Draft, Member, Reasoned, fill
from webhook.rules.graph import Graph
from webhook.rules.known_agents import (
    AGENTS,
    GPU,
    MONITORING,
    NETWORK,
    NODE_FEATURES,
    Agent,
    recognise,
)
from webhook.rules.listings import resolved

_MOST_LISTINGS = 64
_OTHERS = "other-agents"
_TOLERANT = Agent("a DaemonSet that tolerates every gate already", _OTHERS, holds=False)
_ON_HOST_NETWORK = Agent("on the host's network, so others may need it", _OTHERS, holds=False)
_ORDER = [*dict.fromkeys(each.rule for each in AGENTS), _OTHERS]


class Inventory(NamedTuple):
    graph: Graph
    daemon_sets: Mapping[str, DaemonSet]
    nodes: Collection[Node]
    essential: Sequence[str]
    """The node of each pod of DNS and of the API server's tunnel."""


class Shortfall(NamedTuple):
    """What an operator has to give its DaemonSet."""

    key: str
    where: str
    gates: list[Gate]


class Suggestion:
    def __init__(self, found: Inventory) -> None:
        self._found = found
        self.gated = suggested_nodes.gated_nodes(found.nodes, found.essential)
        self.taint_prefix = suggested_nodes.taint_prefix(found.nodes)
        self.unknown: list[str] = []
        self.left_out: dict[str, str] = {}
        """The DaemonSets that get no rule for some other reason, and that reason."""
        self._agents = {key: recognise(each) for key, each in sorted(found.daemon_sets.items())}
        self._listers = _listers(found)
        members = list(self._members())
        self.shortfalls = self._shortfalls(self._draft(members))
        # If an agent lacks tolerations and no node waits for it, leave it out, to start last.
        # Any other such agent has its whole rule withheld.
        lacking = {each.key for each in self.shortfalls}
        spared = {
            daemon_set.key
            for daemon_set, agent in members
            if daemon_set.key in lacking and agent.rule in (MONITORING, _OTHERS)
        }
        self.left_out |= dict.fromkeys(spared, "its operator has to give it tolerations first")
        self.drafts = self._draft([each for each in members if each.daemon_set.key not in spared])
        _withhold(self.drafts, lacking)

    @property
    def controllers(self) -> list[str]:
        agents = (member.agent for draft in self.drafts for member in draft.members)
        return list(dict.fromkeys(each.controller for each in agents if each.controller))

    def _members(self) -> Iterator[Member]:
        gate = Taint(f"{self.taint_prefix}any", effect="NoSchedule")
        for key, agent in self._agents.items():
            daemon_set = self._found.daemon_sets[key]
            if key in self._listers:
                self.left_out[key] = f"rule {self._listers[key][0]} lists it already"
                continue
            tolerant = not untolerated(daemon_set.tolerations, [gate])
            if not suggested_nodes.could_run_on(daemon_set, self.gated.selector):
                self.left_out[key] = "it runs only on Windows or other nodes that are not gated"
            elif agent:
                yield Member(daemon_set, agent)
                continue
            else:
                self.unknown.append(key)
                if daemon_set.pod_spec.host_network and not tolerant:
                    yield Member(daemon_set, _ON_HOST_NETWORK)
            # The toleration policy would warn of it, unless a rule lists it.
            if tolerant and daemon_set.metadata.namespace != "kube-system":
                self.left_out.pop(key, None)
                yield Member(daemon_set, _TOLERANT)

    def _draft(self, members: Sequence[Member]) -> list[Draft]:
        by_kind: dict[str, list[Member]] = {}
        for member in members:
            by_kind.setdefault(member.agent.rule, []).append(member)
        if not (self._found.graph.in_force or any(each.holds for each in members)):
            return []
        drafts: list[Draft] = []
        providers = {kind: self._existing(kind) for kind in (NETWORK, NODE_FEATURES)}
        taken = self._taken_names()
        for kind in _ORDER:
            of_kind = by_kind.get(kind, [])
            for start in range(0, len(of_kind), _MOST_LISTINGS):
                numbered = (f"{kind}-{number}" if number > 1 else kind for number in count(1))
                taken.add(name := next(each for each in numbered if each not in taken))
                some = of_kind[start : start + _MOST_LISTINGS]
                draft = Draft(name, self.taint_prefix + name, some, self.gated.selector)
                fill(draft, _upstream(kind, some, providers), self._found.nodes)
                drafts.append(draft)
                providers.get(kind, []).append(name)
        return drafts

    def _existing(self, kind: str) -> list[str]:
        """The rules in force that already wait for an agent of this kind."""
        keys = (key for key, agent in self._agents.items() if agent and agent.rule == kind)
        listers = {name for key in keys for name in self._listers.get(key, ())}
        in_force = self._found.graph.in_force
        return sorted(name for name in listers if name in in_force and not in_force[name].runs_last)

    def _taken_names(self) -> set[str]:
        """Taking a name that a rule depends on could close a cycle."""
        return {
            name
            for rule in self._found.graph.rules.values()
            for name in (rule.name, rule.taint.key.partition("/")[2], *rule.dependencies)
        }

    def _shortfalls(self, drafts: Sequence[Draft]) -> list[Shortfall]:
        found = self._found
        graph = resolved(found.graph.with_rules(each.rule() for each in drafts), found.daemon_sets)
        shortfalls = []
        for key in sorted(graph.listed_by.keys() & found.daemon_sets.keys()) if drafts else ():
            daemon_set, agent = found.daemon_sets[key], self._agents[key]
            if (owner := daemon_set.operator) is None or tolerations.may_change(graph, daemon_set):
                continue
            if gates := [each.gate for each in tolerations.lacking(graph, daemon_set)]:
                where = agent.tolerations_in if agent else ""
                shortfalls.append(Shortfall(key, where or f"{owner.kind} {owner.name}", gates))
        return shortfalls


def _listers(found: Inventory) -> dict[str, list[str]]:
    """The rules that list each DaemonSet. One in dry run counts, as it will soon be enforced."""
    listers: dict[str, list[str]] = {}
    for name, rule in sorted(resolved(found.graph, found.daemon_sets).rules.items()):
        for listing in () if rule.deleting else rule.spec.daemon_sets:
            listers.setdefault(listing.key, []).append(name)
    return listers


def _upstream(kind: str, members: Sequence[Member], providers: Mapping[str, list[str]]) -> Reasoned:
    if kind in (NETWORK, _OTHERS):
        return Reasoned([])
    places: list[Selector] = [
        place for each in members for place in suggested_nodes.placements(each.daemon_set)
    ]
    needs_labels = kind == GPU or suggested_nodes.late_labels(places)
    if kind != NODE_FEATURES and needs_labels and providers[NODE_FEATURES]:
        names = list(dict.fromkeys(providers[NETWORK] + providers[NODE_FEATURES]))
        return Reasoned(names, "These agents need Node Feature Discovery's labels.")
    return Reasoned(list(providers[NETWORK]))


def _withhold(drafts: Sequence[Draft], lacking: Collection[str]) -> None:
    """Mark the drafts that would hold nodes for ever. `drafts` must be in dependency order."""
    withheld: set[str] = set()
    network_is_shut_out = False
    for draft in drafts:
        upstream = draft.fields.get("dependsOn", Reasoned([])).value
        if any(each.daemon_set.key in lacking for each in draft.members):
            draft.withheld = "its DaemonSets lack the tolerations that are named above"
            network_is_shut_out |= draft.members[0].agent.rule == NETWORK
        elif network_is_shut_out or not withheld.isdisjoint(upstream):
            draft.withheld = "a rule that comes before it is commented out"
        if draft.withheld:
            withheld.add(draft.name)
