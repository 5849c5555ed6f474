"""The backstop: what the API server itself does to keep a new node closed while we are down.

Every Node is born with Kubernetes' not-ready taint. A ValidatingAdmissionPolicy refuses to let
that taint go until our record shows that we have seen the node at each gate that selects it.
After a reboot it guards the not-ready and unreachable taints until we have seen that boot.
"""

import json
import math
from collections.abc import Iterator
from enum import Enum, auto

from webhook.messages.fault import Cause
from webhook.messages.wording import listing, quoted
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.selectors import Selector
from webhook.objects.taints import repels
from webhook.objects.wire import Json, timestamp
from webhook.rules.graph import Graph
from webhook.rules.rule import REBOOT, Rule

MAX_SELECTOR_CHARACTERS = 90_000
"""The API server compiles no expression of over 100,000 characters."""
_GATES_IN_A_VALIDATION = 50

WAYS_OUT = (
    f"Bring the server back, label the node {names.EXEMPT_LABEL}=true, "
    "or run: kubectl readiness cleanup"
)


def _lifts(key: str, also: str = "") -> str:
    has = f"spec.?taints.orValue([]).exists(t, t.key == '{key}' && t.effect == 'NoSchedule'"
    return f"(oldObject.{has}{also}) && !object.{has}))"


_VARIABLES = {
    "labels": "object.metadata.?labels.orValue({})",
    "record": f"object.metadata.?annotations[?'{names.RECORD}'].orValue('')",
    "copied": (
        """variables.record.matches('"machine":"[^/]')"""
        """ && !variables.record.contains('"machine":"' + object.metadata.name + '/')"""
    ),
    # Kubernetes gives a time to each not-ready taint that it adds later, and none to the first.
    "firstOpening": _lifts(names.NOT_READY, " && !has(t.timeAdded)"),
    "boot": "oldObject.?status.?nodeInfo.?bootID.orValue('')",
    "rebooted": (
        """variables.boot != '' && variables.record.contains('"boot":"')"""
        """ && !variables.record.contains('"boot":"' + variables.boot + '"')"""
    ),
}
_OPENS_THE_NODE = f"{_lifts(names.NOT_READY)} || {_lifts(names.UNREACHABLE)}"


def policy_fields(graph: Graph) -> Json:
    """The part of the policy's spec that the chart leaves to the server."""
    return {
        "matchConditions": [{"name": "opens-the-node", "expression": _OPENS_THE_NODE}],
        "variables": [{"name": name, "expression": text} for name, text in _VARIABLES.items()],
        "validations": list(_validations(graph)) or None,
    }


def is_current(spec: Json, graph: Graph) -> bool:
    return all(spec.get(field) == value for field, value in policy_fields(graph).items())


def awaited(graph: Graph, node: Node) -> list[Rule]:
    """The rules for whose sake the policy would keep `node` closed. It mirrors the CEL."""
    if not _is_guarded(node):
        return []
    new, rebooted = node.has_birth_taint, node.rebooted
    return [
        rule
        for rule in graph.in_force.values()
        if _keeps_work_off(rule)
        and rule.spec.node_selector.matches(node.labels)
        and (
            (new and (node.has_copied_record or not node.record.mentions(rule.gate)))
            or (rebooted and REBOOT in rule.rechecks)
        )
        and covers(rule)
    ]


class Policy(Enum):
    """How the stored policy stands to today's rules."""

    OFF = auto()
    CURRENT = auto()
    OUTDATED = auto()
    """The rules have changed while no leader ran."""

    @classmethod
    def of(cls, spec: Json | None, graph: Graph) -> Policy:
        if spec is None:
            return cls.OFF
        is_behind = spec.get("validations") and not is_current(spec, graph)
        return cls.OUTDATED if is_behind else cls.CURRENT

    def holds(self, graph: Graph, node: Node) -> Cause | None:
        start = "the backstop keeps the node closed"
        if self is not Policy.OFF and awaited(graph, node):
            return Cause(f"{start}, as the server has not seen it since it started", WAYS_OUT)
        if self is Policy.OUTDATED and node.ready and _is_guarded(node):
            return Cause(
                f"{start} for a rule that has changed or gone since the server ran", WAYS_OUT
            )
        return None


def _is_guarded(node: Node) -> bool:
    return not node.exempt and (node.has_birth_taint or (node.rebooted and node.is_unavailable))


def covers(rule: Rule) -> bool:
    return len(_selects(rule)) <= MAX_SELECTOR_CHARACTERS


def _keeps_work_off(rule: Rule) -> bool:
    return not rule.spec.suspend and repels(rule.gate)


def _validations(graph: Graph) -> Iterator[Json]:
    """Rules that select the same nodes share a validation, as each one costs time to compile."""
    by_selector: dict[str, list[Rule]] = {}
    for _, rule in sorted(graph.in_force.items()):
        if _keeps_work_off(rule) and covers(rule):
            by_selector.setdefault(_selects(rule), []).append(rule)
    for selects, sharing in by_selector.items():
        for start in range(0, len(sharing), _GATES_IN_A_VALIDATION):
            rules = sharing[start : start + _GATES_IN_A_VALIDATION]
            in_record = _literal([json.dumps(rule.gate) for rule in rules])
            seen = f"!variables.copied && {in_record}.all(g, variables.record.contains(g))"
            unseen = f"variables.firstOpening && !({seen})"
            if any(REBOOT in rule.rechecks for rule in rules):
                unseen += " || variables.rebooted"
            yield {
                "expression": f"!(({unseen}) && {selects})",
                "reason": "Forbidden",
                "message": (
                    f"the node stays closed until {names.APP} has checked it against rule "
                    f"{listing((quoted(rule.name) for rule in rules), 3)}. {WAYS_OUT}"
                ),
            }


def _selects(rule: Rule) -> str:
    tests = list(_label_tests(rule.spec.node_selector))
    if rule.expires < math.inf:
        # CEL has no clock here, but a node that registers after the expiry is surely past it.
        expiry = _literal(timestamp(rule.expires))
        tests.append(f"object.metadata.creationTimestamp < {expiry}")
    return " && ".join(tests) or "true"


def _label_tests(selector: Selector) -> Iterator[str]:
    for expression in selector.expressions:
        key = _literal(expression.key)
        test = f"{key} in variables.labels"
        if expression.takes_values:
            test += f" && variables.labels[{key}] in {_literal(expression.values)}"
        yield f"!({test})" if expression.allowed().negated == expression.takes_values else test


def _literal(value: str | tuple[str, ...] | list[str]) -> str:
    """JSON's strings and lists are CEL's too, so no text can end its own quotes."""
    return json.dumps(value, ensure_ascii=False)
