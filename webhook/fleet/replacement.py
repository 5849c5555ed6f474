"""Which nodes `onFailure: Replace` applies to. In doubt, a node has worked and is left alone."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.fleet.snapshot import Snapshot
from webhook.fleet.soundness import ENFORCED, soundness
from webhook.gates.verdict import State, Verdict, Verdicts
from webhook.messages.wording import duration
from webhook.objects import names
from webhook.objects.node import REQUEST_SECONDS, Node
from webhook.objects.pod import PodDocument
from webhook.objects.states import Failed
from webhook.objects.taints import Gate, untolerated
from webhook.rules.rule import Rule


class Request(NamedTuple):
    rule: Rule
    """With its latest status."""
    reason: str
    message: str


def is_new(node: Node) -> bool:
    """A Node that is restored as it was while it joined looks unopened, but has an older past."""
    if not node.unopened or node.record.born is None or node.created is None:
        return False
    reported = node.conditions.changed_at("Ready") if "Ready" in node.conditions else 0
    return min(node.record.born, reported or node.created) > node.created - REQUEST_SECONDS


def has_failed(node: Node, verdict: Verdict) -> bool:
    """Whether this is a new node, and the fault at this gate is its own."""
    if verdict.state is State.FAILED:
        return isinstance(node.record.state(verdict.rule.gate), Failed) and is_new(node)
    is_met = verdict.reading is not None and verdict.reading.met
    return verdict.overdue_in_its_turn and not is_met and is_new(node)


def request_for(snapshot: Snapshot, node: Node, verdicts: Verdicts) -> Request | None:
    """Of several rules, one that has paid for the node comes first, and then one that can."""
    requests = []
    for verdict in verdicts.values():
        name = verdict.rule.name
        if verdict.rule.replaces and name in snapshot.graph.in_force and has_failed(node, verdict):
            rule = snapshot.graph.rules[name]
            if soundness(snapshot, rule) == ENFORCED:
                requests.append(Request(snapshot.latest_rules.get(name, rule), *_why(verdict)))
    return max(
        requests,
        key=lambda each: (each.rule.allowance.paid_for(node.uid), each.rule.allowance.left),
        default=None,
    )


def _why(verdict: Verdict) -> tuple[str, str]:
    rule, state = verdict.rule, verdict.gate_state
    if isinstance(state, Failed):
        return names.TEST_FAILED, f'At rule "{rule.name}", {state.failure}'
    deadline = duration(rule.spec.deadline_seconds)
    return names.OVERDUE, f'Rule "{rule.name}" was still unmet after {deadline}'


def can_afford(rule: Rule, node: Node) -> bool:
    return rule.allowance.left > 0 or rule.allowance.paid_for(node.uid)


def signs_of_work(node: Node, pods: Iterable[PodDocument]) -> list[str]:
    """Those of its pods that cannot have come to this Node past its holds, whatever it records."""
    holds = [node.taints[gate] for gate in node.record.held if gate in node.taints]

    def is_older(pod: PodDocument) -> bool:
        made = pod.metadata.creation_timestamp
        return made is None or made.timestamp() < (node.created or 0)

    return [
        f"{pod.metadata.namespace}/{pod.metadata.name}"
        for pod in pods
        if pod.is_work and (is_older(pod) or untolerated(pod.spec.tolerations, holds))
    ]


def newly_passed(old: Node | None, new: Node) -> set[Gate]:
    """The gates that a new node passed in this change. Each gives its rule a replacement back."""
    before = old if old and old.uid == new.uid else None
    passed = new.record.passed.keys() - (before.record.passed if before else ())
    return passed if passed and is_new(before or new) else set()
