"""Judging the files that `-f` names, and showing the findings."""

from collections.abc import Iterable

from rich.console import Console

from webhook.cli.options import Failure
from webhook.cli.terminal import text
from webhook.offline import files
from webhook.offline.bundle import Bundle, Finding
from webhook.offline.documents import BadInput
from webhook.offline.rendering import Rendering


def judge(paths: Iterable[str], namespace: str, rendering: Rendering | None = None) -> Bundle:
    documents = files.read(paths)
    try:
        return files.load(rendering.keeping(documents) if rendering else documents, namespace)
    except BadInput as error:
        raise Failure(str(error)) from error


def show(findings: Iterable[Finding], out: Console) -> None:
    """One line each, unwrapped, so that editors and CI logs can link the place."""
    for place, refuses, message in findings:
        severity = ("error", "bold red") if refuses else ("warning", "yellow")
        out.print(text((str(place), "bold"), ": ", severity, ": ", message), soft_wrap=True)
