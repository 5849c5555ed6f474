"""Certificates rotate under load, and no call fails (linkerd2 5888, gatekeeper 1045)."""

import asyncio
import ssl
from base64 import b64decode, b64encode
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from certs.issue import new_ca, new_serving
from certs.rotation import Identity
from tests.builders import rule_doc
from tests.e2e.harness import cluster_on, eventually, short_gates
from tests.e2e.load import joining
from webhook.cluster import paths
from webhook.cluster.certificates import read_identity, secret_data
from webhook.cluster.client import STRATEGIC
from webhook.objects.names import APP, NAMESPACE

SECRET = paths.own(paths.SECRETS, NAMESPACE)
HOST = f"{APP}.{NAMESPACE}.svc"
CONFIGURATIONS = [paths.of(each, APP) for each in paths.WEBHOOK_CONFIGURATIONS]


async def served(cluster):
    """What each replica shows on a new connection."""
    addresses = [(each.host, 8443) for each in cluster.product.replicas]
    return {
        (await asyncio.to_thread(ssl.get_server_certificate, each)).encode() for each in addresses
    }


async def bundles(cluster):
    hooks = [
        hook for each in CONFIGURATIONS for hook in (await cluster.client.get(each))["webhooks"]
    ]
    return {b64decode(hook["clientConfig"].get("caBundle", "")) for hook in hooks}


async def set_bundles(cluster, bundle):
    for path in CONFIGURATIONS:
        config = {"caBundle": b64encode(bundle).decode()}
        hooks = [
            {"name": h["name"], "clientConfig": config}
            for h in (await cluster.client.get(path))["webhooks"]
        ]
        await cluster.client.patch(path, {"webhooks": hooks}, STRATEGIC)


@asynccontextmanager
async def handshaking(cluster):
    """The API server keeps its connections, which would hide an untrusted certificate."""

    async def verify():
        while True:
            for bundle in await bundles(cluster):
                context = ssl.create_default_context(cadata=bundle.decode())
                for replica in cluster.product.replicas:
                    _, writer = await asyncio.open_connection(
                        replica.host, 8443, ssl=context, server_hostname=HOST
                    )
                    writer.transport.abort()
            await asyncio.sleep(0.1)

    async with asyncio.TaskGroup() as tasks:
        verifying = tasks.create_task(verify())
        yield
        verifying.cancel()


async def replaced(cluster, old):
    """Wait until both replicas serve a stored certificate that is not `old`, and return it."""

    async def done():
        new = read_identity(await cluster.client.find(SECRET)).serving
        return new != old.serving and await served(cluster) == {new.certificate}

    await eventually(done)
    return read_identity(await cluster.client.get(SECRET))


async def test_both_replicas_start_at_once_and_make_one_ca(plane):
    async with cluster_on(plane) as cluster:
        await cluster.start()
        identity = read_identity(secret := await cluster.client.get(SECRET))
        assert await bundles(cluster) == {identity.ca.certificate}
        assert await served(cluster) == {identity.serving.certificate}
        # The stored format: these four keys, each as PEM.
        assert sorted(secret["data"]) == ["ca.crt", "ca.key", "tls.crt", "tls.key"]


async def test_renewing_the_certificate_and_the_ca_or_losing_the_secret_fails_no_call(cluster):
    await cluster.given(rule_doc("a"))
    now, first = datetime.now(UTC), read_identity(await cluster.client.get(SECRET))

    async def store(identity):
        await cluster.client.patch(SECRET, {"data": secret_data(identity)})
        return await replaced(cluster, identity)

    async with joining(cluster, "a"), handshaking(cluster):
        aged = Identity(first.ca, new_serving(first.ca, [HOST], now - timedelta(days=300)))
        assert (await store(aged)).ca == first.ca
        old_ca = new_ca(now - timedelta(days=3000))
        third = await store(Identity(old_ca, new_serving(old_ca, [HOST], now)))
        assert third.ca not in (first.ca, old_ca)
        await cluster.client.request("DELETE", SECRET)
        assert (await replaced(cluster, third)).ca != third.ca


async def test_a_wiped_ca_bundle_heals(cluster):
    await cluster.given(rule_doc("a"))
    await set_bundles(cluster, b"")
    ca = read_identity(await cluster.client.get(SECRET)).ca.certificate
    await eventually(lambda: bundles(cluster), {ca})
    await cluster.product.until_admitting()
    assert short_gates(await cluster.join()) == {"a"}


async def test_files_under_cert_dir_are_reloaded_and_half_a_pair_is_not(cluster, tmp_path):
    await cluster.given(rule_doc("a"))
    await cluster.stop()
    ca = new_ca(now := datetime.now(UTC))
    first, second = (new_serving(ca, [HOST], now) for _ in range(2))
    (tmp_path / "tls.crt").write_bytes(first.certificate)
    (tmp_path / "tls.key").write_bytes(first.key)
    await set_bundles(cluster, ca.certificate)
    replica = cluster.product.launch("--cert-dir", str(tmp_path))
    await cluster.product.scale_up(1)
    async with joining(cluster, "a"), handshaking(cluster):
        (tmp_path / "tls.crt").write_bytes(second.certificate)
        await eventually(lambda: "cannot load" in replica.process.log.read_text())
        assert await served(cluster) == {first.certificate}
        (tmp_path / "tls.key").write_bytes(second.key)
        await eventually(lambda: served(cluster), {second.certificate})
    assert await bundles(cluster) == {ca.certificate}
