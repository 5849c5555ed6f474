"""The files of a release are enough to install from."""

import asyncio
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

from tests.chart import CHART
from tests.dist import image_values
from tests.e2e.harness import cluster_on
from tests.e2e.helm import helm, main_job, run_hook, start_as_deployed
from webhook.objects.names import APP, NAMESPACE

VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
DIGEST = "sha256:" + "4f" * 32
IMAGE = f"example.com:5000/team/r:v1@{DIGEST}"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    command = ["make", "dist", f"IMAGE={IMAGE}", f"DIST={folder}"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    return folder


@pytest.fixture(scope="module")
def programs(dist, tmp_path_factory):
    """Of a new environment with the wheel. It borrows our libraries, to download nothing."""
    venv.create(folder := tmp_path_factory.mktemp("venv"))
    (wheel,) = dist.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", wheel], cwd=dist, check=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def test_the_files_have_their_checksums_and_the_charts_version(dist, programs):
    def output(*command):
        return subprocess.check_output(command, cwd=dist, text=True)

    wheel = f"{APP.replace('-', '_')}-{VERSION}-py3-none-any.whl"
    checked = output("sha256sum", "--check", "SHA256SUMS").splitlines()
    assert checked == [f"{each}: OK" for each in ("install.yaml", f"{APP}-{VERSION}.tgz", wheel)]
    assert output(programs / "readiness", "--version").split()[-1] == VERSION
    found = output(programs / "python", "-c", "import webhook; print(webhook.__file__)")
    assert Path(found).is_relative_to(programs.parent)


@pytest.mark.parametrize("way", ["helm", "kubectl"])
async def test_the_main_job_runs_from_those_files_alone(dist, programs, plane, monkeypatch, way):
    monkeypatch.chdir(dist)
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    if way == "helm":
        chart = f"{APP}-{VERSION}.tgz"
        await helm(plane, "install", APP, chart, "-n", NAMESPACE, "--create-namespace")
    else:
        await plane.kubectl("apply", "-f", "install.yaml")
    async with cluster_on(plane, apply=False) as cluster:
        assert (await start_as_deployed(cluster))["image"] == IMAGE
        await main_job(cluster)
        if way == "helm":
            removal = helm(plane, "uninstall", APP, "-n", NAMESPACE)
            _, container = await asyncio.gather(removal, run_hook(cluster, "cleanup"))
            assert container["image"] == IMAGE


@pytest.mark.parametrize(
    ("image", "parts"),
    [
        ("r:1.5", ["r", "1.5", ""]),
        (f"example.com:5000/r@{DIGEST}", ["example.com:5000/r", "", DIGEST]),
    ],
)
def test_a_tag_or_a_digest_is_enough(image, parts):
    assert list(image_values(image).values()) == parts


@pytest.mark.parametrize("image", ["", "example.com:5000/r", "r:", 'r:"1"'])
def test_an_image_with_neither_is_refused(image):
    with pytest.raises(SystemExit, match="with a tag or a digest"):
        image_values(image)
