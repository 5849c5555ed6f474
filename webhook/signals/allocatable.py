"""`allocatable`: the node advertises at least these quantities, or all that it has."""

import re
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import did_you_mean, listing, quoted
from webhook.objects import syntax
from webhook.objects.node import Node
from webhook.signals.devices import offered
from webhook.signals.signal import MET, Observations, Reading, RuleFacts, Signal

ALL = "All"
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
            elif "." in name and "/" not in name:
                cause = f"{quoted(name)} is the name of a DRA driver, and not of a resource"
                yield Fault("spec.allocatable", cause, f"Use devices: [{{driver: {name}}}].")
            elif quantity == ALL and "/" not in name:
                cause = f"{ALL} is only for a device plugin's resource, which {quoted(name)} is not"
                yield Fault("spec.allocatable", cause, "Give a quantity.")
            if quantity != ALL and not _amount(quantity):
                cause = f"{quoted(str(quantity))} for {quoted(name)} is not a quantity above zero"
                yield Fault("spec.allocatable", cause, f'Write it as "1", "500m", "2Gi" or {ALL}.')

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        known = {name for node in nodes for name in node.allocatable}
        for name in self.allocatable if nodes else ():
            if name not in known:
                advice = did_you_mean(name, known) or (
                    "Check its spelling, and its device plugin. For a DRA driver, use devices."
                )
                yield Cause(f"no node that it selects advertises {quoted(name)}", advice)

    def summary(self) -> Iterator[str]:
        for name, quantity in self.allocatable.items():
            yield f"all {name}" if quantity == ALL else f"{name}>={quantity}"

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        if not (short := self._short(node)):
            return MET
        return Reading(False, tuple(name for name in short if name in node.allocatable))

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        for name in self._short(node):
            advice = f"Read the log of the device plugin or other agent that provides {name}."
            if name not in node.allocatable and (drivers := listing(offered(node, seen))):
                advice = f"If {drivers} offers it through DRA, use devices in place of allocatable."
            has, needs = node.allocatable.get(name, "no"), self._needed(name, node)
            yield Cause(f"the node advertises {has} {name} and needs {needs}", advice)

    def _needed(self, name: str, node: Node) -> str | int | float:
        if self.allocatable[name] != ALL:
            return self.allocatable[name]
        return node.capacity[name] if _amount(node.capacity.get(name, 0)) else 1

    def _short(self, node: Node) -> list[str]:
        return [
            name
            for name in self.allocatable
            if (_amount(node.allocatable.get(name, 0)) or 0)
            < (_amount(self._needed(name, node)) or 0)
        ]
