"""We reach the cluster that kubectl reaches, as the user that kubectl is."""

import shutil
import sys
from datetime import UTC, datetime

import pytest
from kubernetes.aio.config import incluster_config

from certs.issue import new_ca
from tests.e2e.kubeconfig.helpers import (
    agreed,
    config,
    installed,
    readiness,
    run,
    server,
    start,
    token,
    use,
    who,
    write,
)
from webhook.cluster.client import connect
from webhook.cluster.errors import ApiError


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ("staging:prod", {}, "staging"),
        ("prod:staging", {}, "prod"),
        (":absent::empty:staging:prod:", {}, "staging"),
        ("unset:prod:staging", {}, "prod"),
        ("pointer:staging:prod", {}, "prod"),
        ("staging:namesake", {}, "staging"),
        ("namesake:staging", {}, "namesake"),
        ("utf-16:prod", {}, "staging"),
        ("staging:prod", {"context": "prod"}, "prod"),
        ("staging", {"kubeconfig": "prod"}, "prod"),
        ("prod", {"kubeconfig": "a:b"}, "staging"),
        ("", {}, "home"),
    ],
)
async def test_files_merge_as_in_kubectl(staging, prod, monkeypatch, files, options, expected):
    for name, document in {
        "staging": config(staging, "staging"),
        "prod": config(prod, "prod"),
        "empty": "",
        "unset": config(staging, "unset") | {"current-context": ""},
        "pointer": "current-context: prod\nusers: null\n",
        "namesake": config(prod, "staging", {"token": token(prod), "as": "namesake"}),
        "a:b": config(staging, "staging"),
        ".kube/config": config(prod, "home"),
    }.items():
        write(name, document)
    write("utf-16", config(staging, "staging"), "utf-16")
    monkeypatch.setenv("KUBECONFIG", files)
    assert (await agreed(**options))["username"] == expected


async def test_a_relative_path_starts_at_the_file_that_holds_it(staging, monkeypatch):
    user = {"tokenFile": "token", "client-certificate": "my.crt", "client-key": "my.key"}
    whole = config(staging, "c", user, **{"certificate-authority": "ca.crt"})
    write("users/config", {"users": whole.pop("users")})
    write("clusters/config", whole)
    write("users/token", token(staging) + "\n")
    pair = new_ca(datetime.now(UTC))
    write("users/my.crt", pair.certificate.decode())
    write("users/my.key", pair.key.decode())
    shutil.copy(staging.folder / "ca.crt", "clusters")
    monkeypatch.setenv("KUBECONFIG", "clusters/config:users/config")
    assert (await agreed())["username"] == "admin"


async def test_every_kind_of_impersonation_is_sent(staging, monkeypatch):
    extra = {"example.com/team": ["red", "blue"], "scopes": ["view"]}
    acting = {"as": "ada", "as-uid": "7", "as-groups": ["one", "two"], "as-user-extra": extra}
    use(monkeypatch, config(staging, "c", {"token": token(staging), **acting}))
    groups = ["one", "two", "system:authenticated"]
    assert await agreed() == {"username": "ada", "uid": "7", "groups": groups, "extra": extra}
    refused = await readiness("cleanup", "--yes")
    assert (refused.code, 'User "ada" cannot list' in refused.err) == (2, True)


async def test_in_a_pod_a_kubeconfig_wins_and_a_bad_one_is_an_error(staging, prod, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(prod.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", prod.folder / "admin.token")
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", f"{prod.folder}/ca.crt")
    async with connect() as client:
        assert (await who(client))["username"] == "admin"

    write("broken", "a: [")
    write("empty", "")
    for name in ("absent", "broken", "empty"):
        with pytest.raises(ApiError, match=f"no usable cluster in {name}"):
            connect(name)
        monkeypatch.setenv("KUBECONFIG", name)
        with pytest.raises(ApiError, match=f"no usable cluster in {name}"):
            connect()
    monkeypatch.delenv("KUBECONFIG")
    with pytest.raises(ApiError, match='there is no context "absent"'):
        connect(context="absent")
    write(".kube/config", "a: [")
    with pytest.raises(ApiError, match="no usable cluster"):
        connect()
    write(".kube/config", config(staging, "home"))
    assert (await agreed())["username"] == "home"


@pytest.mark.usefixtures("both_installed")
async def test_cleanup_names_its_cluster_first_and_cleans_no_other(staging, prod, monkeypatch):
    write("staging", config(staging, "staging", {"token": token(staging)}))
    write("prod", config(prod, "prod", {"token": token(prod)}))
    monkeypatch.setenv("KUBECONFIG", "staging:prod")
    heading = f'Using context "staging" at {server(staging)}\nThis lets work onto nodes'

    dry = await readiness("cleanup", "--dry-run", "--yes")
    assert (dry.code, dry.out.startswith(heading), await installed(staging)) == (0, True, True)

    child = await start(sys.executable, "-m", "webhook", "cleanup")
    await child.stderr.readuntil(b"Go ahead?")
    assert (await run("kubectl", "config", "use-context", "prod")).code == 0
    out, _ = await child.communicate(b"y\n")
    assert (child.returncode, out.decode().startswith(heading)) == (0, True)
    assert (await installed(staging), await installed(prod)) == (False, True)
