"""The rules as text, as Mermaid and as DOT."""

import re

from rich.text import Text

from webhook.cli.terminal import text
from webhook.messages.wording import printable
from webhook.reports.rule_order import Entry


def blocks(entries: list[Entry]) -> list[Text]:
    """Not a table, in whose columns real agents' names and selectors do not fit."""
    lines = [] if entries else [text("There are no rules.")]
    for entry in entries:
        notes = ", ".join([f"depth {entry.depth}", *entry.notes])
        after = [*entry.after, *(f"{name} (missing)" for name in entry.missing)]
        facts = [
            f"nodes: {entry.selector or 'all'}",
            *([f"after: {', '.join(after)}"] if after else []),
            *(f"agent: {each}" for each in entry.daemon_sets),
            *(f"needs: {each}" for each in entry.waits_for),
            ", ".join(entry.timing),
        ]
        lines += text((entry.name, "bold"), f" ({notes})"), *(text("  ", each) for each in facts)
    return lines


def _boxes_and_arrows(entries: list[Entry]) -> tuple[dict[str, list[str]], list[tuple[str, str]]]:
    """Boxes get numbers for identifiers, so that a name is only ever a label."""
    labels = {
        each.name: [each.name, *each.notes, *each.daemon_sets, *each.waits_for, *each.timing]
        for each in entries
    }
    for name in (name for entry in entries for name in entry.missing):
        labels.setdefault(name, [name, "missing"])
    ids = {name: f"r{number}" for number, name in enumerate(labels)}
    arrows = [(ids[name], ids[each.name]) for each in entries for name in each.after + each.missing]
    return {
        ids[name]: [printable(line) for line in lines] for name, lines in labels.items()
    }, arrows


def mermaid(entries: list[Entry]) -> str:
    def escaped(line: str) -> str:
        return re.sub(r"[^A-Za-z0-9 ./-]", lambda match: f"#{ord(match[0])};", line)

    boxes, arrows = _boxes_and_arrows(entries)
    lines = [f'  {box}["{"<br>".join(map(escaped, label))}"]' for box, label in boxes.items()]
    return "\n".join(["flowchart LR", *lines, *(f"  {a} --> {b}" for a, b in arrows)])


def dot(entries: list[Entry]) -> str:
    def escaped(label: list[str]) -> str:
        return r"\n".join(
            re.sub(r'["\\]', r"\\\g<0>", line).replace("&", "&amp;") for line in label
        )

    boxes, arrows = _boxes_and_arrows(entries)
    lines = [f'  {box} [label="{escaped(label)}"];' for box, label in boxes.items()]
    lines += [f"  {a} -> {b};" for a, b in arrows]
    return "\n".join(["digraph readiness {", "  rankdir=LR;", "  node [shape=box];", *lines, "}"])
