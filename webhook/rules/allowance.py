"""How many more nodes a rule may have replaced. It is stored as `status.replacements`."""

from msgspec import Struct
from msgspec.structs import replace

FULL = 3
_REMEMBERED = 10


class Replaced(Struct, frozen=True):
    name: str = ""
    uid: str = ""
    time: str = ""
    reason: str = ""


class Allowance(Struct, frozen=True):
    left: int = 0
    generation: int = -1
    """The generation of the rule that it was filled for."""
    nodes: tuple[Replaced, ...] = ()
    """The newest is last. A node that is here is paid for, whichever leader goes on with it."""

    def at(self, generation: int) -> Allowance:
        """An edit of the rule fills it."""
        return self if generation == self.generation else Allowance(FULL, generation, self.nodes)

    def paid_for(self, uid: str) -> bool:
        return any(each.uid == uid for each in self.nodes)

    def spent_on(self, node: Replaced) -> Allowance:
        return Allowance(self.left - 1, self.generation, (*self.nodes, node)[-_REMEMBERED:])

    def given_back(self, count: int) -> Allowance:
        return replace(self, left=min(FULL, self.left + count))
