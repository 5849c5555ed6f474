"""The five states that a gate can be in on a node. `gates.transitions` moves between them."""

from enum import StrEnum

import msgspec
from msgspec import Struct

from webhook.objects.taints import Gate

type Stale = frozendict[str, str]
"""Reports that must not count, by name. A new report has another token, and counts."""


class HoldCause(StrEnum):
    JOINING = "Joining"
    RECHECK = "Recheck"
    FAILURE = "Failure"
    """A node in service reported that it is unmet."""
    SILENCE = "Silence"
    """A node in service reported nothing."""


FAULTS = (HoldCause.FAILURE, HoldCause.SILENCE)


TEST = "(test)"
"""The name under which a test reports a fault."""


class Evidence(Struct, frozen=True, gc=False):
    """What a hold has learnt of the signals. `gates.evidence` keeps it current."""

    stale: Stale = frozendict()
    stale_since: int | None = None
    """Since when the kubelet has been up to correct any of that."""
    faults: tuple[str, ...] = ()
    """The conditions that reported a fault, which `defaultStatus` would hide if they vanished."""
    first_taints: tuple[Gate, ...] | None = None
    """Only these can excuse an agent from running here. None until the node has registered."""
    met_since: int | None = None
    check: int = 0
    """For a rule with a test, when this check was called for. Each check has a Job of its own."""

    @property
    def test_has_failed(self) -> bool:
        """At any attempt during this hold, which then only a pass can end."""
        return TEST in self.faults


class Hold(Struct, frozen=True, gc=False):
    cause: HoldCause
    since: int
    turn: int | None = None
    """When the gate's own turn began. None while it waits for another gate or a DaemonSet."""
    place: Gate = ""
    """Whose budget it uses, if any: its own gate's, or that of the upstream gate at fault."""
    cordon: bool = False
    adopted: bool = False
    """The taint was there before we were."""
    evidence: Evidence = Evidence()

    @property
    def joining(self) -> bool:
        return self.cause is HoldCause.JOINING


class Failure(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """How a test ended. It is stored as it is."""

    exit_code: int | None = None
    """None if it did not end in time."""
    message: str = ""
    template: str = ""
    boot: str = msgspec.field(name="inBoot", default="")
    """These two say what was tested. The backstop takes any field named boot for the record's."""

    def __str__(self) -> str:
        if self.exit_code is None:
            return f"the test {self.message}"
        return f"the test exited with code {self.exit_code}: {self.message}".removesuffix(": ")


class Open(Struct, frozen=True, gc=False):
    """It passed, or was released at its deadline, or has not had to be checked."""

    released: Stale | None = None
    """After a release at the deadline, the old reports that still must not pass it."""


class Grace(Struct, frozen=True, gc=False):
    """It is in service and unmet, and the grace period is running."""

    since: int
    never_checked: bool = False
    """Format version 2 gave a grace period to a node that was waived while it joined."""


class Owed(Struct, frozen=True, gc=False):
    """It should be held, but it is waived, or the budget is full, or a DaemonSet is missing."""

    hold: Hold
    must_close: bool = False
    """A test is to run again, so being met settles nothing until the gate has closed."""
    failure: Failure | None = None
    """It was Failed, and will be again."""


class Held(Struct, frozen=True, gc=False, cache_hash=True):
    """Its taint belongs on the node."""

    hold: Hold


class Failed(Held, frozen=True, gc=False):
    """It is held, and its test has given a verdict that no deadline undoes."""

    failure: Failure


type GateState = Open | Grace | Owed | Held | Failed

OPEN = Open()


def failure_of(state: GateState) -> Failure | None:
    return state.failure if isinstance(state, Owed | Failed) else None
