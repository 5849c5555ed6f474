"""kubectl runs credential plugins for us."""

import json
import os
import sys

import pytest

from tests.e2e.kubeconfig.helpers import (
    config,
    installed,
    readiness,
    start,
    token,
    use,
    write,
)


def plugin(script, **settings):
    """A user whose plugin runs `script`, in which `issue` prints its argument as the status."""
    version = "client.authentication.k8s.io/v1"
    output = f'{{"apiVersion": "{version}", "kind": "ExecCredential", "status": %s}}'
    write("bin/login", f"#!/bin/sh\nissue() {{ printf '{output}' \"$1\"; }}\n{script}\n")
    os.chmod("bin/login", 0o755)
    basics = {"apiVersion": version, "command": "bin/login", "interactiveMode": "IfAvailable"}
    return {"exec": basics | settings}


def issue(**status):
    return f"issue '{json.dumps(status)}'"


@pytest.mark.parametrize(
    ("script", "settings", "words"),
    [
        ("echo session expired >&2; exit 3", {}, ["session expired", "failed with exit code 3"]),
        ("", {"command": "no-such-login", "installHint": "Get it from IT."}, ["Get it from IT."]),
        (issue(), {}, ["didn't return a token"]),
    ],
)
async def test_a_plugins_failure_is_named(staging, monkeypatch, script, settings, words):
    use(monkeypatch, config(staging, "c", plugin(script, **settings)))
    result = await readiness("status")
    assert [each for each in words if each not in result.err] == []
    assert (result.code, "administrator" in result.err) == (2, False)


@pytest.mark.usefixtures("both_installed")
async def test_a_plugins_prompt_shows_once_and_gets_its_answer(staging, monkeypatch):
    script = 'printf "Code: " >&2; read code; issue "{\\"token\\": \\"$code\\"}"'
    use(monkeypatch, config(staging, "c", plugin(script)))
    keyboard, terminal = os.openpty()
    child = await start(sys.executable, "-m", "webhook", "cleanup", stdin=terminal)
    await child.stderr.readuntil(b"Code: ")
    os.write(keyboard, f"{token(staging)}\n".encode())
    assert b"Code" not in await child.stderr.readuntil(b"Go ahead?")
    os.write(keyboard, b"y\n")
    _, err = await child.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert (child.returncode, b"Code" in err, await installed(staging)) == (0, False, False)
