"""Keeping the certificate Secret and each `caBundle` current. Every replica does this."""

import asyncio
import logging
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from certs.issue import Pair
from certs.rotation import Identity, renewed, trust_bundle
from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC, Client
from webhook.cluster.errors import ApiError, backoff
from webhook.cluster.watch import Unstructured, Watch, named
from webhook.objects.names import APP
from webhook.objects.wire import Json, dig

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 3
"""Time for every API server to learn of a new CA before we serve under it."""
_RECHECK_SECONDS = 60
_KEYS = ("ca.crt", "ca.key", "tls.crt", "tls.key")


def read_identity(secret: Json | None) -> Identity:
    ca, ca_key, serving, key = (b64decode(dig(secret, "data", name) or "") for name in _KEYS)
    return Identity(Pair(ca, ca_key), Pair(serving, key))


def secret_data(identity: Identity) -> Json:
    parts = (*identity.ca, *identity.serving)
    return {name: b64encode(part).decode() for name, part in zip(_KEYS, parts, strict=True)}


class CertificateKeeper:
    def __init__(self, client: Client, namespace: str, serve: Callable[[Pair], None]) -> None:
        self._client, self._serve = client, serve
        self._host = f"{APP}.{namespace}.svc"
        self._secrets = paths.within(paths.SECRETS, namespace)
        self._watches = {
            path: Watch(client, path, Unstructured.decode, named(APP))
            for path in (self._secrets, *paths.WEBHOOK_CONFIGURATIONS)
        }
        self._changed = asyncio.Event()
        self._served: Identity | None = None
        self._trusted: tuple[Pair, float] | None = None

    async def run(self) -> None:
        try:
            for watch in self._watches.values():
                watch.listeners.append(lambda old, new: self._changed.set())
                watch.start()
            for watch in self._watches.values():
                await watch.filled.wait()
            await self._keep()
        finally:
            for watch in self._watches.values():
                watch.stop()

    async def _keep(self) -> None:
        failures = 0
        while True:
            self._changed.clear()
            try:
                pause = await self._step(datetime.now(UTC))
                failures = 0
            except ApiError as error:
                if not error.conflict:
                    log.warning("cannot keep the certificate current: %s", error)
                pause = backoff(failures := failures + 1, error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), pause)

    async def _step(self, now: datetime) -> float:
        """Store, then publish, then serve, each once the watch confirms the step before."""
        secret = self._watches[self._secrets].only()
        stored = read_identity(secret.document if secret else None)
        if (identity := renewed(stored, self._host, now)) != stored:
            blank = {"metadata": {"name": APP}, "type": "kubernetes.io/tls"}
            document = {**(secret.document if secret else blank), "data": secret_data(identity)}
            await self._client.save(self._secrets, document)
            log.info("issued a certificate", extra={"new_ca": identity.ca != stored.ca})
            return _RECHECK_SECONDS
        trusted = [
            await self._publish(path, identity, now) for path in paths.WEBHOOK_CONFIGURATIONS
        ]
        if identity == self._served or not all(trusted):
            return _RECHECK_SECONDS
        if self._served and self._served.ca != identity.ca:
            if not self._trusted or self._trusted[0] != identity.ca:
                self._trusted = identity.ca, time.monotonic() + _SETTLE_SECONDS
            if (left := self._trusted[1] - time.monotonic()) > 0:
                return left
        self._serve(identity.serving)
        self._served = identity
        return _RECHECK_SECONDS

    async def _publish(self, path: str, identity: Identity, now: datetime) -> bool:
        """Whether every webhook of this configuration already trusts the CA."""
        configuration = self._watches[path].only()
        if configuration is None:
            log.warning("%s/%s does not exist. Apply the manifests.", path, APP)
            return False
        bundles = {
            hook["name"]: b64decode(hook["clientConfig"].get("caBundle", ""))
            for hook in configuration.document.get("webhooks", ())
        }
        ca, in_use = identity.ca.certificate, [self._served.ca.certificate] if self._served else []
        wanted = trust_bundle(b"".join(set(bundles.values())), ca, in_use, now)
        if any(bundle != wanted for bundle in bundles.values()):
            client_config = {"caBundle": b64encode(wanted).decode()}
            patch = {
                "metadata": {"resourceVersion": configuration.version},
                "webhooks": [{"name": name, "clientConfig": client_config} for name in bundles],
            }
            await self._client.patch(f"{path}/{APP}", patch, STRATEGIC)
        return all(ca.strip() in bundle for bundle in bundles.values())
