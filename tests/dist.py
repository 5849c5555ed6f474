"""Building the files of a release, for `make dist`."""

import asyncio
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.chart import CHART, install_yaml
from webhook.sandbox.binaries import locate

_IMAGE = re.compile(
    r"(?P<repository>([\w.-]+(:\d+)?/)?[a-z0-9._/-]+)(:(?P<tag>\w[\w.-]*))?(@(?P<digest>\w+:\w+))?"
)


def image_values(image):
    found = _IMAGE.fullmatch(image)
    if not (found and (found["tag"] or found["digest"])):
        sys.exit("Name the image with a tag or a digest: make dist IMAGE=example.com/readiness:1")
    return found.groupdict("")


async def build(image, into):
    with tempfile.TemporaryDirectory() as folder:
        chart, built = shutil.copytree(CHART, Path(folder, "chart")), Path(folder, "built")
        # As text, so that `helm show values` keeps the comments.
        values = (chart / "values.yaml").read_text()
        for key, value in image_values(image).items():
            values = re.sub(rf"(?m)^  {key}: .*", f'  {key}: "{value}"', values, count=1)
        (chart / "values.yaml").write_text(values)
        built.mkdir()
        (built / "install.yaml").write_text(await install_yaml(chart))
        for command in (
            [await locate() / "helm", "package", chart, "--destination", built],
            [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", built],
        ):
            subprocess.run(
                command, cwd=Path(__file__).parents[1], check=True, stdout=subprocess.PIPE
            )
        sums = "".join(
            f"{hashlib.sha256(each.read_bytes()).hexdigest()}  {each.name}\n"
            for each in sorted(built.iterdir())
        )
        (built / "SHA256SUMS").write_text(sums)
        for earlier in Path(into).glob("node?readiness?webhook-*"):
            earlier.unlink()
        shutil.copytree(built, into, dirs_exist_ok=True)
        print(sums, end="")


if __name__ == "__main__":
    asyncio.run(build(*sys.argv[1:]))
