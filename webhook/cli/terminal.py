"""Writing for people. Other people's text is never taken for markup or for a terminal command."""

import json
import sys
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from webhook.messages.wording import printable

STATE_STYLES = {
    "Ready": "green",
    "Active": "yellow",
    "Waiting": "blue",
    "Deferred": "magenta",
    "Failed": "bold red",
}


def text(*parts: str | tuple[str, str]) -> Text:
    """Join plain parts and (content, style) pairs."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(content), style) for content, style in styled))


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def columns(*headings: str, gap: int = 2) -> Table:
    """A plain table, as kubectl prints them. Long names fold, since a cut one cannot be copied."""
    folding = (Column(heading, overflow="fold", min_width=len(heading)) for heading in headings)
    return Table(*folding, box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim")


def print_json(report: Any) -> None:
    sys.stdout.write(json.dumps(report, indent=2, default=msgspec.to_builtins) + "\n")
