"""We reach the cluster that kubectl reaches, as the user that kubectl is."""

import sys

import pytest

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
    write,
)


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ("staging:prod", {}, "staging"),
        ("staging:prod", {"context": "prod"}, "prod"),
        ("staging", {"kubeconfig": "prod"}, "prod"),
        ("", {}, "home"),
    ],
)
async def test_the_options_choose_as_in_kubectl(
    staging, prod, monkeypatch, files, options, expected
):
    write("staging", config(staging, "staging"))
    write("prod", config(prod, "prod"))
    write(".kube/config", config(prod, "home"))
    monkeypatch.setenv("KUBECONFIG", files)
    assert (await agreed(**options))["username"] == expected


async def test_a_missing_right_is_named(staging, monkeypatch):
    use(monkeypatch, config(staging, "ada"))
    refused = await readiness("cleanup", "--yes")
    assert (refused.code, 'User "ada" cannot list' in refused.err) == (2, True)


@pytest.mark.usefixtures("both_installed")
async def test_in_a_pod_cleanup_needs_no_kubectl_and_a_bad_kubeconfig_is_an_error(
    staging, prod, monkeypatch
):
    async def cleanup(*options):
        return await run(sys.executable, "-c", in_pod, "cleanup", "--yes", *options)

    in_pod = (
        "from kubernetes.aio.config import incluster_config as pod;"
        f"pod.SERVICE_TOKEN_FILENAME = '{prod.folder}/admin.token';"
        f"pod.SERVICE_CERT_FILENAME = '{prod.folder}/ca.crt';"
        "from webhook.cli.main import main; main()"
    )
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(prod.port))
    write("broken", "a: [")
    write("empty", "")
    refusals = [await cleanup("--context", "absent")]
    for name in ("absent", "broken", "empty"):
        refusals.append(await cleanup("--kubeconfig", name))
        monkeypatch.setenv("KUBECONFIG", name)
        refusals.append(await cleanup())
    assert {(each.code, each.err[:24]) for each in refusals} == {(2, "Error: no usable cluster")}
    assert await installed(prod)

    monkeypatch.setenv("PATH", "")
    assert "cannot run kubectl" in (await cleanup()).err
    monkeypatch.delenv("KUBECONFIG")
    result = await cleanup()
    assert (result.code, result.out.startswith("Using this pod's cluster at 127.0.0.1")) == (
        0,
        True,
    )
    assert not await installed(prod)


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
