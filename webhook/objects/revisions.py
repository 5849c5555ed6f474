"""The templates that a DaemonSet has had."""

from functools import cached_property
from itertools import takewhile

import msgspec
from msgspec import Struct

from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import HASH_LABEL
from webhook.objects.taints import Toleration
from webhook.objects.wire import Json, Meta, Wire, dig, without_nulls


def without_tolerations(owner: Json) -> Json:
    """The rest of the pod template in a DaemonSet, or in a ControllerRevision's data."""
    template = without_nulls(dig(owner, "spec", "template") or {})
    return {**template, "$patch": None, "spec": {**template.get("spec", {}), "tolerations": None}}


class _ControllerRevision(Wire, frozen=True):
    metadata: Meta
    revision: int = 0
    data: Json = {}


class Revision(Struct, frozen=True):
    metadata: Meta
    number: int
    tolerations: tuple[Toleration, ...]
    rest: Json

    @classmethod
    def decode(cls, raw: bytes | msgspec.Raw) -> Revision:
        stored = msgspec.json.decode(raw, type=_ControllerRevision)
        written = dig(stored.data, "spec", "template", "spec", "tolerations") or ()
        tolerations = msgspec.convert(written, tuple[Toleration, ...])
        return cls(stored.metadata, stored.revision, tolerations, without_tolerations(stored.data))

    @property
    def hash(self) -> str:
        return (self.metadata.labels or {}).get(HASH_LABEL, "")


class History(Struct, frozen=True, dict=True):
    owner: DaemonSet
    revisions: tuple[Revision, ...] = ()
    """Newest first."""
    rest: Json = {}
    """The owner's template, without its tolerations."""

    @cached_property
    def current(self) -> Revision | None:
        """None until the controller has dealt with the template.

        A controller that lags can give it too low a number, so what it holds counts first.
        """
        alike = (each for each in self.revisions if each.tolerations == self.owner.tolerations)
        best = max(alike, key=lambda each: each.rest == self.rest, default=None)
        return best if self.owner.observed else None

    @cached_property
    def extended(self) -> set[str]:
        """The hashes of the revisions that lack nothing of the current one but our tolerations."""
        if (current := self.current) is None:
            return set()
        now, ours = set(current.tolerations), self.owner.added
        return {
            each.hash
            for each in self.revisions
            if each.rest == current.rest and now - ours <= set(each.tolerations) < now
        }

    @property
    def superseded(self) -> list[Revision]:
        """The revisions that `rollout undo` would go back to, only to find nothing to undo."""
        others = (each for each in self.revisions if each is not self.current)
        return list(takewhile(lambda each: each.hash in self.extended, others))
