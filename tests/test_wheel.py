"""What `pip install` puts on a machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def build(source, target, into):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", into]
    subprocess.run(command, cwd=source, check=True)
    (archive,) = into.iterdir()
    return archive


def files_in(folder):
    found = (each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    return {each for each in found if "__pycache__" not in each.parts}


@pytest.fixture(scope="module", params=["repository", "sdist"])
def installed(request, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("wheel"), ROOT
    if request.param == "sdist":
        shutil.unpack_archive(build(ROOT, "sdist", folder / "sdist"), folder / "source")
        (source,) = (folder / "source").iterdir()
    shutil.unpack_archive(build(source, "wheel", folder / "wheel"), folder / "site", "zip")
    return folder / "site"


def test_the_wheel_holds_our_two_packages_and_no_tests(installed):
    top = {each.name for each in installed.iterdir() if each.suffix != ".dist-info"}
    assert top == {"certs", "webhook"}
    for file in files_in(installed):
        assert "tests" not in file.parts
        assert not file.name.startswith(("test_", "conftest"))


def test_the_wheel_holds_every_manifest(installed):
    assert files_in(installed / "webhook" / "manifests") == files_in(ROOT / "manifests")


def test_check_runs_from_the_wheel(installed, tmp_path):
    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(installed)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    manifests = Path(python("-c", "import webhook; print(webhook.MANIFESTS)").strip())
    assert manifests.is_relative_to(installed)
    assert " 0 errors" in python("-m", "webhook", "check", "-f", manifests / "examples/gpu-node")
