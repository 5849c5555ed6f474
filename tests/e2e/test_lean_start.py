"""Lazy imports keep the start small, and must never hold up a review."""

import re
import subprocess
import sys

import pytest

from tests.builders import WILDCARD, daemon_set_doc, pod_doc, policy_doc, rule_doc

COMPLETE = "from webhook.cli.completion import for_kubectl; for_kubectl()"


def imported(log):
    """What `python -v` says that it loaded."""
    return re.findall(r"^import '([\w.]+)'", log, re.M)


@pytest.mark.parametrize(
    "arguments",
    [["-m", "webhook", "--help"], ["-c", COMPLETE, ""], ["-c", COMPLETE, "waive", "--"]],
)
def test_help_and_completion_load_no_library_but_click(arguments):
    command = [sys.executable, "-v", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = {name.partition(".")[0] for name in imported(log)}
    assert "click" in packages
    assert not packages & {"aiohttp", "asyncio", "kubernetes", "msgspec", "rich", "yaml"}


async def test_a_replica_imports_nothing_once_it_is_ready(cluster):
    await cluster.stop()
    replica = cluster.product.launch(env={"PYTHONVERBOSE": "1"})
    await replica.until_ready()
    at_start = imported(replica.process.log.read_text())
    assert not {"requests", "kubernetes.client", "multiprocessing", "rich"} & set(at_start)

    await cluster.product.scale_up(1)
    await cluster.given(policy_doc(), rule_doc("a"), rule_doc("b", "a", agents=["agent"]))
    await cluster.given(daemon_set_doc("agent"))
    assert (await cluster.apply(rule_doc("loop", "loop", "a-typo"))).code == 1
    await cluster.apply(pod_doc("tolerant", WILDCARD))
    await cluster.join()
    await cluster.report(a="True")
    await cluster.held_by()
    await cluster.kubectl("delete", "nrr", "b", "--wait=false")
    await cluster.settle()
    assert imported(replica.process.log.read_text())[len(at_start) :] == []
