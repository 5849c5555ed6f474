"""Reading what `-f` names."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from webhook import MANIFESTS
from webhook.messages.wording import quoted
from webhook.objects import names
from webhook.offline.bundle import Bundle
from webhook.offline.documents import BadInput, Document, Place, unwrapped
from webhook.offline.kubectl_yaml import MAX_DEPTH, TOO_DEEP, Reader
from webhook.offline.schema import Schema
from webhook.rules import validation

MAX_BYTES = 64 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_JSON_START = re.compile(r'\s*\{\s*"')
_NOT_SPACE = re.compile(r"\S")


def load(documents: Iterable[Document], namespace: str) -> Bundle:
    definitions = [each.content for each in read([str(MANIFESTS / "chart" / "definitions")])]
    schemas = {each["spec"]["names"]["kind"]: Schema(each) for each in definitions}
    bundle = Bundle(_within_the_rule_limit(documents), schemas, namespace, time.time())
    if not bundle.count:
        raise BadInput("the input holds no Kubernetes object.")
    return bundle


def _within_the_rule_limit(documents: Iterable[Document]) -> Iterator[Document]:
    """Stops the reading at the first rule too many, as no verdict on the rest could help."""
    rules: set[str] = set()
    for document in documents:
        if document.kind == names.RULE_KIND:
            rules.add(document.name)
            if len(rules) > validation.MAX_RULES:
                raise BadInput(f"{document.place}: {validation.too_many(document.name)}")
        yield document


def read(paths: Iterable[str]) -> Iterator[Document]:
    reader, left = Reader(), MAX_BYTES
    for path in dict.fromkeys(file for each in paths for file in _files(each)):
        name = "standard input" if path == "-" else path
        try:
            with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
                data = file.read(left + 1)
            if (left := left - len(data)) < 0:
                raise BadInput(f"{name}: the input is over the limit of 64 MiB. Split it.")
            for number, (line, content) in enumerate(_parse(data, reader), 1):
                if content is not None:
                    yield from unwrapped(Place(name, number, line), content)
        except OSError as error:
            raise BadInput(f"{name}: {error.strerror}.") from error
        except yaml.reader.ReaderError as error:
            raise BadInput(f"{name}: {_unreadable(error)}") from error
        except yaml.MarkedYAMLError as error:
            raise BadInput(f"{name}:{_invalid(error, data)}") from error
        except json.JSONDecodeError as error:
            raise BadInput(f"{name}:{error.lineno}: not valid JSON: {error.msg}.") from error
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise BadInput(f"{name}: cannot be read: {str(error).splitlines()[0]}.") from error


class _Decoder(yaml.reader.Reader):
    """PyYAML's reading of UTF-8 and UTF-16, for JSON too."""

    @property
    def text(self) -> str:
        return str(self.buffer).removeprefix("\ufeff").removesuffix("\0")

    def check_printable(self, data: str) -> None:
        """Left to the parsers, as JSON allows characters that YAML does not."""


def _invalid(error: yaml.MarkedYAMLError, data: bytes) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    lines = _Decoder(data).text.split("\n", line + 1)
    # After such a key, the parser goes on to the next line before it gives up.
    if line and ":\u00a0" in "".join(lines[line - 1 : line]):
        return f"{line}: not valid YAML: a no-break space follows a colon. Make it a plain one."
    # Quoted, so that a tab or a no-break space shows.
    near = quoted("".join(lines[line : line + 1]), 40)
    return f"{line + 1}: not valid YAML: {error.problem}, at {near}."


def _unreadable(error: yaml.reader.ReaderError) -> str:
    if error.encoding.startswith("utf"):
        return f"byte {error.position} is not {error.encoding.upper()}. Save it as UTF-8."
    return (
        f"cannot be read: it holds the control character U+{error.character:04X}."
        " Remove that, or save the file as UTF-8."
    )


def _files(path: str) -> list[str]:
    if not Path(path).is_dir():
        return [path]
    return sorted(
        str(file)
        for file in Path(path).rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.stem.lower() != "kustomization"
        and not file.is_dir()
    )


def _parse(data: bytes, reader: Reader) -> Iterator[tuple[int, Any]]:
    """YAML allows neither objects that follow each other directly nor escaped surrogate pairs."""
    text = _Decoder(data).text
    if _JSON_START.match(text) and "\n---" not in text:
        return _json_documents(text)
    # The parser reads bytes in place, and would copy text.
    return reader.documents(data)


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    line, counted, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        content, end = json.JSONDecoder().raw_decode(text, found.start())
        _require_shallow([content])
        yield line, content


def _require_shallow(content: Any) -> None:
    level = [content]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
        if not level:
            return
    raise ValueError(TOO_DEEP)
