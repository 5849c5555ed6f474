"""What follows when etcd goes back in time, as it does when it is restored from a snapshot.

The API server tells no one. It accepts a watch from a version that it has not reached, and gives
the same versions to other changes. The Lease and the watches each look for signs of it.
"""

import logging
from collections.abc import Callable

log = logging.getLogger(__name__)


class History:
    def __init__(self) -> None:
        self.listeners: set[Callable[[], None]] = set()
        """Called when all that was read so far may never have happened."""
        self.outdated: set[object] = set()
        """The caches that have yet to list again since then."""

    def went_back(self, sign: str) -> None:
        log.warning("listing everything again, as etcd may have been restored: %s", sign)
        for listener in list(self.listeners):
            listener()
