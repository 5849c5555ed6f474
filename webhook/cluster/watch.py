"""A cache of one collection, kept current by listing and then watching."""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol
from urllib.parse import urlencode

import msgspec
from msgspec import Raw, Struct

from webhook import metrics
from webhook.cluster.client import METADATA_LIST, Client, Page, Params
from webhook.cluster.errors import ApiError, Status, backoff
from webhook.objects.wire import Json, Meta, Wire

log = logging.getLogger(__name__)

# The server ends each watch after this long. One that goes on is silent, whatever its socket says.
_WATCH_SECONDS = 15
_SLACK_SECONDS = 5
_ITEMS_BETWEEN_YIELDS = 16
_BY_NAME = "metadata.name="


class Keyed(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def version(self) -> str: ...


type Listener[T] = Callable[[T | None, T | None], None]
"""Gets an object as it was and as it is. None means that it did not or does not exist."""


class Unstructured(Struct, frozen=True):
    """An object that is kept with all its fields."""

    key: str
    version: str
    document: Json

    @classmethod
    def decode(cls, raw: Raw) -> Unstructured:
        document = msgspec.json.decode(raw, type=Json)
        meta = document["metadata"]
        key = f"{meta['namespace']}/{meta['name']}" if "namespace" in meta else meta["name"]
        return cls(key, meta["resourceVersion"], document)


class _Event(Struct):
    type: str
    object: Raw


class PartialMetadata(Wire, frozen=True):
    metadata: Meta


_decode_event = msgspec.json.Decoder(_Event).decode


def named(name: str) -> Params:
    return {"fieldSelector": _BY_NAME + name}


class Watch[T: Keyed]:
    def __init__(
        self,
        client: Client,
        path: str,
        decode: Callable[[Raw], T],
        params: Params | None = None,
        all_at_once: bool = False,
        keep: Callable[[T], bool] = lambda item: True,
        may_start_behind: bool = False,
    ) -> None:
        """With `all_at_once`, no one ever sees a list half applied.

        With `may_start_behind`, the API server lists from its cache, and the watch brings the rest.
        For a current list, it may read every object from etcd to find the few that are selected.
        """
        self._all_at_once, self._keep = all_at_once, keep
        self._freshness = {"resourceVersion": "0"} if may_start_behind else {}
        self._client, self._path, self._decode = client, path, decode
        self.params = params or {}
        self.collection = f"{path}?{urlencode(params, safe='=/')}" if params else path
        self.items: dict[str, T] = {}
        self.listeners: list[Listener[T]] = []
        self.filled = asyncio.Event()
        self.refusal = 0
        """403 or 404, if that was the answer to the last request."""
        self.on_answer: Callable[[], None] = lambda: None
        """Called after each list, and each refusal."""
        self._listed = asyncio.Event()
        self._version = ""
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """List and then watch, dropping any watch that is under way."""
        if self._task:
            self._task.cancel()
        self._client.history.listeners.add(self._start_over)
        self._version = ""
        self._listed.clear()
        self._task = asyncio.create_task(self._run())
        metrics.cache_objects.labels(self.collection).set_function(lambda: len(self.items))
        metrics.cache_version.labels(self.collection).set_function(lambda: self.version)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
            metrics.cache_objects.remove(self.collection)
            metrics.cache_version.remove(self.collection)
        self._client.history.listeners.discard(self._start_over)
        self._client.history.outdated.discard(self)

    def _start_over(self) -> None:
        if self.filled.is_set():
            self._client.history.outdated.add(self)
        self.start()

    async def catch_up(self) -> None:
        """Return once the cache is no older than this call."""
        self.start()
        await self._listed.wait()

    @property
    def listing(self) -> bool:
        """While this holds, `items` mixes old and new, and may have objects that are gone."""
        return not self._version

    @property
    def version(self) -> int:
        """The resourceVersion up to which every change has been applied, or 0 while listing."""
        return int(self._version or 0)

    def only(self) -> T | None:
        return next(iter(self.items.values()), None)

    async def _run(self) -> None:
        failures, version, must_list = 0, "", False
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                # Before any list, which would forget the version that shows a restore.
                is_in_doubt = failures or self._version == version
                if is_in_doubt and not self.listing and await self._is_ahead():
                    self._client.history.went_back(f"{self._path} is not yet at {self._version}")
                    return
                if must_list or self.listing:
                    self._version, must_list = "", False
                    await self._list()
                version = self._version
                await self._watch()
                # In a burst, the API server ends a watch as soon as it falls a little behind.
                if self._version != version or clock() - began > 1:
                    failures = 0
                    continue
                pause = backoff(failures, ceiling=2)
            except Exception as error:
                # 410: our version is too old. 504: it is too new for this API server.
                must_list |= not isinstance(error, ApiError) or error.status in (403, 404, 410, 504)
                self._note_failure(error)
                failures = 0 if clock() - began > _WATCH_SECONDS else failures
                pause = backoff(failures, error, ceiling=5)
            failures += 1
            await asyncio.sleep(pause)

    def _note_failure(self, error: Exception) -> None:
        expected = isinstance(error, ApiError)
        refusal = error.status if isinstance(error, ApiError) and error.status in (403, 404) else 0
        if not (refusal and refusal == self.refusal):
            log.warning(
                "watching %s failed: %s", self._path, error, exc_info=not expected and error
            )
        if refusal:
            self.refusal = refusal
            self.on_answer()

    async def _is_ahead(self) -> bool:
        """Whether we have a version that etcd has not reached. This reads one object's metadata.

        A selector could make the API server read them all, but our rights may be for one name.
        """
        by_name = {key: value for key, value in self.params.items() if value.startswith(_BY_NAME)}
        raw = await self._client.request(
            "GET", self._path, params={**by_name, "limit": "1"}, headers={"Accept": METADATA_LIST}
        )
        return int(msgspec.json.decode(raw, type=Page).metadata.resource_version) < self.version

    async def _list(self) -> None:
        unseen = set(self.items)
        changed: list[T] = []
        async for page in self._client.pages(self._path, {**self.params, **self._freshness}):
            for count, raw in enumerate(page.items or ()):
                if item := self._read(raw):
                    unseen.discard(item.key)
                    (changed.append if self._all_at_once else self._put)(item)
                if count % _ITEMS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
        for item in changed:
            self._put(item)
        for key in unseen:
            self._drop(key)
        self._version = page.metadata.resource_version
        self._client.history.outdated.discard(self)
        self.refusal = 0
        self.filled.set()
        self._listed.set()
        self.on_answer()

    async def _watch(self) -> None:
        params = {
            **self.params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        timeout = _WATCH_SECONDS + _SLACK_SECONDS
        async with self._client.open("GET", self._path, params=params, timeout=timeout) as response:
            partial: list[bytes] = []
            async for chunk in response.content.iter_any():
                *lines, rest = chunk.split(b"\n")
                for line in lines:
                    self._handle(_decode_event(b"".join([*partial, line]) if partial else line))
                    partial.clear()
                if rest:
                    partial.append(rest)

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=Status)
            raise ApiError(status.code, status.message)
        item = None if event.type == "BOOKMARK" else self._read(event.object)
        if item is None:
            meta = msgspec.json.decode(event.object, type=PartialMetadata).metadata
            self._version = meta.resource_version
            if event.type != "BOOKMARK":
                # A list would leave it out. Kept, its last readable version would outlive it.
                self._drop(f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name)
            return
        self._version = item.version
        if event.type == "DELETED":
            self._drop(item.key)
        else:
            self._put(item)

    def _read(self, raw: Raw) -> T | None:
        """One odd object must not keep us from all the others."""
        try:
            return self._decode(raw)
        except msgspec.ValidationError as error:
            log.warning("skipping an object in %s: %s", self._path, error)
            return None

    def _put(self, item: T) -> None:
        if self in self._client.history.outdated and self.items.get(item.key) != item:
            # Versions and generations are given out again, so this is no later state of ours.
            self._drop(item.key)
        old = self.items.get(item.key)
        if not self._keep(item):
            self._drop(item.key)
        elif old is None or old.version != item.version:
            self.items[item.key] = item
            for listener in self.listeners:
                listener(old, item)

    def _drop(self, key: str) -> None:
        if old := self.items.pop(key, None):
            for listener in self.listeners:
                listener(old, None)
