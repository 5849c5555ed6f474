"""Rules for the DaemonSets that a cluster has, in an order that cannot deadlock."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, count

from webhook.agents import tolerations
from webhook.fleet.snapshot import Snapshot
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import Gate, Taint, is_ours, untolerated
from webhook.reports import suggested_devices as devices
from webhook.reports import suggested_nodes
from webhook.reports.suggested_nodes import Choice, could_run_on
from webhook.reports.suggested_rule import Draft, Fleet, Member, Reasoned, listing, name_after
from webhook.reports.suggested_storage import ask_for_driver
from webhook.rules.known_agents import Role, recognise
from webhook.rules.listings import resolved

_MOST_LISTINGS = 64
_FOR_LABELS = Reasoned(10, "Its labels come a little after its pod is Ready. This gives them time.")
_WITHOUT_A_PROBE = Reasoned(5, "With no readiness probe, Ready only means started.")
_WHERE_TO_TOLERATE = {
    "ClusterPolicy": "the GPU operator's Helm value daemonsets.tolerations",
    "NVIDIADriver": "the NVIDIADriver's spec.tolerations",
}


class Suggestion:
    def __init__(self, known: Snapshot, essential: Sequence[str]) -> None:
        """`essential` names the node of each pod of DNS and of the API server's tunnel."""
        self._known = known
        self.gated = suggested_nodes.gated_nodes(known.nodes.values(), essential)
        self.taint_prefix = suggested_nodes.taint_prefix(known.nodes.values())
        self._everywhere = Choice(self.gated.selector, "")
        working = [
            node
            for _, node in sorted(known.nodes.items())
            if node.ready and not node.exempt and self.gated.selector.matches(node.labels)
            if not (node.registering or node.unschedulable or any(map(is_ours, node.taints)))
        ]
        self._fleet = Fleet(working, known.observe(known.graph.now))
        self.drafts: list[Draft] = []
        self.left_out: dict[str, str] = {}
        """The DaemonSets that no new rule waits for, and why."""
        self._providers: dict[Role, list[str]] = {role: [] for role in Role}
        unlisted = self._unlisted()
        for name, members in self._groups(unlisted):
            self._draft(name, members)
        awaited = {each.daemon_set.key for draft in self.drafts for each in draft.awaited}
        self.left_out = {key: why for key, why in self.left_out.items() if key not in awaited}
        self._finish()
        self._let_start([each for each in unlisted if each.key not in awaited])
        self.shortfalls = self._shortfalls()
        """By where an operator takes tolerations: its DaemonSets, and the gates that they lack."""

    @property
    def controllers(self) -> list[str]:
        agents = (member.agent for draft in self.drafts for member in draft.awaited)
        return list(dict.fromkeys(each.controller for each in agents if each.controller))

    def _unlisted(self) -> list[DaemonSet]:
        """A rule in dry run counts as listing one, since it will soon be enforced."""
        graph, daemon_sets = self._known.graph, self._known.daemon_sets
        for name, rule in sorted(resolved(graph, daemon_sets).rules.items()):
            for key in () if rule.deleting else (each.key for each in rule.spec.daemon_sets):
                self.left_out[key] = f"rule {name} lists it already"
                agent = recognise(daemon_sets[key]) if key in daemon_sets else None
                is_usable = name in graph.in_force and not rule.runs_last
                if agent and is_usable and name not in self._providers[agent.role]:
                    self._providers[agent.role].append(name)
        others = (each for key, each in sorted(daemon_sets.items()) if key not in self.left_out)
        return [each for each in others if not each.is_hook]

    def _groups(self, daemon_sets: Iterable[DaemonSet]) -> Iterator[tuple[str, Sequence[Member]]]:
        members = []
        for each in daemon_sets:
            if not could_run_on(each, self.gated.selector):
                self.left_out[each.key] = "it runs only on Windows or other ungated nodes"
            elif agent := recognise(each):
                members.append(Member(each, agent))
                self.left_out[each.key] = "no label tells which nodes have its devices"
            else:
                self.left_out[each.key] = "nothing shows that workloads need it"
        groups: dict[tuple[str, str], list[Member]] = {}
        for member in sorted(members, key=lambda each: list(Role).index(each.agent.role)):
            match member.agent.role:
                case Role.STORAGE:
                    group = name_after(member.daemon_set), member.daemon_set.key
                case Role.DEVICES | Role.VALIDATOR:
                    group = devices.device_rule_name(member.daemon_set), Role.DEVICES
                case role:
                    group = role.value, ""
            groups.setdefault(group, []).append(member)
        for (name, _), found in groups.items():
            yield from ((name, some) for some in batched(found, _MOST_LISTINGS, strict=False))

    def _draft(self, name: str, members: Sequence[Member]) -> None:
        role = members[0].agent.role
        if role in (Role.DEVICES, Role.VALIDATOR):
            drafts = list(devices.device_drafts(name, members, self.gated.selector, self._fleet))
        else:
            drafts = [Draft(name, self._everywhere, self._fleet)]
        if role is Role.STORAGE:
            ask_for_driver(drafts[0], members[0].daemon_set)
        after = self._providers[Role.NETWORK] if role is not Role.NETWORK else []
        if role is Role.DEVICES and any(devices.selects_late(e.daemon_set) for e in members):
            after = after + self._providers[Role.NODE_FEATURES]
        for draft in drafts:
            for each in members:
                require = devices.requirement(each, members, draft)
                if node := draft.wait_for(each, require):
                    self.left_out[each.daemon_set.key] = f"it is not Ready on working node {node}"
            if draft.awaited:
                draft.after = list(dict.fromkeys(after))
                self._providers[role].append(self._add(draft))

    def _add(self, draft: Draft) -> str:
        """Taking a name that a rule depends on could close a cycle."""
        taken = {each.name for each in self.drafts}.union(
            name
            for rule in self._known.graph.rules.values()
            for name in (rule.name, rule.taint.key.partition("/")[2], *rule.dependencies)
        )
        numbered = (f"{draft.name}-{number}" if number > 1 else draft.name for number in count(1))
        draft.name = next(each for each in numbered if each not in taken)
        draft.taint_key = self.taint_prefix + draft.name
        self.drafts.append(draft)
        return draft.name

    def _finish(self) -> None:
        roles = [(draft, draft.awaited[0].agent.role) for draft in self.drafts]
        # Only the last, since it may be a plug-in such as Multus that configures the node.
        for draft in [d for d, role in roles if role in (Role.NETWORK, Role.NETWORK_PLUGINS)][-1:]:
            reason = "Kubernetes lifts not-ready once the node's network is configured."
            draft.ask("absentTaints", [names.NOT_READY], reason)
        for draft, role in roles:
            is_probed = all(each.daemon_set.pod_spec.probed for each in draft.awaited)
            if role is Role.NODE_FEATURES:
                draft.signals["stableSeconds"] = _FOR_LABELS
            elif not is_probed and (role is Role.NETWORK_PLUGINS or not draft.signals):
                draft.signals["stableSeconds"] = _WITHOUT_A_PROBE

    def _let_start(self, others: Sequence[DaemonSet]) -> None:
        """List them in a first rule, so that they get a toleration for every new gate."""
        firsts: list[Draft] = []
        for draft in self.drafts:
            if not any(draft.nodes.selector.overlaps(each.nodes.selector) for each in firsts):
                firsts.append(draft)
        for draft in firsts:
            reason = "No node waits for the rest. They are listed so that they start as before."
            for each in [each for each in others if self._needs_listing(each, draft)]:
                if len(draft.listings) == _MOST_LISTINGS:
                    draft = Draft("other-agents", draft.nodes, self._fleet, after=draft.after)
                    draft.ask("absentTaints", [names.NOT_READY], "A rule needs a signal.")
                    self._add(draft)
                draft.listings.append(Reasoned(listing(each, "Never"), reason))
                reason = ""

    def _needs_listing(self, daemon_set: DaemonSet, first: Draft) -> bool:
        if untolerated(daemon_set.tolerations, [Taint(first.taint_key, effect="NoSchedule")]):
            return any(could_run_on(daemon_set, each.nodes.selector) for each in self.drafts)
        # It starts anyway, and a rule that is not the first would hold it back. But the
        # toleration policy objects to one that no rule lists.
        return not first.after and daemon_set.metadata.namespace != "kube-system"

    def _shortfalls(self) -> dict[str, tuple[list[str], set[Gate]]]:
        daemon_sets, rules = self._known.daemon_sets, [each.rule() for each in self.drafts]
        graph = resolved(self._known.graph.with_rules(rules), daemon_sets)
        found: dict[str, tuple[list[str], set[Gate]]] = {}
        for key in sorted(graph.listed_by.keys() & daemon_sets.keys()) if rules else ():
            each = daemon_sets[key]
            lacking = {taint.gate for taint in tolerations.lacking(graph, each)}
            if lacking and not tolerations.may_change(graph, each):
                where = f"{each.operator.kind} {each.operator.name}" if each.operator else key
                where = _WHERE_TO_TOLERATE.get(where.partition(" ")[0], where)
                keys, gates = found.setdefault(where, ([], set()))
                keys.append(key)
                gates |= lacking
        return found
