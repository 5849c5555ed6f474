"""What validation answers."""

from typing import NamedTuple


class Outcome(NamedTuple):
    faults: tuple[str, ...] = ()
    """Any fault refuses the write."""
    warnings: tuple[str, ...] = ()
    involved: frozenset[str] = frozenset()
    """The other rules that have a part in the faults."""
