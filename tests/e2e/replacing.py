"""What the tests of `onFailure: Replace` share."""

import yaml

from tests.chart import template
from tests.e2e.harness import eventually
from webhook.objects import names


async def set_rights(cluster, enabled):
    """Apply the server's ClusterRole, as the chart renders it."""
    rendered = await template(f"--set=replacement.enabled={str(enabled).lower()}")
    documents = filter(None, yaml.safe_load_all(rendered.stdout))
    await cluster.given(next(each for each in documents if each["kind"] == "ClusterRole"))


async def allowance(cluster, left, *nodes):
    async def stored():
        found = (await cluster.rule("a"))["status"].get("replacements", {})
        return found.get("left"), [each["name"] for each in found.get("nodes", ())]

    await eventually(stored, (left, list(nodes)))


async def outlook_says(cluster, start):
    async def said():
        return (await cluster.rule("a"))["status"].get("outlook", "")[: len(start) or None]

    await eventually(said, start)


def request_of(node):
    found = (c for c in node["status"]["conditions"] if c["type"] == names.REPLACEMENT_REQUESTED)
    return next(found, None)
