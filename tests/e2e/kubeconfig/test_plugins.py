"""We run credential plugins as kubectl does."""

import asyncio
import json
import os
import ssl
import sys
from datetime import UTC, datetime, timedelta

import pytest

from certs.issue import new_ca
from tests.e2e.kubeconfig.helpers import (
    agreed,
    config,
    installed,
    readiness,
    start,
    token,
    use,
    who,
    write,
)
from webhook.cluster.client import connect
from webhook.cluster.errors import ApiError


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


async def test_a_plugin_is_told_what_kubectl_tells_it(staging, monkeypatch, tmp_path):
    script = f'echo "[\\"$1 $TEAM\\"," $KUBERNETES_EXEC_INFO ] >> {tmp_path}/told\n'
    user = plugin(
        script + issue(token=token(staging)),
        args=["first"],
        env=[{"name": "TEAM", "value": "red"}],
        provideClusterInfo=True,
        interactiveMode="Never",
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    write("config", config(staging, "c", user, extensions=[extension]))
    monkeypatch.chdir("bin")
    assert (await agreed("../config"))["username"] == "admin"
    theirs, ours = map(json.loads, (tmp_path / "told").read_text().splitlines())
    assert (ours, ours[0]) == (theirs, "first red")


async def test_a_token_in_the_file_wins_over_a_plugin(staging, monkeypatch):
    use(monkeypatch, config(staging, "c", plugin(issue(token="x")) | {"token": token(staging)}))
    assert (await agreed())["username"] == "admin"


async def test_a_plugins_certificate_is_presented(staging, monkeypatch):
    """The sandbox's API server asks for no client certificate, so a TLS server of ours does."""

    def note(reader, writer):
        presented.append(writer.get_extra_info("ssl_object").getpeercert(binary_form=True))
        writer.close()

    presented, pair = [], new_ca(datetime.now(UTC))
    certificate = pair.certificate.decode()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=certificate)
    tls.load_cert_chain(staging.folder / "api.crt", staging.folder / "api.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    user = plugin(issue(clientCertificateData=certificate, clientKeyData=pair.key.decode()))
    async with await asyncio.start_server(note, "127.0.0.1", 0, ssl=tls) as listener:
        url = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        use(monkeypatch, config(staging, "c", user, server=url))
        await readiness("graph")
    assert set(presented) == {ssl.PEM_cert_to_DER_cert(certificate)}


async def test_a_plugin_runs_again_once_its_token_expires_or_is_refused(staging, tmp_path):
    async def runs_after_a_request():
        await who(client)
        return len((tmp_path / "runs").read_text())

    def next_run_gives(**status):
        return plugin(f"printf x >> runs\n{issue(**status)}")

    write("config", config(staging, "c", next_run_gives(token="revoked")))
    async with connect("config") as client:
        with pytest.raises(ApiError, match="Unauthorized"):
            await who(client)
        past = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
        next_run_gives(token=token(staging), expirationTimestamp=past)
        assert await runs_after_a_request() == 2
        next_run_gives(token=token(staging))
        assert await asyncio.gather(*(runs_after_a_request() for _ in range(4))) == [3] * 4


@pytest.mark.parametrize(
    ("script", "settings", "words"),
    [
        ("echo session expired >&2; exit 3", {}, ["session expired", "failed with exit code 3"]),
        ("", {"command": "no-such-login"}, ["no-such-login", "cannot be run", "Install it"]),
        ("", {"command": "./gone", "installHint": "Get it from IT."}, ["Get it from IT."]),
        ("echo hello", {}, ["printed no ExecCredential"]),
        (issue(), {}, ["neither a token nor a certificate"]),
    ],
)
async def test_a_plugins_failure_is_named(staging, monkeypatch, script, settings, words):
    use(monkeypatch, config(staging, "c", plugin(script, **settings)))
    result = await readiness("status")
    assert [each for each in ["credential plugin", *words] if each not in result.err] == []
    assert (result.code, "administrator" in result.err) == (2, False)


@pytest.mark.usefixtures("both_installed")
async def test_a_plugins_prompt_shows_once_and_gets_its_answer(staging, monkeypatch):
    script = 'printf "Code: " >&2; read code; issue "{\\"token\\": \\"$code\\"}"'
    use(monkeypatch, config(staging, "c", plugin(script)))
    child = await start(sys.executable, "-m", "webhook", "cleanup", "--yes")
    await child.stderr.readuntil(b"Code: ")
    _, err = await child.communicate(f"{token(staging)}\n".encode())
    assert (child.returncode, err, await installed(staging)) == (0, b"", False)
