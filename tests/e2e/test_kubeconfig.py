"""We reach the cluster that kubectl reaches, as the user that kubectl is."""

import asyncio
import json
import os
import shutil
import ssl
import sys
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.aio.config import incluster_config

from certs.issue import new_ca
from tests.e2e.harness import eventually
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.cluster.client import connect
from webhook.cluster.errors import ApiError
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import Result, control_plane
from webhook.sandbox.processes import environment

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
PIPE = asyncio.subprocess.PIPE


@pytest.fixture(scope="module")
async def staging():
    async with control_plane(await locate(), controllers=()) as plane:
        yield plane


@pytest.fixture(scope="module")
async def prod():
    async with control_plane(await locate(), controllers=()) as plane:
        yield plane


@pytest.fixture(autouse=True)
def home(staging, tmp_path, monkeypatch):
    """An empty home, outside a pod, with no proxy."""
    for name in os.environ.keys() - environment({}).keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(staging.binaries), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def token(plane):
    return (plane.folder / "admin.token").read_text()


def server(plane):
    return f"https://127.0.0.1:{plane.port}"


def config(plane, name, user=None, **cluster):
    """A user of None is the administrator, under the name `name`."""
    cluster = {"server": server(plane), "certificate-authority": f"{plane.folder}/ca.crt"} | cluster
    user = {"token": token(plane), "as": name} if user is None else user
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }


def write(path, document, encoding="utf-8"):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w", encoding=encoding) as file:
        file.write(document if isinstance(document, str) else json.dumps(document, indent="\t"))


def use(monkeypatch, document):
    write("config", document)
    monkeypatch.setenv("KUBECONFIG", "config")


async def start(*command):
    return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)


async def run(*command, stdin=""):
    child = await start(*command)
    out, err = await child.communicate(stdin.encode())
    return Result(child.returncode, out.decode(), err.decode())


async def readiness(*arguments, stdin=""):
    return await run(sys.executable, "-m", "webhook", *arguments, stdin=stdin)


async def who(client):
    return json.loads(await client.request("POST", REVIEWS, REVIEW))["status"]["userInfo"]


async def agreed(kubeconfig=None, context=None):
    """Who both we and kubectl are. No token works in two clusters, so the cluster agrees too."""
    flags = [f"--kubeconfig={kubeconfig or ''}", f"--context={context or ''}"]
    theirs = await run("kubectl", "auth", "whoami", "-o", "json", *flags)
    assert theirs.code == 0, theirs.err
    async with connect(kubeconfig, context) as client:
        ours = await who(client)
    assert ours == json.loads(theirs.out)["status"]["userInfo"]
    return ours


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


async def test_tls_server_name_is_the_name_that_is_checked(staging, monkeypatch):
    """The API server's certificate names 127.0.0.1 alone."""
    by_name = f"https://localhost:{staging.port}"
    use(monkeypatch, config(staging, "c", server=by_name, **{"tls-server-name": "127.0.0.1"}))
    assert (await agreed())["username"] == "c"
    use(monkeypatch, config(staging, "c", server=by_name))
    with pytest.raises(ApiError, match="certificate is not valid for 'localhost'"):
        async with connect() as client:
            await who(client)


@pytest.fixture
async def tunnel(staging):
    """A proxy's URL, and the requests that it got. Every tunnel leads to `staging`."""

    async def copy(reader, writer):
        try:
            while data := await reader.read(2**16):
                writer.write(data)
        finally:
            writer.close()

    async def handle(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", staging.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(
            copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True
        )

    requests = []
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as listener:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", requests


async def test_proxy_url_is_used_whatever_no_proxy_says(staging, tunnel, monkeypatch):
    url, requests = tunnel
    monkeypatch.setenv("NO_PROXY", "*")
    use(monkeypatch, config(staging, "c", **{"proxy-url": url.replace("//", "//ada:secret@")}))
    await agreed()
    assert all("Proxy-Authorization: Basic YWRhOnNlY3JldA==" in each for each in requests)
    assert not any("Impersonate" in each or token(staging) in each for each in requests)
    assert [each.split()[1] for each in requests] == [f"127.0.0.1:{staging.port}"] * 2
    use(monkeypatch, config(staging, "c", **{"proxy-url": url.replace("http", "socks5")}))
    assert "neither http:// nor https://" in (await readiness("status")).err


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("127.0.0.1", "", False),
        ("localhost", "", False),
        # Go does not count 0.0.0.0 as loopback, but Linux connects it to 127.0.0.1.
        ("0.0.0.0", "", True),
        ("0.0.0.0", "10.96.0.0/12,.svc,0.0.0.0:1", True),
        ("0.0.0.0", ".svc, 0.0.0.0/12", False),
        ("0.0.0.0", "0.0.0.0", False),
        ("0.0.0.0", "*", False),
    ],
)
async def test_https_proxy_is_used_when_kubectl_uses_it(
    staging, tunnel, monkeypatch, host, no_proxy, proxied
):
    url, requests = tunnel
    monkeypatch.setenv("HTTPS_PROXY", url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    named = {"server": f"https://{host}:{staging.port}", "tls-server-name": "127.0.0.1"}
    use(monkeypatch, config(staging, "c", **named))
    await agreed()
    assert len(requests) == 2 * proxied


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


async def installed(plane):
    found = [(await plane.client.get(each))["items"] for each in paths.WEBHOOK_CONFIGURATIONS]
    return any(found)


@pytest.fixture
async def both_installed(staging, prod):
    async def rules_are_served():
        return [(await each.run("kubectl", "get", "nrr")).code for each in (staging, prod)]

    for plane in (staging, prod):
        await plane.kubectl("apply", "-f", MANIFESTS / "install.yaml")
    await eventually(rules_are_served, [0, 0])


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


@pytest.mark.usefixtures("both_installed")
async def test_a_plugins_prompt_shows_once_and_gets_its_answer(staging, monkeypatch):
    script = 'printf "Code: " >&2; read code; issue "{\\"token\\": \\"$code\\"}"'
    use(monkeypatch, config(staging, "c", plugin(script)))
    child = await start(sys.executable, "-m", "webhook", "cleanup", "--yes")
    await child.stderr.readuntil(b"Code: ")
    _, err = await child.communicate(f"{token(staging)}\n".encode())
    assert (child.returncode, err, await installed(staging)) == (0, b"", False)
