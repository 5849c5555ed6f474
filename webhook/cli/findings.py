"""Showing admission's verdicts on files."""

from collections.abc import Iterable

from rich.console import Console

from webhook.cli.terminal import text
from webhook.rules.bundle import Finding


def show(findings: Iterable[Finding], out: Console) -> None:
    """One line each, unwrapped, so that editors and CI logs can link the place."""
    for place, refuses, message in findings:
        severity = ("error", "bold red") if refuses else ("warning", "yellow")
        out.print(text((str(place), "bold"), ": ", severity, ": ", message), soft_wrap=True)
