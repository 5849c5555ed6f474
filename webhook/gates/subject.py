"""What a verdict is reached from, beside the rule."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.objects.node import Node
from webhook.objects.taints import Gate
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

type HasRoom = Callable[[Rule, bool], bool]
"""Asks for a place in the budget for the node that is being judged, for silence or not."""


def no_room(rule: Rule, silent: bool) -> bool:
    """For whoever lacks the counts of the whole fleet that a budget needs."""
    return False


class Subject:
    """One node at one moment."""

    def __init__(self, node: Node, seen: Observations, has_room: HasRoom) -> None:
        self.node, self.seen, self.has_room, self.now = node, seen, has_room, seen.now
        self.unopened, self.rebooted, self.reimaged = node.unopened, node.rebooted, node.reimaged


class Upstream(NamedTuple):
    """How things stand at the gates that a rule waits for."""

    lacks_dependency: bool = False
    unready: bool = False
    held: bool = False
    out_at: Gate = ""
    """A gate that has the node out of service."""
    fault_at: Gate = ""
    """That gate, or one that would have it out but for the budget."""


ALL_CLEAR = Upstream()
