"""The checks that the API server makes from a CRD's schema, for when there is no API server."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from jsonschema import Draft4Validator, ValidationError, validators

from webhook.messages.fault import Fault
from webhook.messages.wording import listing, quoted
from webhook.objects.wire import Json

_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
_METADATA = {
    "type": "object",
    "properties": {
        **{key: {"type": "string"} for key in ("name", "generateName", "namespace", "uid")},
        **{key: {} for key in ("creationTimestamp", "deletionTimestamp", "resourceVersion")},
        **{key: {} for key in ("generation", "deletionGracePeriodSeconds", "selfLink")},
        **{key: {"type": "array"} for key in ("finalizers", "ownerReferences", "managedFields")},
        "labels": _STRINGS,
        "annotations": _STRINGS,
    },
}
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false, without quotes",
    "array": "a list",
    "object": "a map",
}


class Violation(NamedTuple):
    path: tuple[str | int, ...]
    cause: str
    advice: str
    unknown: bool = False
    """The field is not in the schema, so the rest is just as it would be without it."""

    @property
    def fault(self) -> Fault:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return Fault("".join(steps).removeprefix("."), self.cause, self.advice)


class _Explained(ValidationError):
    def __init__(self, cause: str, advice: str, *path: str) -> None:
        super().__init__(cause, path=path)
        self.advice = advice


def _properties(validator: Any, known: Json, value: Any, schema: Json) -> Iterator[ValidationError]:
    yield from Draft4Validator.VALIDATORS["properties"](validator, known, value, schema)
    for key in value if isinstance(value, dict) else ():
        if key not in known:
            close = get_close_matches(key, known, n=1)
            advice = f'Did you mean "{close[0]}"?' if close else f"Known: {listing(known, 20)}."
            yield _Explained("unknown field", advice, key)


def _required(_: Any, fields: list[str], value: Any, schema: Json) -> Iterator[ValidationError]:
    for key in fields if isinstance(value, dict) else ():
        if key not in value:
            yield _Explained("this field is required", "Add it.", key)


def _list_type(_: Any, kind: str, value: Any, schema: Json) -> Iterator[ValidationError]:
    if kind != "atomic" and isinstance(value, list):
        keys = schema.get("x-kubernetes-list-map-keys", ())
        entries = Counter(
            "/".join(str(each.get(key)) for key in keys) if isinstance(each, dict) else str(each)
            for each in value
        )
        for entry in (entry for entry, count in entries.items() if count > 1):
            yield _Explained(f"{quoted(entry)} is listed more than once", "Keep one.")


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {"properties": _properties, "required": _required, "x-kubernetes-list-type": _list_type},
)


class Schema:
    def __init__(self, definition: Json) -> None:
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        # A status that is sent along is ignored, whoever wrote it.
        fields = {**schema["properties"], "metadata": _METADATA, "status": {}}
        self._validator = _Validator({**schema, "properties": fields})

    def violations(self, document: Json) -> list[Violation]:
        """One for each field: a value of the wrong type is bound to fail its other checks too."""
        errors = sorted(self._validator.iter_errors(document), key=lambda e: e.validator != "type")
        first: dict[tuple[str | int, ...], ValidationError] = {}
        for error in errors:
            first.setdefault(tuple(error.path), error)
        return [
            Violation(path, *_cause_and_advice(e), e.validator == "properties")
            for path, e in first.items()
        ]


def _cause_and_advice(error: ValidationError) -> tuple[str, str]:
    value, wanted = error.instance, error.validator_value
    match error.validator:
        case "type" if wanted == "string" and isinstance(value, bool):
            choices = error.schema.get("enum", ()) if isinstance(error.schema, dict) else ()
            spellings = ("True",) if value else ("False", "Off")
            example = next((each for each in spellings if each in choices), str(value).lower())
            return "YAML reads this as a boolean", f'Put it in quotes, as in "{example}".'
        case "type" if wanted == "string" and isinstance(value, int | float):
            return "YAML reads this as a number", "Put it in quotes."
        case "type":
            return "this has the wrong type", f"Write {_TYPES[str(wanted)]}."
        case "enum" if isinstance(wanted, list):
            return f"{quoted(str(value))} is unknown", f"Use {' or '.join(wanted)}."
        case "maxItems" | "maxProperties":
            return f"this list is over the limit of {wanted} entries", "Shorten it."
        case "maxLength":
            return f"this is over the limit of {wanted} characters", "Shorten it."
        case "minItems" | "minLength":
            return "this is empty", "Fill it in."
        case "minimum" | "maximum":
            return f"{value} is out of range", f"The {error.validator} is {wanted}."
    return error.message, error.advice if isinstance(error, _Explained) else "Correct it."
