"""Fixtures for running a command in this process, and for its golden files."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from webhook.cli.main import main

HERE = Path(__file__).parent / "cli"


@pytest.fixture
def run(monkeypatch):
    """The command, piped, at 80 columns, from this folder."""
    monkeypatch.chdir(HERE)
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    return lambda *args, stdin=None: CliRunner().invoke(
        main, [*map(str, args)], stdin, catch_exceptions=False
    )


@pytest.fixture
def golden():
    """Run with UPDATE_GOLDEN=1 to rewrite the files, and read the diff."""

    def compare(name, text):
        file, trimmed = (
            HERE / "golden" / name,
            "".join(f"{line.rstrip()}\n" for line in text.splitlines()),
        )
        if os.environ.get("UPDATE_GOLDEN"):
            file.write_text(trimmed)
        assert trimmed == file.read_text()

    return compare
