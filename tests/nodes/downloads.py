"""All that needs the network. It is kept in the user's cache, so a second run downloads nothing."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import rattler

from webhook.sandbox.binaries import locate
from webhook.sandbox.errors import SandboxError

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").joinpath(
    "node-readiness-webhook", "nodes"
)
SUITE, PYTHON = "bookworm", "3.15"
BASE = CACHE / f"{SUITE}-python-{PYTHON}.tar"
"""Debian's own Python is too old, so this image has conda-forge's in /usr/local."""
EARLIER_COMMIT = "3178c5d"
EARLIER_TREE = CACHE / EARLIER_COMMIT
_GRPC_PIN = "grpcio==1.86.1"
GRPC = CACHE / f"{_GRPC_PIN.replace('==', '-')}-{sys.implementation.cache_tag}"
"""Only plugin.py imports it, so it stays out of the project's own dependencies."""

CONTAINED = (
    *("setpriv", "--pdeathsig=KILL"),
    *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
)
"""A prefix for a command whose processes and mounts must all end when we do, however that is."""

_PACKAGES = (
    "buildah",
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "crun",
    "debootstrap",
    "iproute2",
    "iptables",
)
_BOOTSTRAP = """
mount -t tmpfs -o mode=755 tmpfs /mnt
debootstrap --variant=minbase "$3" /mnt $4
rm -rf /mnt/usr/local
cp --archive "$2" /mnt/usr/local
rm -rf /mnt/var/cache/apt /mnt/var/lib/apt/lists /mnt/usr/share/doc /mnt/usr/share/locale
tar --create --one-file-system --file "$1" --directory /mnt .
"""


def run(*command, **options):
    """Gives the command's output, which is shown only if it fails."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    if done.returncode:
        output = (done.stdout + done.stderr)[-4000:]
        raise SandboxError(f"{' '.join(map(str, command))} failed:\n{output}")
    return done.stdout


@contextmanager
def caching(path):
    """Gives a place to write, which becomes `path` only if the block ends well."""
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="partial-") as folder:
        yield (partial := Path(folder, path.name))
        if not path.exists():
            partial.rename(path)


def wheels_of(tree):
    """The folder of what the Dockerfile's pip will ask for, when it builds this tree."""
    wanted = "\n".join([*_requirements(tree), (tree / "constraints.txt").read_text(), PYTHON])
    return CACHE / f"wheels-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"


def fetch_all():
    """Gives the folder of Kubernetes' programs."""
    CACHE.mkdir(parents=True, exist_ok=True)
    _install_packages()
    binaries = asyncio.run(locate())
    if not (binaries / "kubelet").exists():
        raise SandboxError("the folder in READINESS_BINARIES lacks kubelet. Add it, and helm.")
    _export_earlier_tree()
    for tree in (ROOT, EARLIER_TREE):
        _download_wheels(tree)
    _install_grpc()
    _bootstrap_base()
    return binaries


def _say(message):
    print(message, file=sys.stderr, flush=True)


def _install_packages():
    if not shutil.which("apt-get"):
        raise SandboxError("make test-nodes installs packages with apt. Run it on Debian 12.")
    listing = run("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n")
    missing = [each for each in _PACKAGES if f"{each} installed" not in listing.splitlines()]
    if not missing:
        return
    _say(f"Installing {', '.join(missing)}")
    apt = ("apt-get", "--yes", "--quiet", "-o", "DPkg::Lock::Timeout=300")
    # One broken source of some other software fails the update. If it matters, the install says so.
    subprocess.run([*apt, "update"], stdin=subprocess.DEVNULL, capture_output=True)
    install = (*apt, "install", "--no-install-recommends", *missing)
    run(*install, "--download-only")
    # With an empty /run a package finds no systemd, and so starts no service.
    hidden = ("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs tmpfs /run; exec "$@"', "sh")
    run(*hidden, *install, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def _export_earlier_tree():
    if EARLIER_TREE.exists():
        return
    with caching(EARLIER_TREE) as tree:
        archive = tree.with_suffix(".tar")
        try:
            git = ("git", "-C", ROOT, "-c", f"safe.directory={ROOT}")
            run(*git, "archive", f"--output={archive}", EARLIER_COMMIT)
        except SandboxError as error:
            advice = "The upgrade test starts from that commit. Use a clone with the full history."
            raise SandboxError(f"{error}{advice}") from error
        tree.mkdir()
        run("tar", "--extract", "--file", archive, "--directory", tree)


def _requirements(tree):
    settings = tomllib.loads((tree / "pyproject.toml").read_text())
    return [*settings["build-system"]["requires"], *settings["project"]["dependencies"]]


def _download_wheels(tree):
    if wheels_of(tree).exists():
        return
    _say("Downloading the image's Python packages")
    with caching(wheels_of(tree)) as folder:
        run(
            *(sys.executable, "-m", "pip", "download", f"--dest={folder}"),
            *(f"--python-version={PYTHON}", "--only-binary=:all:"),
            *(f"--constraint={tree / 'constraints.txt'}", *_requirements(tree)),
        )


def _install_grpc():
    if GRPC.exists():
        return
    _say("Downloading gRPC for the plug-ins")
    with caching(GRPC) as folder:
        run(
            *(sys.executable, "-m", "pip", "install", f"--target={folder}", "--only-binary=:all:"),
            *(f"--constraint={ROOT / 'constraints.txt'}", _GRPC_PIN),
        )


def _bootstrap_base():
    if BASE.exists():
        return
    _say(f"Making a Debian base image in {CACHE}")
    sources = ("Label: Debian", f"Codename: {SUITE}", "Identifier: Packages", "Component: main")
    mirrors = run("apt-get", "indextargets", "--format=$(REPO_URI)", *sources).split()
    mirror = next((each for each in mirrors if each.startswith("http")), "")
    with caching(BASE) as archive:
        asyncio.run(_install_python(python := archive.parent / "python"))
        run(*CONTAINED, "sh", "-ec", _BOOTSTRAP, "sh", archive, python, SUITE, mirror)


async def _install_python(folder):
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [f"python={PYTHON}"], virtual_packages=platform)
    await rattler.install(
        records, folder, alternative_target_prefix="/usr/local", show_progress=False
    )
