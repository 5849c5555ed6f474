"""We check the server's name and use proxies as kubectl does."""

import asyncio

import pytest

from tests.e2e.kubeconfig.helpers import (
    agreed,
    config,
    readiness,
    token,
    use,
    who,
)
from webhook.cluster.client import connect
from webhook.cluster.errors import ApiError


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
