"""Finding the control plane's programs: in a folder that the user names, or from conda-forge."""

import fcntl
import os
import sys
from pathlib import Path

from webhook.sandbox.errors import SandboxError

FOLDER_VARIABLE = "READINESS_BINARIES"
VERSION_VARIABLE = "READINESS_KUBERNETES"
DEFAULT_VERSION = "1.34.3"
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


async def locate(folder: Path | None = None) -> Path:
    if folder := folder or (Path(named) if (named := os.environ.get(FOLDER_VARIABLE)) else None):
        if lacking := [name for name in _PROGRAMS if not os.access(folder / name, os.X_OK)]:
            raise SandboxError(f"{folder} lacks these programs: {', '.join(lacking)}.")
        return folder.absolute()
    version = os.environ.get(VERSION_VARIABLE) or DEFAULT_VERSION
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "node-readiness-webhook" / f"kubernetes-{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            await _install(version, prefix)
            (prefix / ".complete").touch()
    return prefix / "bin"


async def _install(version: str, prefix: Path) -> None:
    own = f"Or name a folder with {', '.join(_PROGRAMS)} in {FOLDER_VARIABLE}."
    try:
        import rattler
    except ImportError:
        raise SandboxError(f'install this package with its extra, "[sandbox]". {own}') from None
    print(f"Downloading Kubernetes {version} from conda-forge to {prefix}", file=sys.stderr)
    specs = [
        f"kubernetes-server={version}",
        f"kubernetes-client={version}",
        "etcd=3.4.16",
        "kubernetes-helm=4.2.0",
    ]
    try:
        platform = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=platform)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"cannot install Kubernetes {version}: {error}. {own}") from error
