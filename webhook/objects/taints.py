"""Taints, tolerations, and the gates that they stand for."""

import re
from collections.abc import Iterable, Sequence

from webhook.objects.names import AWAITING_LABELS, TAINT_PREFIXES
from webhook.objects.wire import Wire

type Gate = str
"""A taint key and effect, written as kubectl does: `key:effect`."""

_PASSING_PREFIXES = (
    "node.kubernetes.io/",
    "karpenter.sh/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
)
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def is_ours(gate: Gate) -> bool:
    return gate.startswith(TAINT_PREFIXES)


def evicts(gate: Gate) -> bool:
    return gate.endswith(":NoExecute")


def repels(gate: Gate) -> bool:
    """Whether it keeps new pods off for certain."""
    return not gate.endswith(":PreferNoSchedule")


class Taint(Wire, frozen=True, gc=False):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: str | None = None

    @property
    def gate(self) -> Gate:
        return f"{self.key}:{self.effect}"


class Toleration(Wire, frozen=True, gc=False):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    @classmethod
    def of(cls, gate: Gate) -> Toleration:
        key, _, effect = gate.rpartition(":")
        return cls(key=key, operator="Exists", effect=effect)

    def matches(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and self._accepts(taint.value)
        )

    def _accepts(self, value: str) -> bool:
        match self.operator:
            case "Exists":
                return True
            case "" | "Equal":
                return value == self.value
            case "Gt":
                return _is_less(self.value, value)
            case "Lt":
                return _is_less(value, self.value)
        return False

    def __str__(self) -> str:
        fields = {
            "key": self.key,
            "operator": self.operator,
            "value": self.value,
            "effect": self.effect,
        }
        return "{" + ", ".join(f"{name}: {value}" for name, value in fields.items() if value) + "}"


def _is_less(left: str, right: str) -> bool:
    """Kubernetes compares only 64-bit integers that have no plus sign and no leading zero."""
    both = _INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)
    return bool(both) and -(2**63) <= int(left) < int(right) < 2**63


def untolerated(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> list[Gate]:
    """The gates of those taints that would keep a pod off a node, or evict it sooner or later."""
    by_key: dict[str, list[tuple[int, Toleration]]] = {}
    for position, toleration in enumerate(tolerations):
        by_key.setdefault(toleration.key, []).append((position, toleration))
    gates = {}
    for taint in taints:
        # The eviction controller goes by the first toleration that matches.
        candidates = sorted(by_key.get(taint.key, []) + by_key.get("", []))
        first = next((each for _, each in candidates if each.matches(taint)), None)
        if first is None or (evicts(taint.gate) and first.toleration_seconds is not None):
            gates[taint.gate] = True
    return list(gates)


def tolerating(
    tolerations: Sequence[Toleration], taints: Sequence[Taint]
) -> tuple[Toleration, ...]:
    """`tolerations`, and one more for each gate that they lack. Ours go last where they can."""
    lacking = untolerated(tolerations, taints)
    timed = [each for each in tolerations if each.toleration_seconds is not None]
    shadowed = {taint.gate for taint in taints if any(each.matches(taint) for each in timed)}
    return (
        *(Toleration.of(gate) for gate in lacking if gate in shadowed),
        *tolerations,
        *(Toleration.of(gate) for gate in lacking if gate not in shadowed),
    )


def is_passing(taint: Taint) -> bool:
    """Whether it tells of a state that the node is in, and not of what the node is for."""
    return (
        is_ours(taint.key)
        or taint.key in AWAITING_LABELS
        or taint.key.startswith(_PASSING_PREFIXES)
        or taint.key.endswith("not-ready")
    )
