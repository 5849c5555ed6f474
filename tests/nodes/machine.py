"""One node's machine: a disk, a network link, and containerd and a kubelet while it has power."""

import itertools
import shutil
from pathlib import Path

from tests.nodes.downloads import run
from tests.nodes.network import Link

_BOOT = Path(__file__).with_name("boot.sh")
_UNSHARE = ("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child")
# No address is used twice in a run, so a late packet never reaches another test's node.
_numbers = itertools.count(2)


class Machine:
    def __init__(self, plane, images, name, labels, flags):
        self.name, self._plane, self._labels, self._flags = name, plane, labels, flags
        self._link, self._process = Link(next(_numbers)), None
        self.address = self._link.address
        self.disk = plane.folder / name
        """Its folders `lib` and `log` are the node's /var/lib and /var/log."""
        for folder in ("lib", "log"):
            (self.disk / folder).mkdir(parents=True)
        # Unpacked images never change, so nodes share their files. The databases do change.
        run("cp", "--archive", "--link", images, copy := self.disk / "lib" / "containerd")
        for database in images.glob("*/*.db"):
            (own := copy / database.relative_to(images)).unlink()
            shutil.copy(database, own)

    def boot(self):
        """Each boot has a new boot ID, an empty /run and no network state."""
        self._link.plug()
        self._process = self._plane.spawn(
            self.name,
            [
                *("nsenter", f"--net={self._link.namespace}", *_UNSHARE, "--mount-proc"),
                *("bash", _BOOT, self.name, self.disk, self._plane.binaries / "kubelet"),
                f"--kubeconfig={self._plane.kubelet_kubeconfig(self.name)}",
                f"--node-ip={self.address}",
                f"--node-labels={','.join(map('='.join, self._labels.items()))}",
                *self._flags,
            ],
        )

    def cut_power(self):
        if self._process:
            self._link.unplug()
            self._process.kill()
            self._process = None

    def require_running(self):
        self._process.require_running()

    def signal(self, pod, name):
        """Send a signal, such as SIGKILL, to a pod's container from outside Kubernetes."""
        container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
        inside = ("nsenter", "--mount", f"--target={self._process.pid}")
        run(*inside, "ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={name}", container)

    def break_storage(self):
        """Until `mend_storage`, a storage agent that starts here does not come up."""
        (self.disk / "lib" / "storage").mkdir(exist_ok=True)
        (self.disk / "lib" / "storage" / "broken").touch()

    def mend_storage(self):
        (self.disk / "lib" / "storage" / "broken").unlink()
