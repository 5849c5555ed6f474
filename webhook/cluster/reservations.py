"""The rules that were admitted a moment ago and may not be stored yet.

They live in one ConfigMap that is swapped by resourceVersion, so of two racing writes the
second always sees the first, through whichever replica it came.
"""

import asyncio
from typing import NamedTuple

import msgspec
from msgspec import Struct

from webhook.cluster import paths
from webhook.cluster.client import METADATA_LIST, Client, Page
from webhook.cluster.watch import PartialMetadata, Watch
from webhook.objects.names import APP
from webhook.objects.wire import Json, dig
from webhook.rules.rule import Rule

LIFETIME_SECONDS = 15
"""Longer than another webhook may hold the write up by default, which is 10 s."""


class Reservation(Struct, frozen=True):
    name: str
    uid: str
    generation: int
    spec: Json
    expires: float

    @classmethod
    def of(cls, rule: Rule, now: float) -> Reservation:
        meta = rule.metadata
        return cls(meta.name, meta.uid, meta.generation, rule.written_spec, now + LIFETIME_SECONDS)

    def rule(self, name: str) -> Rule:
        metadata = {"name": name, "uid": self.uid, "generation": self.generation}
        return Rule.parse({"metadata": metadata, "spec": self.spec})


class _Content(Struct, frozen=True):
    pending: list[Reservation] = []
    floor: int = 0
    """A resourceVersion at which every reservation dropped as stored can be seen stored."""
    floor_expires: float = 0


class RulesRead(NamedTuple):
    rules: dict[str, Rule]
    pending: list[Reservation]
    floor: int
    metadata: Json


class Reservations:
    def __init__(self, client: Client, namespace: str, cache: Watch[Rule]) -> None:
        self._client, self._cache = client, cache
        self._config_maps = paths.within(paths.CONFIG_MAPS, namespace)
        self._deleted: dict[str, tuple[Rule, float]] = {}
        cache.listeners.append(self._note_deletion)

    def _note_deletion(self, old: Rule | None, new: Rule | None) -> None:
        """A rule that came and went is in no list, and must not be taken for pending."""
        if old and not (new and new.metadata.uid == old.metadata.uid):
            now = self._client.clock.now()
            self._deleted = {uid: entry for uid, entry in self._deleted.items() if entry[1] > now}
            self._deleted[old.metadata.uid] = old, now + LIFETIME_SECONDS

    async def read(self) -> RulesRead:
        """In this order: what has left the reservations by the first read is in the second."""
        config_map = await self._client.find(f"{self._config_maps}/{APP}")
        try:
            content = msgspec.json.decode(
                dig(config_map, "data", "reservations") or "", type=_Content
            )
        except msgspec.DecodeError:
            content = _Content()
        now = self._client.clock.now()
        floor = content.floor if content.floor_expires > now else 0
        rules = await self._stored_rules(floor)
        pending = []
        for each in content.pending:
            stored = rules.get(each.name)
            if stored and stored.metadata.uid == each.uid:
                landed = stored.metadata.generation >= each.generation
            else:
                landed = each.uid in self._deleted
            if landed and stored:
                floor = max(floor, int(stored.version))
            elif not landed and each.expires > now:
                pending.append(each)
        return RulesRead(rules, pending, floor, dig(config_map, "metadata") or {"name": APP})

    async def write(self, read: RulesRead, added: list[Reservation]) -> None:
        """Fails with a conflict if anyone has written since `read` was read."""
        content = _Content(
            read.pending + added, read.floor, self._client.clock.now() + LIFETIME_SECONDS
        )
        data = {"reservations": msgspec.json.encode(content).decode()}
        await self._client.save(self._config_maps, {"metadata": read.metadata, "data": data})

    async def _stored_rules(self, floor: int) -> dict[str, Rule]:
        """List names and generations only, as statuses grow with the square of the rule count."""
        params = {"resourceVersion": str(floor), "resourceVersionMatch": "NotOlderThan"}
        headers = {"Accept": METADATA_LIST}
        raw = await self._client.request("GET", paths.RULES, params=params, headers=headers)
        rules, outdated = {}, []
        for item in msgspec.json.decode(raw, type=Page).items or ():
            meta = msgspec.json.decode(item, type=PartialMetadata).metadata
            cached = self._cache.items.get(meta.name)
            # A cached version can be from before a restore, and must never become the floor.
            if cached and cached.is_at(meta) and int(cached.version) <= int(meta.resource_version):
                rules[meta.name] = cached
            else:
                outdated.append(self._client.find(paths.of(paths.RULES, meta.name)))
        fetched = [Rule.parse(each) for each in await asyncio.gather(*outdated) if each]
        return rules | {rule.name: rule for rule in fetched}
