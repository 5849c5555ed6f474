"""What is wrong with an object, as a value. It becomes a sentence only when it is shown."""

from typing import NamedTuple


class Fault(NamedTuple):
    field: str
    """Such as `spec.taint.key`. Empty if the fault is the whole object's."""
    cause: str
    advice: str
    subject: str = ""
    """The object, such as `rule "cni"`."""

    def of(self, subject: str) -> Fault:
        return self._replace(subject=subject)

    def __str__(self) -> str:
        where = [part for part in (self.subject, self.field) if part]
        lead = "".join(f"{part}: " if self.field else f"{part} " for part in where)
        return f"{lead}{self.cause}. {self.advice}"


class Outcome(NamedTuple):
    faults: tuple[Fault, ...] = ()
    """Any fault refuses the write."""
    warnings: tuple[str, ...] = ()
    involved: frozenset[str] = frozenset()
    """The other rules that have a part in the faults."""


class Cause(NamedTuple):
    """One reason why a node is held."""

    text: str
    next_step: str = ""
    in_general: str = ""
    """`text` without what is particular to one node, where the two differ."""
