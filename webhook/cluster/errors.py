"""What can go wrong with a request, and how long to wait before the next."""

import random

import msgspec

from webhook.objects.wire import Json, Wire

_REFUSALS = (400, 403, 422)


class Status(Wire, frozen=True):
    code: int = 0
    message: str = ""
    details: Json | None = None


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, retry_after: float = 0, denied: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if there was no answer."""
        self.retry_after = retry_after
        self.denied = denied
        """An admission webhook said no."""

    @classmethod
    def parse(cls, status: int, body: bytes, retry_after: str) -> ApiError:
        try:
            told = msgspec.json.decode(body, type=Status)
        except ValueError:
            # Plain text, as from a load balancer.
            told = Status(message=" ".join(body[:500].decode("latin-1").split()))
        seconds = int(retry_after) if retry_after.isdecimal() else 0
        # The API server's own refusals have details. A webhook's is passed on with none.
        denied = told.code in _REFUSALS and told.details is None
        return cls(status, told.message or f"HTTP {status}", seconds, denied)

    @classmethod
    def no_cluster(cls, cause: str) -> ApiError:
        advice = "Set KUBECONFIG, or pass --kubeconfig and --context."
        return cls(0, f"no usable cluster: {' '.join(cause.split()).rstrip('.')}. {advice}")

    @property
    def gone(self) -> bool:
        return self.status == 404

    @property
    def refused(self) -> bool:
        """The API server understood, and said no."""
        return self.status in _REFUSALS

    @property
    def conflict(self) -> bool:
        return self.status == 409


def backoff(failures: int, error: Exception | None = None, ceiling: float = 10) -> float:
    """Seconds to wait: doubling, with jitter, and never less than the server asked for."""
    own = min(ceiling, 0.1 * 2.0 ** min(failures, 20)) * random.uniform(0.7, 1)
    return max(own, error.retry_after if isinstance(error, ApiError) else 0)
