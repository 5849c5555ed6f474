"""What we remember of a node. `stored_record` turns it into an annotation and back."""

from msgspec import Struct

from webhook.messages.fault import Cause
from webhook.objects.states import OPEN, GateState, Held, Hold, Open
from webhook.objects.taints import Gate

_PUT_BACK_AT_ONCE = 3
_LONGEST_BACKOFF_SECONDS = 300


class Trouble(Struct, frozen=True, gc=False):
    """How our writes of a held gate's taint have fared. No transition depends on it."""

    put_back: int = 0
    """How many times in a row someone else removed the taint and we added it again."""
    put_back_at: int = 0
    refusal: str = ""
    """What the API server said when it would not let us lift the taint."""

    @property
    def may_put_back_at(self) -> float:
        """Fighting another controller at full speed would only load the API server."""
        if self.put_back < _PUT_BACK_AT_ONCE:
            return 0
        wait: int = 2 ** min(self.put_back - _PUT_BACK_AT_ONCE + 1, 10)
        return self.put_back_at + min(wait, _LONGEST_BACKOFF_SECONDS)

    def contested(self, now: float) -> bool:
        return self.recent_put_backs(now) >= _PUT_BACK_AT_ONCE

    def recent_put_backs(self, now: float) -> int:
        return self.put_back if now - self.put_back_at < 2 * _LONGEST_BACKOFF_SECONDS else 0


NO_TROUBLE = Trouble()


class Record(Struct, frozen=True, gc=False):
    gates: dict[Gate, GateState] = {}
    """A gate that is not here is open. One that is here and open is named for the backstop."""
    passed: dict[Gate, str] = {}
    """The `Rule.signature` that the node last met at each gate. An older release left it empty."""
    troubles: dict[Gate, Trouble] = {}
    turns: dict[Gate, tuple[int, int]] = {}
    """When each gate's turn began and ended while the node was joining."""
    cordoned: bool = False
    """The node's cordon is ours to undo."""
    born: int | None = None
    """When we first saw the node, for as long as it has never been open for work."""
    machine: str = ""
    """Whose record this is, which tells a restored Node from a copy or a new machine."""
    boot: str = ""
    """The boot in which we last saw the node, if a rule rechecks it after a reboot."""
    ready_since: int = 0
    """When it last turned Ready in that boot, if such a rule has conditions."""
    repassed: dict[Gate, int] = {}
    """When a hold other than the first last ended with a pass."""
    inherited: bool = False
    """An older release wrote it, which kept neither every pass nor the machine's latest ID."""

    @property
    def held(self) -> dict[Gate, Hold]:
        return {gate: each.hold for gate, each in self.gates.items() if isinstance(each, Held)}

    @property
    def released(self) -> set[Gate]:
        """The gates that a deadline opened without a pass."""
        return {g for g, s in self.gates.items() if isinstance(s, Open) and s.released is not None}

    def state(self, gate: Gate) -> GateState:
        return self.gates.get(gate, OPEN)

    def mentions(self, gate: Gate) -> bool:
        return gate in self.gates or gate in self.passed


NO_RECORD = Record()


def contested_cause(gate: Gate) -> Cause:
    return Cause(
        f"something keeps removing taint {gate}, so we wait ever longer to put it back",
        "Find it in the node's managedFields or the audit log, and stop it.",
    )
