"""What a verdict is reached from, beside the rule."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from webhook.gates.verdict import Verdict
from webhook.objects.node import Node
from webhook.objects.taints import Gate
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

HasRoom = Callable[[Rule, bool], bool | None]
"""Whether a rule may take the node that is being judged out of service, for silence or not.

None means that the counts to tell by are lacking. No node is then taken out, and none let back.
"""


def no_room(rule: Rule, silent: bool) -> None:
    """For everyone but the leader, who alone has the counts that a budget needs."""


class Subject:
    """One node at one moment."""

    def __init__(
        self,
        node: Node,
        seen: Observations,
        has_room: HasRoom,
        previous: Mapping[Gate, Verdict] = {},
    ) -> None:
        """`previous` has its last verdicts, which date a grace period until the record does."""
        self.node, self.seen, self.has_room, self.previous = node, seen, has_room, previous
        self.now = seen.now
        self.unopened, self.exempt, self.rebooted = node.unopened, node.exempt, node.rebooted

    def soonest(self, *times: float) -> float:
        soonest = math.inf
        for each in times:
            if self.now < each < soonest:
                soonest = each
        return soonest


class Upstream(NamedTuple):
    """How things stand at the gates that a rule waits for."""

    lacks_dependency: bool = False
    unready: bool = False
    held: bool = False
    out_of_service_at: Gate = ""


ALL_CLEAR = Upstream()
