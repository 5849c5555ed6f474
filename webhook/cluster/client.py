"""The `kubernetes` asyncio client, with raw bodies: its typed models cost 50 KB a node."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec

from webhook.cluster.clock import Clock
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.history import History
from webhook.cluster.kubectl import Proxy
from webhook.lazy_imports import lazy_within
from webhook.objects.names import APP
from webhook.objects.wire import Json, Wire

# The library would otherwise load its synchronous twin too, and all that that needs.
with lazy_within("kubernetes"):
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.client.rest import RESTClientObject
    from kubernetes.aio.config import load_incluster_config, load_kube_config

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
# For answers that we do not read. It costs the API server no more than protobuf does, and a
# refusal still comes as JSON.
_UNREAD = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

TIMEOUT_SECONDS = 10
_PAGE_SIZE = 250
_PAGE_TIMEOUT_SECONDS = 30
_LOGIN_SECONDS = 600

type Params = Mapping[str, str]


class _PageMeta(Wire, frozen=True):
    resource_version: str = ""
    next: str = msgspec.field(name="continue", default="")


class Page(Wire, frozen=True):
    metadata: _PageMeta
    items: list[msgspec.Raw] | None = None


class Client:
    def __init__(
        self,
        configuration: Configuration,
        server: str,
        reload: Callable[[Configuration], Awaitable[None]] | None = None,
    ) -> None:
        """`server` is for messages. `reload` reads the credentials again once they are refused."""
        # A watch keeps its connection, and the callers bound their own concurrency.
        configuration.connection_pool_maxsize = 0
        # Python's default refuses the CAs of some older clusters, which kubectl accepts.
        # The chain and the host name are still checked.
        configuration.disable_strict_ssl_verification = True
        configuration.client_session_kwargs = (configuration.client_session_kwargs or {}) | {
            "read_bufsize": 2**16,
            # Python reads no address range in NO_PROXY, so a pod would go out through its proxy.
            "trust_env": False,
        }
        self._configuration, self.server, self._reload = configuration, server, reload
        self.retries = 0
        """How often a request is sent again after a 429."""
        self.clock, self.history = Clock(), History()
        self._rest = RESTClientObject(configuration)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Params | None = None,
        headers: Params | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Anything but a 2xx answer, a broken or silent connection included, is an ApiError."""
        host = self._configuration.host
        sent = {"User-Agent": APP, "Accept-Encoding": "identity", **(headers or {})}
        for auth in (await self._configuration.auth_settings()).values():
            sent["Authorization"] = auth["value"]  # type: ignore[index]
        url = f"{host}{path}?{urlencode(params)}" if params else host + path
        limit = aiohttp.ClientTimeout(total=timeout, ceil_threshold=float("inf"))
        began = time.time()
        try:
            answer = await self._rest.request(method, url, sent, body, _request_timeout=limit)
            async with answer.response as response:
                self.clock.correct(response.headers.get("Date", ""), began, time.time())
                if response.status == 401 and self._reload:
                    await self._reload(self._configuration)
                if (response.status, response.content_type) == (500, "text/plain"):
                    # This is how kubectl proxy tells of a request that it could not send.
                    raise aiohttp.ClientError((await response.text()).strip())
                if response.status >= 300:
                    retry_after = response.headers.get("Retry-After", "")
                    raise ApiError.parse(response.status, await response.read(), retry_after)
                yield response
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or f"no answer in {timeout:.0f} s"
            raise ApiError(0, f"cannot reach the API server at {self.server}: {cause}") from error

    async def request(self, method: str, path: str, body: Any = None, **options: Any) -> bytes:
        failures = 0
        while True:
            try:
                async with self.open(method, path, body, **options) as response:
                    return await response.read()
            except ApiError as error:
                # A 429 comes before the request has had any effect, so a write is safe to repeat.
                if error.status != 429 or failures == self.retries:
                    raise
                await asyncio.sleep(backoff(failures, error))
                failures += 1

    async def get(self, path: str, **options: Any) -> Json:
        return msgspec.json.decode(await self.request("GET", path, **options), type=Json)

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if error.gone:
                return None
            raise

    async def save(self, collection: str, document: Json, **options: Any) -> Json:
        """Create `document`, or replace the version that it names. Losing a race is a conflict."""
        metadata = document["metadata"]
        if metadata.get("resourceVersion"):
            raw = await self.request("PUT", f"{collection}/{metadata['name']}", document, **options)
        else:
            raw = await self.request("POST", collection, document, **options)
        return msgspec.json.decode(raw, type=Json)

    async def patch(
        self, path: str, patch: Any, kind: str = MERGE, params: Params | None = None
    ) -> bytes:
        """The answer has the object's metadata, and may have no more."""
        headers = {"Content-Type": kind, "Accept": _UNREAD}
        return await self.request("PATCH", path, patch, params=params, headers=headers)

    async def pages(self, path: str, params: Params | None = None) -> AsyncIterator[Page]:
        paging = {**(params or {}), "limit": str(_PAGE_SIZE)}
        while True:
            raw = await self.request("GET", path, params=paging, timeout=_PAGE_TIMEOUT_SECONDS)
            page = msgspec.json.decode(raw, type=Page)
            yield page
            if not page.metadata.next:
                return
            paging["continue"] = page.metadata.next

    async def items(self, path: str, params: Params | None = None) -> AsyncIterator[msgspec.Raw]:
        async for page in self.pages(path, params):
            for item in page.items or ():
                yield item

    async def close(self) -> None:
        await self._rest.close()


def is_pods_own(kubeconfig: str | None, context: str | None) -> bool:
    """Unlike kubectl, never if a kubeconfig is named: a typo would send `cleanup` elsewhere."""
    named = kubeconfig or context or os.environ.get("KUBECONFIG")
    at_home = os.path.exists(os.path.expanduser("~/.kube/config"))
    return "KUBERNETES_SERVICE_HOST" in os.environ and not (named or at_home)


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None, context: str | None = None
) -> AsyncIterator[Client]:
    """With the library alone, which reads less of a kubeconfig than kubectl does."""
    configuration = Configuration()
    try:
        if is_pods_own(kubeconfig, context):
            # The library reads the pod's token again every minute.
            load_incluster_config(configuration)
            reload = None
        else:
            loader = await load_kube_config(kubeconfig, context, configuration, False)
            reload = loader.load_and_set
        client = Client(configuration, configuration.host, reload)
    except Exception as error:  # The library checks nothing, so a bad file can raise anything.
        raise ApiError.no_cluster(str(error)) from error
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def connect_through(proxy: Proxy) -> AsyncIterator[Client]:
    configuration = Configuration(host="http://localhost")
    async with aiohttp.UnixConnector(proxy.socket, limit=0) as connector:
        configuration.client_session_kwargs = {"connector": connector}
        client = Client(configuration, proxy.server)
        try:
            if proxy.has_plugin:
                # kubectl runs the plugin in the first request, and a person may have to answer it.
                await client.request("GET", "/version", timeout=_LOGIN_SECONDS)
            yield client
        finally:
            await client.close()
