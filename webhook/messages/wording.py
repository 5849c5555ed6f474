"""The small parts that messages are made of."""

import itertools
import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache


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


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that names the closest of `known`, or nothing if none is close."""
    closest = _closest(name, tuple(known))
    return "" if closest is None else f"Did you mean {quoted(closest)}?"


@lru_cache(maxsize=256)
def _closest(name: str, known: tuple[str, ...]) -> str | None:
    """Cached, because comparing is slow and `status` asks the same for every held node."""
    by_lower = {each.lower(): each for each in known if each != name}
    close = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.85)
    return by_lower[close[0]] if close else None


def whole_listing(items: Sequence[str], command: str) -> str:
    """As many items as fit in 1,000 characters, since all warnings of a write share 4,096."""
    room = itertools.takewhile(
        lambda used: used <= 1000, itertools.accumulate(len(each) + 2 for each in items)
    )
    shown = len(list(room))
    return listing(items, shown) + (f" (see all with: {command})" if shown < len(items) else "")
