"""Transport for one webhook: read a bounded body, call the handler, write its answer."""

import logging
import time
from collections.abc import Awaitable, Callable

from starlette.types import Receive, Scope, Send

from webhook import metrics
from webhook.admission.review import MALFORMED, Answer, Request, decode_request

log = logging.getLogger(__name__)

type Handler = Callable[[Request], Awaitable[Answer]]

_MIB = 2**20
MAX_BODY = 8 * _MIB
"""A review holds an object twice, and an object reaches 3 MiB."""
_SMALL_BODY = 64 * 1024
_TOO_LARGE = f"the review is over the limit of {MAX_BODY // _MIB} MiB"


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Allowance:
    """The bytes that all large reviews together may hold. Small ones never have to wait for it."""

    def __init__(self) -> None:
        self.left = 2 * MAX_BODY


class Endpoint:
    """Plain ASGI, as Starlette's request and response objects cost as much as a review does."""

    def __init__(self, name: str, handler: Handler, allowance: Allowance) -> None:
        self._name, self._handler, self._allowance = name, handler, allowance
        self._time = metrics.admission_time.labels(name)
        self._counts = {
            outcome: metrics.admissions.labels(name, outcome)
            for outcome in ("allowed", "patched", "denied", "malformed", "error")
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        headers = [(b"content-type", b"application/json")]
        try:
            outcome, body = await self._answer(scope, receive)
            status = 200
        except Refusal as refusal:
            status, body = refusal.status, f"{refusal}\n".encode()
            outcome = "error" if status >= 500 else "malformed"
            headers = [(b"content-type", b"text/plain; charset=utf-8")]
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        self._counts[outcome].inc()
        self._time.observe(time.perf_counter() - began)

    async def _answer(self, scope: Scope, receive: Receive) -> tuple[str, bytes]:
        length = int(dict(scope["headers"]).get(b"content-length", MAX_BODY))
        if length > MAX_BODY:
            raise Refusal(413, _TOO_LARGE)
        claim = length if length > _SMALL_BODY else 0
        if claim > self._allowance.left:
            raise Refusal(429, "too many large reviews at once; try again")
        self._allowance.left -= claim
        try:
            request = decode_request(await _read(receive))
            answer = await self._handler(request)
            return answer.outcome, answer.encode(request)
        except MALFORMED as error:
            raise Refusal(400, f"not a valid AdmissionReview: {str(error)[:200]}") from error
        except Refusal:
            raise
        except Exception as error:
            # An error status, not a denial, so that the webhook's failurePolicy decides.
            log.exception("a review failed", extra={"webhook": self._name})
            raise Refusal(500, "the review failed; see the server's log") from error
        finally:
            self._allowance.left += claim


async def _read(receive: Receive) -> bytes:
    """The listener hangs up on a body that is slow to arrive, which ends this too."""
    chunks, size = [], 0
    while True:
        message = await receive()
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > MAX_BODY:
            raise Refusal(413, _TOO_LARGE)
        if not message.get("more_body"):
            return b"".join(chunks)
