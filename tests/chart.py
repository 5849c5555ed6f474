"""Rendering the chart. Run as a module, it rewrites install.yaml."""

import asyncio
import subprocess

from webhook import MANIFESTS
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox.binaries import locate

CHART = MANIFESTS / "chart"
INSTALL = MANIFESTS / "install.yaml"


async def template(*arguments, chart=CHART):
    helm = await locate() / "helm"
    command = [helm, "template", APP, chart, "-n", NAMESPACE, "--kube-version=1.30.0", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


async def install_yaml(chart=CHART):
    result = await template("--no-hooks", "--set", "createNamespace=true", chart=chart)
    assert result.returncode == 0, result.stderr
    return "# Rendered from chart/ by `make manifests`. Edit the chart.\n" + result.stdout


if __name__ == "__main__":
    INSTALL.write_text(asyncio.run(install_yaml()))
