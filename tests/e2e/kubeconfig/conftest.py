"""Two control planes for each test file, and an empty home for each test."""

import os

import pytest

from tests.e2e.harness import eventually
from webhook import MANIFESTS
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane
from webhook.sandbox.processes import environment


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


@pytest.fixture
async def both_installed(staging, prod):
    async def rules_are_served():
        return [(await each.run("kubectl", "get", "nrr")).code for each in (staging, prod)]

    for plane in (staging, prod):
        await plane.kubectl("apply", "-f", MANIFESTS / "install.yaml")
    await eventually(rules_are_served, [0, 0])
