"""The rules as a table, as Mermaid and as DOT."""

import re

from rich.console import Group, RenderableType

from webhook.cli.terminal import columns, text
from webhook.messages.wording import printable
from webhook.reports.rule_order import Entry


def table(entries: list[Entry]) -> RenderableType:
    if not entries:
        return text("There are no rules.")
    grid = columns("DEPTH", "RULE", "AFTER", "WAITS FOR", "NODES")
    _, rule, _, waits_for, nodes = grid.columns
    rule.width = min(30, max(len(each) for e in entries for each in (e.name, *e.timing)))
    nodes.max_width = 24
    waits_for.no_wrap = all(
        len(each) <= 30 for entry in entries for each in entry.daemon_sets + entry.waits_for
    )
    for entry in entries:
        notes = f" ({', '.join(entry.notes)})" if entry.notes else ""
        after = [*entry.after, *(f"{name} (missing)" for name in entry.missing)]
        grid.add_row(
            str(entry.depth),
            Group(text((entry.name, "bold"), notes), *(text((e, "dim")) for e in entry.timing)),
            text(", ".join(after) or "-"),
            Group(*map(text, entry.daemon_sets + entry.waits_for or ["-"])),
            text(entry.selector or "all"),
        )
    return grid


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
