"""Finding Prometheus's promtool: on PATH, or unpacked from the distribution's package.

conda-forge's build of Prometheus leaves it out. Nothing here needs root.
"""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

# apt gets package lists of its own, and runs none of the machine's hooks.
APT_SETTINGS = """
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
ADVICE = "Put promtool, which comes with Prometheus, on PATH."


def locate():
    if found := shutil.which("promtool"):
        return Path(found)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    program = cache / "node-readiness-webhook" / "prometheus" / "promtool"
    program.parent.mkdir(parents=True, exist_ok=True)
    with (program.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=program.parent) as folder:
                _unpack(Path(folder)).rename(program)
    return program


def _unpack(folder):
    def run(*command):
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, f"{command[0]} failed: {result.stderr}{ADVICE}"
        return result.stdout

    assert shutil.which("apt-get"), f"This machine has no apt to fetch promtool with. {ADVICE}"
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "apt.conf").write_text(APT_SETTINGS.format(folder=folder))
    run("apt-get", "-c", "apt.conf", "update")
    # Newer releases give it a package of its own.
    apart = run("apt-cache", "-c", "apt.conf", "search", "--names-only", "^promtool$")
    run("apt-get", "-c", "apt.conf", "download", "promtool" if apart else "prometheus")
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), "unpacked")
    return folder / "unpacked" / "usr" / "bin" / "promtool"
