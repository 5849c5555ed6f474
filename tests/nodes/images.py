"""The images, built with no network, and a node's disk that already holds them."""

import shutil
from pathlib import Path

import yaml

from tests.nodes import downloads
from tests.nodes.downloads import EARLIER_COMMIT, EARLIER_TREE, ROOT, run

HERE = Path(__file__).parent
CHART = ROOT / "manifests" / "chart"
EARLIER_CHART = EARLIER_TREE / "manifests" / "chart"
BUSYBOX = "localhost/busybox:1"
_BASE = "localhost/base:1"

_BUSYBOX_RECIPE = """
FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
ENV PATH=/bin
CMD ["sleep", "infinity"]
"""
_IMPORT = """
containerd --config "$1" --root "$2" 2>/dev/null &
shift 2
ctr --connect-timeout=60s version
for archive; do ctr --namespace=k8s.io images import "$archive"; done
kill $!
wait
"""


class _Builder:
    def __init__(self, folder):
        self._folder = folder
        self._buildah = ("buildah", f"--root={folder}/root", f"--runroot={folder}/run")
        self._buildah += ("--storage-driver=overlay",)

    def build(self, tag, context, *flags):
        # The chroot needs no cgroup and no network of its own.
        run(*self._buildah, "build", "--isolation=chroot", f"--tag={tag}", *flags, context)

    def build_around(self, tag, file, recipe):
        (context := self._folder / file.stem).mkdir()
        shutil.copy(file, context)
        (context / "Dockerfile").write_text(recipe)
        self.build(tag, context)

    def build_product(self, tag, tree, *flags):
        """The tree's own Dockerfile, with pip pointed at the downloaded wheels."""
        (pip := self._folder / "pip.conf").write_text("[global]\nno-index=1\nfind-links=/mnt\n")
        mounts = (f"{pip}:/etc/pip.conf", f"{downloads.wheels_of(tree)}:/mnt")
        volumes = (f"--volume={each}:ro" for each in mounts)
        self.build(tag, tree, f"--build-arg=BASE={_BASE}", *volumes, *flags)

    def export(self, tag, archive):
        run(*self._buildah, "push", tag, f"docker-archive:{archive}:{tag}")
        return archive


def prepare_disk(folder):
    """Build every image, and give a folder of containerd's in which they are unpacked."""
    (scratch := folder / "build").mkdir()
    builder = _Builder(scratch)
    builder.build_around(BUSYBOX, Path("/bin/busybox"), _BUSYBOX_RECIPE)
    builder.build_around(_BASE, downloads.BASE, f"FROM scratch\nADD {downloads.BASE.name} /\n")

    repository = yaml.safe_load((CHART / "values.yaml").read_text())["image"]["repository"]
    ours = f"{repository}:{yaml.safe_load((CHART / 'Chart.yaml').read_text())['appVersion']}"
    builder.build_product(ours, ROOT)

    earlier = downloads.CACHE / f"image-{EARLIER_COMMIT}.tar"
    if not earlier.exists():
        # That commit's image crashes under crun unless it is given a HOME.
        builder.build_product(tag := f"{repository}:{EARLIER_COMMIT}", EARLIER_TREE, "--env=HOME=/")
        with downloads.caching(earlier) as archive:
            builder.export(tag, archive)

    archives = (
        builder.export(BUSYBOX, scratch / "busybox.tar"),
        builder.export(ours, scratch / "ours.tar"),
        earlier,
    )
    disk = folder / "containerd"
    run(*downloads.CONTAINED, "sh", "-ec", _IMPORT, "sh", HERE / "containerd.toml", disk, *archives)
    shutil.rmtree(scratch)
    return disk
