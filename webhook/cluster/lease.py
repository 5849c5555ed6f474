"""Leader election on a Lease.

It is ours because the leader must be able to ask, before each write, whether its term still
holds, and because a watch lets a follower take a released Lease at once.

The Lease also counts its renewals. Every replica reads it from etcd every second or two, and so
sees the count fall after a restore, however far etcd's revision has moved on since.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from webhook import metrics
from webhook.cluster import paths
from webhook.cluster.client import JSON_PATCH, Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.watch import Unstructured, Watch, named
from webhook.objects.names import APP
from webhook.objects.wire import Json, dig

log = logging.getLogger(__name__)

DURATION_SECONDS = 12
_TERM_SECONDS = 9
"""The leader stops writing this long after its last renewal, well before another may start."""
_RENEW_SECONDS = 2
_POD = "pod/"
_RENEWALS = "readiness.k8s.io/renewals"


def live_holder(lease: Json | None, now: float) -> str | None:
    """For reports. Replicas go by their own clocks instead, which need not agree."""
    holder, renewed = dig(lease, "spec", "holderIdentity"), dig(lease, "spec", "renewTime")
    if not (holder and renewed):
        return None
    age = now - datetime.fromisoformat(renewed).timestamp()
    return str(holder) if age < (dig(lease, "spec", "leaseDurationSeconds") or 0) else None


def _renewals(lease: Json | None) -> int:
    count = dig(lease, "metadata", "annotations", _RENEWALS) or ""
    return int(count) if count.isdecimal() else 0


class Election:
    def __init__(self, client: Client, namespace: str, pod: str | None = None) -> None:
        """`pod` is the name of the pod that we run in, if we do."""
        self._client, self._pod = client, pod
        self._pods = paths.within(paths.PODS, namespace)
        self._leases = paths.within(paths.LEASES, namespace)
        self._identity = f"{_POD + pod if pod else socket.gethostname()}_{secrets.token_hex(4)}"
        self._term_ends = 0.0
        self._seen: Json | None = None
        self._seen_at = time.monotonic()
        self._vacated = asyncio.Event()

    def leads(self) -> bool:
        return time.monotonic() < self._term_ends

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `lead` for each term that we win. When cancelled, hand the Lease over."""
        watch = Watch(self._client, self._leases, Unstructured.decode, named(APP))
        watch.listeners.append(self._lease_changed)
        watch.start()
        self._client.history.listeners.add(self._start_over)
        try:
            while True:
                while not await self._try_to_hold():
                    await self._pause(_RENEW_SECONDS / 2)
                await self._serve_term(lead)
        finally:
            self._client.history.listeners.discard(self._start_over)
            watch.stop()
            await self._release()

    def _start_over(self) -> None:
        """The term ends, as its counts and its plans come from what may never have happened."""
        self._term_ends, self._seen = 0, None
        self._vacated.set()

    async def _serve_term(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        log.info("leading", extra={"identity": self._identity})
        metrics.leader.set(1)
        try:
            async with asyncio.TaskGroup() as tasks:
                leading = tasks.create_task(lead())
                while self.leads():
                    await self._pause(_RENEW_SECONDS)
                    # A lapsed term is never resumed: another leader may have come and gone.
                    if self.leads():
                        await self._try_to_hold(renewing=True)
                leading.cancel()
        finally:
            metrics.leader.set(0)
            log.info("no longer leading")

    def _lease_changed(self, old: Unstructured | None, new: Unstructured | None) -> None:
        holder = dig(new.document, "spec", "holderIdentity") if new else None
        before = dig(old.document, "spec", "holderIdentity") if old else None
        if not holder:
            self._vacated.set()
        elif before == self._identity != holder:
            # A pod that was deleted by force can still be running, and its successor does not wait.
            self._term_ends = 0
            self._vacated.set()
        elif holder not in (self._identity, before):
            # A list can skip our own claim, so only a fresh read tells whether this one is newer.
            self._vacated.set()

    def _holds(self, lease: Json | None) -> bool:
        return bool(dig(lease, "spec", "holderIdentity") == self._identity)

    async def _has_ended(self, holder: str) -> bool:
        """Whether the holder ran in a pod that is gone, or in an earlier container of ours."""
        if not holder.startswith(_POD):
            return False
        name = holder.removeprefix(_POD).rpartition("_")[0]
        if name == self._pod:
            return True
        pods = (await self._client.get(self._pods, params=named(name)))["items"]
        return all(dig(pod, "status", "phase") in ("Succeeded", "Failed") for pod in pods)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._vacated.wait()
        self._vacated.clear()

    async def _try_to_hold(self, renewing: bool = False) -> bool:
        began = time.monotonic()
        try:
            async with asyncio.timeout(_RENEW_SECONDS * 1.5):
                lease = await self._client.find(f"{self._leases}/{APP}")
                if _renewals(lease) < _renewals(self._seen):
                    self._client.history.went_back("the Lease is older than it was, or is gone")
                if self._client.history.outdated:
                    return False
                if lease != self._seen:
                    self._seen, self._seen_at = lease, time.monotonic()
                holder = dig(lease, "spec", "holderIdentity")
                lapsed = time.monotonic() - self._seen_at > DURATION_SECONDS
                if holder and not (self._holds(lease) or lapsed or await self._has_ended(holder)):
                    self._term_ends = 0
                    return False
                self._seen = await self._client.save(self._leases, self._claim(lease))
        except (ApiError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.conflict):
                log.warning("cannot write the Lease: %s", str(error) or "timed out")
                await asyncio.sleep(backoff(0, error))
            return False
        if self.leads() or (not renewing and not self._client.history.outdated):
            self._term_ends = began + _TERM_SECONDS
        return self.leads()

    def _claim(self, lease: Json | None) -> Json:
        now = datetime.fromtimestamp(self._client.clock.now(), UTC).strftime(
            "%Y-%m-%dT%H:%M:%S.%fZ"
        )
        spec = dict(dig(lease, "spec") or {})
        if not self._holds(lease):
            transitions = spec.get("leaseTransitions", -1) + 1
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        spec |= {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": now,
        }
        metadata = dig(lease, "metadata") or {"name": APP}
        annotations = metadata.get("annotations", {}) | {_RENEWALS: str(_renewals(lease) + 1)}
        return {"metadata": metadata | {"annotations": annotations}, "spec": spec}

    async def _release(self) -> None:
        self._term_ends = 0
        ours = {"op": "test", "path": "/spec/holderIdentity", "value": self._identity}
        vacate = {"op": "replace", "path": "/spec/holderIdentity", "value": ""}
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RENEW_SECONDS):
                await self._client.patch(f"{self._leases}/{APP}", [ours, vacate], JSON_PATCH)
