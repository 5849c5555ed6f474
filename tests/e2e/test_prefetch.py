"""Pulling ahead, under the chart's rights. tests/nodes has real pulls."""

import pytest
import yaml

from tests.builders import as_yaml, burn_in_doc, rule_doc, template_doc
from tests.chart import template
from tests.e2e.harness import eventually
from webhook.objects import names


async def role(enabled):
    rendered = await template(f"--set=prefetch.enabled={str(enabled).lower()}")
    documents = filter(None, yaml.safe_load_all(rendered.stdout))
    return as_yaml(next(each for each in documents if each["kind"] == "Role"))


@pytest.fixture
async def pulling(cluster):
    """A function that gives the images being pulled."""
    await cluster.kubectl("apply", "-f-", stdin=await role(enabled=True))
    await cluster.stop()
    await cluster.product.launch("--prefetch").until_ready()
    await cluster.product.scale_up(1)
    first = [{"type": "go", "requiredStatus": "True"}]
    rule = burn_in_doc("a", conditions=first, prefetchImages=["one", "two", "three"])
    assert "prefetch.enabled" not in await cluster.given(template_doc(), rule)
    yield lambda: [pod["spec"]["containers"][0]["image"] for pod in pods(cluster)]
    await cluster.stop()
    await cluster.kubectl("apply", "-f-", stdin=await role(enabled=False))


def pods(cluster):
    known = (each.document for each in cluster.kubelets.pods.items.values())
    return [pod for pod in known if names.PREFETCH_LABEL in pod["metadata"].get("labels", ())]


@pytest.mark.parametrize("exit_code", [0, 1])
async def test_no_pull_outlasts_the_verdict(cluster, pulling, exit_code):
    await cluster.join(go="False")
    for image in ("example.com/app", "one"):
        await eventually(pulling, [image])
        await cluster.kubelets.run(pods(cluster)[0], (128, ""))
    await eventually(pulling, ["two"])
    await cluster.report(go="True")
    await cluster.end_test(exit_code)
    await eventually(pulling, [])
    await cluster.settle()
    assert pulling() == []


async def test_a_rule_with_images_is_warned_while_nothing_is_pulled_ahead(cluster):
    assert "prefetch.enabled" in await cluster.given(rule_doc("a", prefetchImages=["one"]))
