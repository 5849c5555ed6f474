"""What a write to a rule will do to working nodes, played out with the leader's own logic."""

from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator

from msgspec.structs import replace

from webhook.fleet.counts import FleetCounts
from webhook.fleet.snapshot import Snapshot
from webhook.gates import forecast, tolerations
from webhook.gates.budget import Claim
from webhook.messages.fault import Cause
from webhook.messages.wording import counted, duration, quoted
from webhook.objects.node import Node
from webhook.objects.taints import repels
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations


class Preview:
    """Iterate over `steps` to the end, and then read `warnings`."""

    def __init__(self, after: Snapshot, changed: Rule, now: float) -> None:
        """`after` has the cluster as it is, and the rules as they will be."""
        self._after, self._changed = after, changed
        # Tolerations that we may add are only a moment away.
        unsafe = {
            gate
            for gate, keys in after.at_risk.items()
            if not all(tolerations.may_change(after.graph, after.daemon_sets[key]) for key in keys)
        }
        self._seen = replace(after.observe(now), unsafe_gates=unsafe)
        self._working = [node for node in after.nodes.values() if not node.unopened]
        self._counts = FleetCounts()
        self._taken: Counter[str] = Counter()

    def steps(self) -> Iterator[None]:
        """Each step is short, so that a server can do other work in between."""
        graph, gate = self._after.graph, self._changed.gate
        at_gate = {each.name: each.without_grace for each in graph.gates.get(gate, ())}
        frees_places = yield from self._play(Graph(map(_on_its_own, at_gate.values()), graph.now))
        # Only then can the write lead other rules to take nodes out, or depend on other gates.
        if frees_places:
            yield from self._play(Graph((graph.rules | at_gate).values(), graph.now))

    def _play(self, graph: Graph) -> Generator[None, None, bool]:
        counts = self._counts = FleetCounts()
        nodes, frees_places = {}, False
        for node in self._working:
            verdicts = counts.assess(graph, node, self._seen, grants=())
            kept = {
                gate: hold
                for gate, hold in node.record.held.items()
                if (verdicts[gate].hold if gate in verdicts else gate != self._changed.gate)
            }
            nodes[node.name] = node
            if len(kept) < len(node.record.held):
                frees_places = True
                lifted = node.record.held.keys() - kept.keys()
                taints = {gate: each for gate, each in node.taints.items() if gate not in lifted}
                nodes[node.name] = replace(
                    node, record=replace(node.record, held=kept), taints=taints
                )
                counts.assess(graph, nodes[node.name], self._seen, grants=())
            yield
        granting = True
        while granting:
            granting = False
            for name in counts.next_in_line(graph, graph.gates):
                node = nodes[name]
                verdicts = counts.assess(graph, node, self._seen, graph.gates)
                # As the leader's write would, so that the node's next claim finds it out already.
                held = node.record.held | {gate: v.hold for gate, v in verdicts.items() if v.hold}
                nodes[name] = replace(node, record=replace(node.record, held=held))
                granting = granting or held != node.record.held
                yield
        self._taken = Counter(
            verdict.rule.name
            for name, entry in counts.entries.items()
            for gate, verdict in entry.closed.items()
            if verdict.tainted and gate not in nodes[name].taints
        )
        return frees_places

    def warnings(self, exact: bool) -> Iterator[str]:
        graph = self._after.graph
        for name, rule in graph.in_force.items():
            usage, taken = self._counts.by_rule[name], self._taken[name]
            claims = {key: n for key, n in usage.items() if isinstance(key, Claim) and n}
            deferred = sum(claims.values())
            if taken or (deferred and rule.gate == self._changed.gate):
                subject = self._changed if name == self._changed.name else rule
                one_by_one = rule.spec.max_disrupted is None and any(each.silent for each in claims)
                verb = "taint and cordon" if rule.spec.cordon else "taint"
                yield (
                    f"{forecast.will(subject)} {verb} "
                    f"{'' if exact else 'up to '}{counted(taken, 'node')} in service"
                    + (f", if still unmet after {duration(rule.grace)}" if rule.grace else "")
                    + (f"; maxDisrupted defers {deferred} more." if deferred else ".")
                    + (" Nodes that report nothing go out one at a time." if one_by_one else "")
                )
        if self._changed.name in graph.in_force and not self._changed.spec.suspend:
            for doubt in doubts(graph.rules[self._changed.name], self._working, self._seen):
                yield f"rule {quoted(self._changed.name)}: {doubt.text}. {doubt.next_step}"


def _on_its_own(rule: Rule) -> Rule:
    """In force with no other rule, also if only its dependents kept it from being deleted."""
    metadata = replace(rule.metadata, deletion_timestamp=None)
    return replace(rule, metadata=metadata, spec=replace(rule.spec, depends_on=()))


def doubts(rule: Rule, working: Iterable[Node], seen: Observations) -> list[Cause]:
    selected = [node for node in working if rule.spec.node_selector.matches(node.labels)]
    return [doubt for signal in rule.signals for doubt in signal.doubts(selected, seen)]


def reach_warnings(rule: Rule, nodes: Collection[Node]) -> Iterator[str]:
    """For a selector that is new."""
    if rule.spec.suspend or not nodes:
        return
    name, selector = quoted(rule.name), rule.spec.node_selector
    selected = sum(selector.matches(node.labels) and not node.exempt for node in nodes)
    if not selected:
        yield (
            f"rule {name} selects none of the cluster's nodes. Check its nodeSelector, unless "
            "that pool is empty for now."
        )
    elif selected == len(nodes) and repels(rule.gate):
        yield (
            f"rule {name} selects every node, so after the loss of all of them DNS and the API "
            "server's tunnel have nowhere to run until it is met. Leave a pool of system nodes out."
        )
