"""AdmissionReview v1, in and out."""

from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

import jsonpatch
import msgspec
from msgspec import Raw

from webhook.messages.fault import Fault
from webhook.objects.wire import Json, Wire

_NULL = Raw(b"null")


class User(Wire, frozen=True):
    username: str = ""
    groups: tuple[str, ...] = ()


class _Options(Wire, frozen=True):
    field_manager: str = ""


class Request(Wire, frozen=True):
    uid: str
    operation: str
    name: str = ""
    namespace: str = ""
    user_info: User = User()
    dry_run: bool = False
    options: _Options | None = None
    object: Raw = _NULL
    old_object: Raw = _NULL

    @property
    def updates(self) -> bool:
        return self.operation == "UPDATE"


class _Review(Wire, frozen=True):
    request: Request


_decode = msgspec.json.Decoder(_Review).decode

MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""What decoding a review, or an object in one, raises for bad input."""


def decode_request(body: bytes) -> Request:
    return _decode(body).request


def document(raw: Raw) -> Json:
    return msgspec.json.decode(raw, type=Json)


class Answer(NamedTuple):
    patch: Sequence[Json] = ()
    faults: Sequence[Fault] = ()
    warnings: Sequence[str] = ()

    @property
    def outcome(self) -> str:
        return "denied" if self.faults else "patched" if self.patch else "allowed"

    def encode(self, request: Request) -> bytes:
        response: Json = {"uid": request.uid, "allowed": not self.faults}
        if self.faults:
            response["status"] = {"code": 403, "message": "\n".join(map(str, self.faults))}
        if self.patch:
            response["patchType"] = "JSONPatch"
            response["patch"] = b64encode(msgspec.json.encode(self.patch)).decode()
        if self.warnings:
            response["warnings"] = self.warnings
        return msgspec.json.encode(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )


def set_fields(target: Json, changes: Json) -> list[Json]:
    """The JSON Patch that does what the merge patch `changes` would. Lists are written whole.

    A patch that does not apply fails the request even under `failurePolicy: Ignore`, so it is a
    diff from what `target` really holds.
    """
    before, after = _before_and_after(target, changes)
    return list(jsonpatch.JsonPatch.from_diff(before, after, optimization=False))


def _before_and_after(target: Json, changes: Json) -> tuple[Json, Json]:
    """Only the fields that `changes` names, as a diff of a whole object is slow."""
    before = {key: target[key] for key in changes if key in target}
    after = {key: value for key, value in changes.items() if value is not None}
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            before[key], after[key] = _before_and_after(before[key], value)
        elif isinstance(value, dict):
            _, after[key] = _before_and_after({}, value)
        elif isinstance(value, list) and value != before.get(key):
            # `add` overwrites a field. A diff by entry would take 0.3 s for 10,000 tolerations.
            before.pop(key, None)
    return before, after
