"""YAML as kubectl reads it, which is neither 1.1 nor 1.2, and written so that it reads it back."""

import json
import math
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_TAG + name for name in ("bool", "int", "float", "null")}
_MERGE = object()


@lru_cache(maxsize=4096)
def scalar(plain: str) -> Any:
    """What an unquoted scalar means. Dates and times stay text."""
    if plain in _WORDS:
        return _WORDS[plain]
    if plain[0] not in "+-.0123456789" or len(plain) > 400:
        return plain
    digits = plain if plain[0] == "." else plain.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if match[2] else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(real := float(digits)):
        return int(real) if real.is_integer() and abs(real) < 2**63 else real
    return plain


class _Value(NamedTuple):
    content: Any
    size: int = 1
    depth: int = 0


def _problem(text: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=event.start_mark)


class Reader:
    """Builds values from the parser's events, where depth and aliases can still be counted."""

    def __init__(self) -> None:
        self._anchors: dict[str, _Value] = {}
        self._aliased = 0

    def documents(self, text: str) -> Iterator[tuple[int, Any]]:
        """The first line and the content of each."""
        self._next = yaml.CSafeLoader(text).get_event
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                first: Any = self._next()
                yield first.start_mark.line + 1, self._value(first, 0).content

    def _value(self, event: Any, level: int) -> _Value:
        if isinstance(event, yaml.ScalarEvent):
            value = _Value(_scalar(event))
        elif isinstance(event, yaml.AliasEvent):
            return self._alias(event, level)
        elif level >= MAX_DEPTH:
            raise _problem(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        else:
            parts: list[Any] = []
            size, depth = 1, 0
            while not isinstance(inner := self._next(), yaml.CollectionEndEvent):
                if isinstance(inner, yaml.ScalarEvent) and not inner.anchor:
                    is_key = isinstance(event, yaml.MappingStartEvent) and len(parts) % 2 == 0
                    merges = inner.value == "<<" and is_key and not inner.style
                    parts.append(_MERGE if merges else _scalar(inner))
                    size += 1 + len(inner.value) // 64
                else:
                    part = self._value(inner, level + 1)
                    parts.append(part.content)
                    size, depth = size + part.size, max(depth, part.depth)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = _Value(parts if is_list else _mapping(parts, event), size, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _alias(self, event: Any, level: int) -> _Value:
        if (value := self._anchors.get(event.anchor)) is None:
            raise _problem(f"*{event.anchor} has no anchor before it in this document", event)
        self._aliased += value.size + (
            len(value.content) // 64 if isinstance(value.content, str) else 0
        )
        if self._aliased > MAX_ALIASED_VALUES:
            raise _problem(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", event)
        if level + value.depth > MAX_DEPTH:
            raise _problem(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        return value


def _scalar(event: Any) -> Any:
    if event.tag is None:
        return event.value if event.style else scalar(event.value)
    if event.tag == _TAG + "binary":
        return b64decode(event.value).decode(errors="replace")
    return scalar(event.value) if event.tag in _RESOLVED_TAGS else event.value


def _mapping(parts: list[Any], event: Any) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if isinstance(key, str):
            mapping[key] = value
        elif key is _MERGE:
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _problem("<< takes a map or a list of maps", event)
                mapping.update(source)
        elif isinstance(key, int | float):
            mapping[str(key).lower()] = value
        else:
            raise _problem("a key is not text. If this is a template, render it first", event)
    return mapping


_resolve = yaml.resolver.Resolver().resolve


@lru_cache(maxsize=4096)
def _text_event(text: str) -> yaml.ScalarEvent:
    """Quoted if kubectl, or any reader of YAML 1.1, would take it for something else."""
    plain = (
        isinstance(scalar(text), str)
        and _resolve(yaml.ScalarNode, text, (True, False)) == _TAG + "str"
    )
    style = "|" if "\n" in text else None if plain else '"'
    return yaml.ScalarEvent(None, None, (plain, True), text, style=style)


def _events(value: Any, events: list[yaml.Event]) -> None:
    if isinstance(value, str):
        events.append(_text_event(value))
    elif isinstance(value, dict):
        events.append(yaml.MappingStartEvent(None, None, True))
        for key, each in value.items():
            events.append(_text_event(key))
            _events(each, events)
        events.append(yaml.MappingEndEvent())
    elif isinstance(value, list):
        events.append(yaml.SequenceStartEvent(None, None, True))
        for each in value:
            _events(each, events)
        events.append(yaml.SequenceEndEvent())
    else:
        events.append(yaml.ScalarEvent(None, None, (True, False), json.dumps(value)))


def dump(documents: Iterable[Any]) -> str:
    def stream() -> Iterator[yaml.Event]:
        yield yaml.StreamStartEvent()
        for document in documents:
            events: list[yaml.Event] = [yaml.DocumentStartEvent(explicit=True)]
            _events(document, events)
            yield from (*events, yaml.DocumentEndEvent())
        yield yaml.StreamEndEvent()

    return str(yaml.emit(stream(), Dumper=yaml.CSafeDumper, allow_unicode=True, width=2**30))
