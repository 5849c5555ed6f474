"""`allocatable`: the node advertises at least these quantities."""

import re
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import did_you_mean, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.signals.signal import MET, Observations, Reading, RuleFacts, Signal

_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2}|[numkMGTPE]|[KMGTPE]i)?"
)
_FACTORS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate("num.kMGTPE", -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=1024)
def _amount(quantity: str | int | float) -> Decimal | None:
    if not (match := _QUANTITY.fullmatch(str(quantity))):
        return None
    number, suffix = match[1], match[2] or ""
    return Decimal(number) * _FACTORS[suffix] if suffix in _FACTORS else Decimal(number + suffix)


class Allocatable(Signal, frozen=True):
    allocatable: dict[str, str | int] = {}

    @property
    def used(self) -> bool:
        return bool(self.allocatable)

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        for name, quantity in self.allocatable.items():
            if not syntax.is_label_key(name):
                advice = "Use a name from a node's status.allocatable, such as nvidia.com/gpu."
                yield Fault("spec.allocatable", f"{quoted(name)} cannot name a resource", advice)
            if not _amount(quantity):
                cause = f"{quoted(str(quantity))} for {quoted(name)} is not a quantity above zero"
                yield Fault("spec.allocatable", cause, 'Write it as "1", "500m" or "2Gi".')

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        known = {name for node in nodes for name in node.allocatable}
        for name in self.allocatable if nodes else ():
            if name not in known:
                advice = did_you_mean(name, known) or "Check its spelling, and its device plugin."
                yield Cause(f"no node that it selects advertises {quoted(name)}", advice)

    def summary(self) -> Iterator[str]:
        return (f"{name}>={quantity}" for name, quantity in self.allocatable.items())

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        if not (short := self._short(node)):
            return MET
        return Reading(False, tuple(name for name in short if name in node.allocatable))

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for name in self._short(node):
            yield Cause(
                f"the node advertises {node.allocatable.get(name, 'no')} {name} and needs "
                f"{self.allocatable[name]}",
                f"Read the log of the device plugin or other agent that provides {name}.",
            )

    def _short(self, node: Node) -> list[str]:
        return [
            name
            for name, quantity in self.allocatable.items()
            if (_amount(node.allocatable.get(name, 0)) or 0) < (_amount(quantity) or 0)
        ]
