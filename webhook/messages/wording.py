"""The small parts that messages are made of."""

import json
from collections.abc import Iterable


def quoted(text: str, limit: int = 253) -> str:
    """Someone else's text, cut short and with its control characters escaped."""
    return json.dumps(text if len(text) <= limit else text[:limit] + "...")


def listing(items: Iterable[str], limit: int = 5) -> str:
    """A short list: the API server cuts long warnings."""
    items = list(items)
    shown = ", ".join(items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    """As kubectl shows ages: `45s`, `12m`, `3h`, `9d`."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def printable(content: str) -> str:
    if content.isprintable():
        return content
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in content)
