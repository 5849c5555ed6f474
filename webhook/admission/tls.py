"""A TLS context whose certificate can change under it."""

import asyncio
import logging
import ssl
import tempfile
from pathlib import Path

from certs.issue import Pair
from certs.rotation import expiry
from webhook import metrics

log = logging.getLogger(__name__)


class Tls:
    def __init__(self) -> None:
        self.context = self._current = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose
        self.loaded = asyncio.Event()

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current

    def serve(self, pair: Pair) -> None:
        """Into a new context, so that a pair that does not load leaves the old one in place."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:
            file.write(pair.certificate + b"\n" + pair.key)
            file.flush()
            context.load_cert_chain(file.name)
        expires = expiry(pair.certificate)
        self._current = context
        self.loaded.set()
        metrics.certificate_expiry.set(expires.timestamp())
        log.info("serving a certificate", extra={"expires": expires.isoformat()})

    async def follow(self, folder: Path) -> None:
        """Serve `tls.crt` and `tls.key` from `folder`, and again whenever they change."""
        served, reported = None, ""
        while True:
            try:
                pair = Pair((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())
                if pair != served:
                    self.serve(pair)
                    served, reported = pair, ""
            except (OSError, ValueError) as error:
                if str(error) != reported:
                    log.warning("cannot load tls.crt and tls.key from %s: %s", folder, error)
                    reported = str(error)
            await asyncio.sleep(1)
