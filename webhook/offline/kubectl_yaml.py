"""YAML as kubectl reads it, which is neither 1.1 nor 1.2, and written so that it reads it back."""

import math
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, BinaryIO

import yaml
from yaml.composer import Composer

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
MAX_OBJECT_VALUES = 500_000
"""Far more than fit in the 1.5 MiB that etcd stores of an object."""
_ITEM_LEVEL = 2
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"
_TEXT = _TAG + "str"
_RESOLVED_TAGS = {_TAG + name for name in ("bool", "int", "float", "null")}
_DEFAULT_TAGS = {
    yaml.ScalarNode: _TEXT,
    yaml.SequenceNode: _TAG + "seq",
    yaml.MappingNode: _TAG + "map",
}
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


def _problem(text: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=where.start_mark)


class Reader:
    """Reads any number of files, which share one limit on aliases."""

    def __init__(self) -> None:
        self._aliased = 0

    def documents(self, text: str | bytes) -> Iterator[tuple[int, Any]]:
        """The first line and the content of each."""
        loader = _Loader(text, self._aliased)
        while loader.check_node():
            content = loader.get_node()
            self._aliased = loader.aliased
            yield loader.first_line, content


class _Loader(Composer, yaml.CBaseLoader):
    """The C parser under PyYAML's Python composer.

    The C composer refuses a second anchor of the same name, which kubectl allows. It also keeps
    a node for each value until the document ends, which takes nine times the memory for a List.
    """

    anchors: dict[Any, Any]

    def __init__(self, text: str | bytes, aliased: int) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)
        self.aliased, self.first_line, self._level, self._values = aliased, 0, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """The node's value, in place of the node."""
        event: Any = self.peek_event()
        if parent is None:
            self.first_line, self._values = event.start_mark.line + 1, 0
        self._values += 1
        if self._values > MAX_OBJECT_VALUES:
            raise _problem(f"one object is past the limit of {MAX_OBJECT_VALUES:,} values", event)
        if isinstance(event, yaml.AliasEvent):
            return self._expand(self.get_event())
        self.anchors.pop(event.anchor, None)
        if isinstance(event, yaml.ScalarEvent):
            self.get_event()
            is_key = parent is not None and index is None
            value = _MERGE if is_key and event.value == "<<" and not event.style else _scalar(event)
        elif self._level >= MAX_DEPTH:
            raise _problem(TOO_DEEP, event)
        else:
            self._level += 1
            if isinstance(event, yaml.MappingStartEvent):
                value = _mapping(self.compose_mapping_node(None))
            else:
                value = self.compose_sequence_node(None).value
            self._level -= 1
            if self._level == _ITEM_LEVEL and isinstance(value, dict) and "metadata" in value:
                self._values = 0  # Each object in a List has a limit of its own.
        # Set last, so that nothing can hold an alias of itself.
        if event.anchor:
            self.anchors[event.anchor] = "<<" if value is _MERGE else value
        return value

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Only maps and lists are composed as nodes, and their tags are ignored."""
        return _DEFAULT_TAGS[kind]

    def _expand(self, alias: Any) -> Any:
        if alias.anchor not in self.anchors:
            raise _problem(f"*{alias.anchor} has no anchor before it in this document", alias)
        self._count(self.anchors[alias.anchor], self._level, alias)
        return self.anchors[alias.anchor]

    def _count(self, value: Any, level: int, alias: yaml.AliasEvent) -> None:
        """Long text counts as one more value for every 64 characters."""
        self.aliased += 1 + (len(value) // 64 if isinstance(value, str) else 0)
        if self.aliased > MAX_ALIASED_VALUES:
            raise _problem(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", alias)
        if isinstance(value, dict | list):
            if level >= MAX_DEPTH:
                raise _problem(TOO_DEEP, alias)
            for each in chain(value, value.values()) if isinstance(value, dict) else value:
                self._count(each, level + 1, alias)


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.implicit[0] or event.tag in _RESOLVED_TAGS:
        return scalar(event.value)
    return _binary(event) if event.tag == _TAG + "binary" else event.value


def _mapping(node: yaml.MappingNode) -> dict[str, Any]:
    """Keys become text, and a merge overrides the keys that come before it."""
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        if isinstance(key, str):
            mapping[key] = value
        elif key is _MERGE:
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _problem("<< takes a map or a list of maps", node)
                mapping.update(source)
        elif isinstance(key, int | float):
            mapping[str(key).lower()] = value
        else:
            raise _problem("a key is not text. If this is a template, render it first", node)
    return mapping


def _binary(event: yaml.ScalarEvent) -> str:
    try:
        return b64decode(event.value).decode()
    except ValueError as error:
        raise _problem("!!binary takes UTF-8 text in base64. Drop the tag", event) from error


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """The emitter asks twice about every scalar, and manifests repeat theirs."""
        return _tag(value) if kind is yaml.ScalarNode and implicit[0] else _DEFAULT_TAGS[kind]

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str):
            return yaml.ScalarNode(_TEXT, data, style=_style(data))
        return super().represent_data(data)


@lru_cache(maxsize=4096)
def _tag(plain: str) -> str:
    """What YAML 1.1 takes an unquoted scalar for."""
    return yaml.resolver.Resolver().resolve(yaml.ScalarNode, plain, (True, False))


@lru_cache(maxsize=4096)
def _style(text: str) -> str | None:
    """Quoted if kubectl, or any reader of YAML 1.1, would take it for something else."""
    if "\n" in text:
        return "|"
    return None if isinstance(scalar(text), str) and _tag(text) == _TEXT else '"'


def write(documents: Iterable[Any], out: BinaryIO) -> None:
    yaml.dump_all(
        documents,
        out,
        encoding="utf-8",
        Dumper=_Dumper,
        explicit_start=True,
        sort_keys=False,
        allow_unicode=True,
        width=2**30,
    )
