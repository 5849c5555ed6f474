"""Saving and restoring a sandbox's etcd, by the steps of the Kubernetes manual."""

import shutil
from contextlib import asynccontextmanager

from webhook.cluster import paths

_FILLER = paths.within(paths.CONFIG_MAPS, "default")


async def _etcdctl(plane, *arguments):
    result = await plane.run("etcdctl", f"--endpoints=127.0.0.1:{plane._etcd_port}", *arguments)
    assert result.code == 0, result.err


async def revision(plane):
    listed = await plane.client.get(_FILLER, params={"limit": "1"})
    return int(listed["metadata"]["resourceVersion"])


async def advance(plane, until):
    """Write what nobody watches, until etcd is past that revision."""
    reached = 0
    while reached <= until:
        stored = await plane.client.save(_FILLER, {"metadata": {"generateName": "filler-"}})
        reached = int(stored["metadata"]["resourceVersion"])


@asynccontextmanager
async def undone(plane):
    """Whatever is stored inside this block is lost at its end."""
    saved, data = plane.folder / "snapshot.db", plane.folder / "etcd"
    await _etcdctl(plane, "snapshot", "save", saved)
    yield
    plane.api_server.kill()
    plane._etcd.kill()
    shutil.rmtree(data)
    peer = f"http://127.0.0.1:{plane._peer_port}"
    member = [f"--initial-cluster=default={peer}", f"--initial-advertise-peer-urls={peer}"]
    await _etcdctl(plane, "snapshot", "restore", saved, f"--data-dir={data}", *member)
    plane._etcd.start()
    plane.api_server.start()
    await plane.until_ready()
