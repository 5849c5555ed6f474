"""Why a node is in its state at one gate, and what to do next."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.fleet.snapshot import Snapshot
from webhook.fleet.soundness import JOB_REFUSED, NO_TEST_RIGHTS
from webhook.gates.evaluate import unmet_since
from webhook.gates.evidence import KUBELET_SECONDS
from webhook.gates.verdict import Reason, State, Verdict, Verdicts
from webhook.messages.fault import Cause
from webhook.messages.wording import duration, listing
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.record import contested_cause
from webhook.objects.states import HoldCause, failure_of
from webhook.objects.wire import Wire, timestamp
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.signals.signal import Observations, Progress

_DEBTS = {
    HoldCause.JOINING: "has never passed, and is held again as soon as it may be",
    HoldCause.RECHECK: "owes a recheck, which begins as soon as it may",
}


class Place(Wire, frozen=True, omit_defaults=False):
    node: str
    not_ready: bool


class EvaluatedNode(NamedTuple):
    known: Snapshot
    node: Node
    verdicts: Verdicts
    seen: Observations
    in_the_way: Mapping[str, Sequence[Place]] = {}
    """For each rule that waits for a place in a budget, the nodes that have the places."""

    @property
    def graph(self) -> Graph:
        return self.known.graph


def causes(evaluated: EvaluatedNode, verdict: Verdict) -> Iterator[Cause]:
    rule = verdict.rule
    if verdict.debt and (debt := _DEBTS.get(verdict.debt.cause)):
        yield Cause(debt)
    match verdict.reason:
        case Reason.BLOCKED:
            if missing := evaluated.graph.missing(rule):
                fault = validation.missing_fault(evaluated.graph, missing)
                yield Cause(fault.cause, fault.advice)
            if blockers := _blockers(evaluated, verdict):
                yield Cause(f"waits for {listing(blockers)}")
        case Reason.SUSPENDED if rule.expires < math.inf:
            yield Cause(f"waived until {timestamp(rule.expires)}, whether it is met or not")
        case Reason.SUSPENDED:
            yield Cause("the rule is suspended")
        case Reason.EXEMPT:
            yield Cause(f"the node has the label {names.EXEMPT_LABEL}=true")
        case Reason.SKIPPED:
            yield Cause("left alone, as it was in service first and existingNodes is Skip")
        case Reason.RELEASED:
            yield Cause("opened at its deadline by onDeadline: Release, and still unmet")
        case Reason.STABILIZING:
            left = duration(verdict.changes_at - evaluated.seen.now)
            yield Cause(
                f"met, and must stay so for {left} more",
                "Wait.",
                "met, but not for long enough yet",
            )
        case Reason.GRACE_PERIOD:
            left = duration(
                (unmet_since(verdict.gate_state) or 0) + rule.grace - evaluated.seen.now
            )
            yield Cause(f"in its grace period, for at most {left} more")
        case Reason.OVER_BUDGET:
            if verdict.silent and rule.spec.max_disrupted is None:
                yield Cause("left in service, as nodes that report nothing go out one at a time")
            else:
                yield Cause(f"left in service, as {rule.budget_in_words} is used up")
            if holders := evaluated.in_the_way.get(rule.name):
                yield Cause(
                    taken_by(holders),
                    "Mend or delete those nodes, or raise the rule's maxDisrupted.",
                )
        case Reason.NOT_READY:
            yield Cause("the node is NotReady and takes no work, so it is judged when it returns")
        case Reason.UNMET if verdict.hold and verdict.reading:
            for name in verdict.hold.evidence.stale:
                yield Cause(
                    f"the last report of {name} is from before this check began",
                    "Its reporter must write it again, with a new lastHeartbeatTime."
                    if any(each.type == name for each in rule.conditions.conditions)
                    else f"Wait. It counts once the node has been Ready for {KUBELET_SECONDS} s.",
                )
            for name in sorted({*verdict.reading.assumed} & {*verdict.hold.evidence.faults}):
                yield Cause(
                    f"condition {name} reported a fault and has since vanished",
                    f"Check that whatever reports {name} runs. defaultStatus ends no such hold.",
                )
        case Reason.UNSAFE:
            yield Cause(
                "left in service, as the taint would evict a listed DaemonSet",
                "Give each listed DaemonSet its rule's status.tolerations.",
            )
    yield from _of_a_test(evaluated, verdict)
    # What runs on the go signal has no pod until the gate has closed, and that is no fault.
    is_deferred = verdict.state is State.DEFERRED and not rule.tests_on_go_signal
    if verdict.state is State.ACTIVE or is_deferred or verdict.reason is Reason.RELEASED:
        for signal in rule.signals:
            yield from signal.causes(evaluated.node, evaluated.seen)


def _of_a_test(evaluated: EvaluatedNode, verdict: Verdict) -> Iterator[Cause]:
    known, node, _, seen, _ = evaluated
    rule, hold, reading = verdict.checked_by, verdict.hold, verdict.reading
    key = rule.test.job_key(rule.name, node, hold.evidence.check) if hold else ""
    recheck = f"kubectl readiness recheck {rule.name} --node {node.name}"
    if failure := failure_of(verdict.gate_state):
        ending = f"exited with code {failure.exit_code}" if failure.exit_code else failure.message
        yield Cause(str(failure), f"Mend the node, then: {recheck}", f"the test {ending}")
        if rule.test.run(key, seen)[0]:
            namespace, _, job = key.partition("/")
            yield Cause(
                "the test's log is kept for a day", f"kubectl -n {namespace} logs job/{job}"
            )
    elif verdict.reason is Reason.UNMET and reading:
        if reading.no_room and (work := known.work.get(node.name)):
            yield Cause(
                f"its test finds no room beside {listing(work)}",
                f"Wait for them, or call it off: {recheck} --cancel",
            )
        found = NO_TEST_RIGHTS.of(known, rule) or JOB_REFUSED.of(known, rule)
        if found and reading.progress is not Progress.RUNNING:
            yield Cause(found.message, "Mend that. It is the rule's fault, and not the node's.")
        elif reading.progress in (Progress.DUE, Progress.RUNNING):
            yield from rule.test.job_causes(key, seen)


def places(nodes: Mapping[str, Node], holders: Iterable[str]) -> list[Place]:
    """Dead nodes first, since those keep their places until someone deletes them."""
    found = (Place(name, nodes[name].not_ready) for name in holders)
    return sorted(found, key=lambda each: not each.not_ready)


def taken_by(taken: Iterable[Place]) -> str:
    holders = listing(each.node + " (NotReady)" * each.not_ready for each in taken)
    return f"the places in the budget are taken by {holders}"


def _blockers(evaluated: EvaluatedNode, verdict: Verdict) -> list[str]:
    upstream = evaluated.graph.upstream(verdict.checked_by)
    return [
        each.rule.name
        for gate, each in evaluated.verdicts.items()
        if each.state is not State.READY and evaluated.graph.bit[gate] & upstream
    ]


def taint_troubles(node: Node, now: float) -> Iterator[Cause]:
    """Taints that the API server will not let us lift, or that something keeps removing."""
    for gate, trouble in node.record.troubles.items():
        if trouble.refusal:
            yield Cause(
                f"the API server refuses to let us lift {gate}: {trouble.refusal}",
                "Remove the taint where it is set, such as in the node pool's settings.",
                f"the API server refuses to let us lift {gate}",
            )
        elif trouble.contested(now):
            yield contested_cause(gate)
