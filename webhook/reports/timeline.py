"""When each gate's turn began and ended, from the records that are on the nodes anyway."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from webhook.objects.node import Node
from webhook.objects.states import Failed, Held, Owed
from webhook.objects.taints import Gate
from webhook.objects.wire import Wire
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule


class Turn(Wire, frozen=True, omit_defaults=False):
    rule: str
    gate: str
    began: int | None
    """Seconds after the node registered. None while it waits for its turn."""
    ended: int | None
    critical: bool
    """Whether the node would have opened sooner if this turn had been shorter."""


class NodeTimeline(Wire, frozen=True, omit_defaults=False):
    node: str
    seconds: int
    """From registration until the last gate opened, or until now."""
    finished: bool
    """Whether it has passed every gate that it joined."""
    not_passed: list[str]
    """The rules whose gate a waiver or a deadline has opened, and that it has not passed since."""
    failed: list[str]
    """The rules whose test it has failed while joining."""
    turns: list[Turn]


class Spread(Wire, frozen=True, omit_defaults=False):
    median: int
    p95: int

    @classmethod
    def of(cls, samples: Iterable[int]) -> Spread:
        ordered = sorted(samples)
        return cls(*(ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.95)))


class GateTimes(Wire, frozen=True, omit_defaults=False):
    rule: str
    nodes: int
    began: int
    """The median start of its turn, in seconds after a node registered."""
    seconds: Spread
    critical_on: int
    """How many nodes had it on their critical path."""


class FleetTimeline(Wire, frozen=True, omit_defaults=False):
    nodes: int
    """Those that have finished joining."""
    joining: int
    not_passed: int
    """Those that a waiver or a deadline let through a gate."""
    failed: int
    seconds: Spread | None
    gates: list[GateTimes]
    critical_path: list[str]
    """The one that most nodes had."""


def node_timeline(graph: Graph, node: Node) -> NodeTimeline:
    born = int(node.created or 0)
    age = max(0, int(graph.now) - born)
    rules = {step.rule.gate: step.checked_by for step in graph.governing(node.labels)}
    spans: dict[Gate, tuple[int | None, int | None]] = {}
    not_passed, failed = [], []
    for gate, rule in rules.items():
        state, times = node.record.state(gate), node.record.turns.get(gate)
        if isinstance(state, Held) and state.hold.joining:
            spans[gate] = (state.hold.turn and max(0, state.hold.turn - born), None)
            failed += [rule.name] if isinstance(state, Failed) else []
            continue
        if times:
            spans[gate] = (max(0, times[0] - born), max(0, times[1] - born))
        is_owed = isinstance(state, Owed) and state.hold.joining
        if is_owed or (times and gate not in node.record.passed and not rule.is_marked_on(node)):
            not_passed.append(rule.name)
    ends = {
        gate: age if end is None else end
        for gate, (start, end) in spans.items()
        if start is not None
    }
    critical = _critical_path(graph, rules, ends)
    turns = [Turn(rules[gate].name, gate, *span, gate in critical) for gate, span in spans.items()]
    turns.sort(
        key=lambda each: (
            math.inf if each.began is None else each.began,
            graph.depth(rules[each.gate]),
            each.rule,
        )
    )
    through = all(each.ended is not None for each in turns)
    seconds = max(ends.values(), default=0) if through else age
    return NodeTimeline(node.name, seconds, through and not not_passed, not_passed, failed, turns)


def _critical_path(graph: Graph, rules: Mapping[Gate, Rule], ends: Mapping[Gate, int]) -> set[Gate]:
    """Back from the gate that opened last, each time to the upstream gate that opened last."""
    path: set[Gate] = set()
    upstream = -1  # Every bit is set, so the path can end at any gate.
    for gate in sorted(ends, key=lambda each: (ends[each], graph.depth(rules[each])), reverse=True):
        if graph.bit[gate] & upstream:
            path.add(gate)
            upstream = graph.upstream(rules[gate])
    return path


def fleet_timeline(graph: Graph, nodes: Iterable[Node]) -> FleetTimeline:
    found = (node_timeline(graph, node) for node in nodes)
    timelines = [each for each in found if each.turns or each.not_passed]
    failed = sum(bool(each.failed) for each in timelines)
    not_passed = sum(bool(each.not_passed and not each.failed) for each in timelines)
    finished = [each for each in timelines if each.finished]
    by_rule: dict[str, list[Turn]] = {}
    for turn in (turn for each in finished for turn in each.turns):
        by_rule.setdefault(turn.rule, []).append(turn)
    gates = [
        GateTimes(
            name,
            len(turns),
            Spread.of(each.began or 0 for each in turns).median,
            Spread.of((each.ended or 0) - (each.began or 0) for each in turns),
            sum(each.critical for each in turns),
        )
        for name, turns in by_rule.items()
    ]
    gates.sort(key=lambda each: (each.began, graph.depth(graph.rules[each.rule]), each.rule))
    paths = Counter(tuple(turn.rule for turn in each.turns if turn.critical) for each in finished)
    return FleetTimeline(
        len(finished),
        len(timelines) - len(finished) - not_passed - failed,
        not_passed,
        failed,
        Spread.of(each.seconds for each in finished) if finished else None,
        gates,
        list(paths.most_common(1)[0][0]) if paths else [],
    )
