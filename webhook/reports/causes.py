"""Why a node stands where it does at a gate, down to the root cause, and what to do next."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.messages.fault import Cause
from webhook.messages.wording import duration, listing
from webhook.objects import names
from webhook.objects.node import Node
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.signals.signal import Observations


class Scene(NamedTuple):
    graph: Graph
    node: Node
    verdicts: Verdicts
    seen: Observations


def causes(scene: Scene, verdict: Verdict) -> Iterator[Cause]:
    rule = verdict.rule
    match verdict.reason:
        case Reason.BLOCKED:
            if missing := scene.graph.missing(rule):
                fault = validation.missing_fault(missing)
                yield Cause(fault.cause, fault.advice)
            if blockers := _blockers(scene, verdict):
                yield Cause(f"waits for {listing(blockers)}")
        case Reason.SUSPENDED:
            yield Cause("the rule is suspended")
        case Reason.EXEMPT:
            yield Cause(f"the node has the label {names.EXEMPT_LABEL}=true")
        case Reason.GRACE_PERIOD:
            left = duration(verdict.changes_at - scene.graph.now)
            yield Cause(f"in its grace period, for at most {left} more")
        case Reason.OVER_BUDGET:
            yield Cause(f"left in service, as maxDisrupted ({rule.max_disrupted}) is used up")
        case Reason.UNSAFE:
            yield Cause(
                "left in service, as the taint would evict a listed DaemonSet",
                "Give each listed DaemonSet its rule's status.tolerations.",
            )
    if verdict.state in (State.ACTIVE, State.DEFERRED):
        for signal in rule.signals:
            yield from signal.causes(scene.node, scene.seen)


def _blockers(scene: Scene, verdict: Verdict) -> list[str]:
    upstream = scene.graph.position[verdict.rule.name].upstream
    return [
        each.rule.name
        for gate, each in scene.verdicts.items()
        if each.state is not State.READY and scene.graph.bit[gate] & upstream
    ]
