"""What a write to a rule will do to working nodes, played out with the leader's own logic."""

from collections.abc import Collection, Container, Iterable, Iterator

from msgspec.structs import replace

from webhook.agents import tolerations
from webhook.fleet.budgets import Budgets
from webhook.fleet.replacement import has_failed
from webhook.fleet.snapshot import Snapshot
from webhook.gates import forecast
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.messages.fault import Cause
from webhook.messages.wording import counted, duration, listing, quoted
from webhook.objects.node import Node
from webhook.objects.taints import Gate, evicts, repels
from webhook.rules.allowance import FULL
from webhook.rules.rule import RECOVERY, Rule
from webhook.rules.steps import GateSet, with_upstream
from webhook.signals.signal import Observations


class Preview:
    """Iterate over `steps` to the end, and then read `warnings`."""

    def __init__(self, after: Snapshot, changed: Rule, now: float) -> None:
        """`after` has the cluster as it is, and the rules as they will be."""
        self._after, self._changed = after, changed
        at_gate = after.graph.gates.get(changed.gate, ())
        self._graph = after.graph.with_rules(each.without_grace for each in at_gate)
        # Tolerations that we may add are only a moment away.
        unsafe = {
            gate
            for gate, keys in after.at_risk.items()
            if not all(tolerations.may_change(after.graph, after.daemon_sets[key]) for key in keys)
        }
        self._seen = replace(after.observe(now), unsafe_gates=unsafe)
        self._working = [node for node in after.nodes.values() if not node.unopened]
        self._budgets = Budgets()
        self._taken: dict[str, set[str]] = {}
        """The rules that would taint each node."""
        self._replaced: list[str] = []

    def steps(self) -> Iterator[None]:
        """Each step is short, so that a server can do other work in between."""
        graph, gate = self._graph, self._changed.gate
        nodes = {node.name: node for node in self._working}
        # Unless it can free a place, the write moves no gate but its own and those that recover.
        frees = any(
            hold.place == gate for node in self._working for hold in node.record.held.values()
        )
        moved = sum(
            {
                graph.bit[r.gate]
                for r in graph.in_force.values()
                if frees or r.gate == gate or RECOVERY in r.rechecks
            }
        )
        for node in self._working:
            nodes[node.name] = self._written(node, moved, grants=())
            yield
        for node in list(self._after.nodes.values()) if self._changed.replaces else ():
            if node.unopened:
                verdict = evaluate(graph, node, self._seen, no_room).get(gate)
                if (
                    verdict
                    and verdict.rule.name == self._changed.name
                    and has_failed(node, verdict)
                ):
                    self._replaced.append(node.name)
                yield
        granting = True
        while granting:
            granting = False
            for name in self._budgets.next_in_line(graph, graph.gates):
                node, nodes[name] = nodes[name], self._written(nodes[name], moved, graph.gates)
                granting = granting or node.taints != nodes[name].taints
                yield

    def _written(self, node: Node, moved: GateSet, grants: Container[Gate]) -> Node:
        """The node with the holds that the leader would give it, and counted so."""
        graph, steps = self._graph, self._graph.governing(node.labels)
        recorded = sum(graph.bit.get(gate, 0) for gate in node.record.gates)
        needed = with_upstream(steps, moved | recorded)
        has_room = self._budgets.asker(graph, node, grants)
        chosen = [step for step in steps if step.bit & needed]
        verdicts = evaluate(graph, node, self._seen, has_room, steps=chosen)
        tainting = {gate: each.rule for gate, each in verdicts.items() if each.tainted}
        if new := {rule.name for gate, rule in tainting.items() if gate not in node.taints}:
            self._taken.setdefault(node.name, set()).update(new)
        if tainting or node.record.gates:
            gates = {gate: each.gate_state for gate, each in verdicts.items()}
            taints = node.without_taint(*node.record.held).taints
            taints |= {gate: rule.taint for gate, rule in tainting.items()}
            node = replace(node, record=replace(node.record, gates=gates, born=None), taints=taints)
        self._budgets.count(graph, node, verdicts)
        return node

    def warnings(self, exact: bool) -> Iterator[str]:
        graph = self._after.graph
        by_rule: dict[str, list[str]] = {}
        for node, names in sorted(self._taken.items()):
            for name in names:
                by_rule.setdefault(name, []).append(node)
        for name, rule in graph.in_force.items():
            claims, taken = self._budgets.claims(name), by_rule.get(name, [])
            deferred = sum(claims.values())
            if taken or (deferred and rule.gate == self._changed.gate):
                subject = self._changed if name == self._changed.name else rule
                one_by_one = rule.spec.max_disrupted is None and any(each.silent for each in claims)
                verb = "taint and cordon" if rule.spec.cordon else "taint"
                is_evicting = taken and evicts(rule.gate)
                yield (
                    f"{forecast.will(subject)} {verb} "
                    f"{'' if exact else 'up to '}{counted(len(taken), 'node')} in service"
                    + (f" and evict the pods on {listing(taken)}" if is_evicting else "")
                    + (f", if still unmet after {duration(rule.grace)}" if rule.grace else "")
                    + (f"; maxDisrupted defers {deferred} more." if deferred else ".")
                    + (" Nodes that report nothing go out one at a time." if one_by_one else "")
                )
        if failed := sorted(self._replaced):
            yield (
                f"{forecast.will(self._changed)} ask at once to replace up to "
                f"{counted(min(len(failed), FULL), 'new node')}, of those that are Failed or "
                f"overdue: {listing(failed)}."
            )
        if self._changed.name in graph.in_force and not self._changed.spec.suspend:
            for doubt in doubts(graph.rules[self._changed.name], self._working, self._seen):
                yield f"rule {quoted(self._changed.name)}: {doubt.text}. {doubt.next_step}"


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
