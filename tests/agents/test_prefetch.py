"""Which image comes next. tests/nodes shows what a kubelet does with the pod."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.builders import (
    NOW,
    admit,
    bootstrap_doc,
    burn_in_doc,
    daemon_set,
    graph,
    node,
    snapshot_of,
    stored,
    template_doc,
    verdicts_of,
)
from webhook.agents import prefetch
from webhook.objects.jobs import Template, TestNamespace
from webhook.objects.pod import Pod

CHAIN = (
    burn_in_doc("test", "plugin", prefetchImages=["work"]),
    bootstrap_doc("plugin", "driver", agents=["plugin"]),
    bootstrap_doc("driver", agents=["driver"]),
)
AGENTS = {
    "agents/driver": daemon_set("driver", image="driver", initContainers=[{"image": "init"}]),
    "agents/plugin": daemon_set("plugin", image="plugin", nodeSelector={"late": "true"}),
}
UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}
WHERE_IT_RUNS = [{"namespace": "agents", "name": "plugin", "require": "WhereItRuns"}]


def pulls(documents, pods=(), failing=(), **fields):
    """Every image that the node gets while nothing else changes."""
    tests, template = TestNamespace(), template_doc(image="test")
    tests.templates = {"tests/burn-in": Template.decode(msgspec.json.encode(template))}
    known = snapshot_of(graph(*map(stored, documents)), daemon_sets=AGENTS, pods=pods)
    seen, tried = replace(known, tests={"tests": tests}).observe(NOW), {}
    joining = admit(known.graph, node(**fields))
    verdicts = verdicts_of(known.graph, joining, seen)
    assert prefetch.may_pull(joining, verdicts)
    while image := prefetch.next_image(known.graph, joining, verdicts, seen, tried):
        tried[image] = image not in failing
    return " ".join(tried)


STARTING = Pod("p", "1", "n", "agents/driver", started=True, created=NOW, has_images=True)


@pytest.mark.parametrize(
    ("documents", "given", "expected"),
    [
        (CHAIN, {}, "init driver plugin test work"),
        (CHAIN, {"pods": [STARTING]}, "plugin test work"),
        (CHAIN, {"failing": ["plugin"]}, "init driver plugin test work"),
        # The agent has credentials that we lack, and its own pulls must come first.
        (CHAIN, {"failing": ["init"]}, "init"),
        (CHAIN, {"failing": ["init"], "pods": [STARTING]}, "plugin test work"),
        (CHAIN, {"taints": [UNINITIALIZED]}, "init driver plugin test"),
        (CHAIN[2:], {}, ""),
        ([burn_in_doc("test")], {}, ""),
        ([burn_in_doc("test", prefetchImages=["work"])], {}, "test work"),
        ([CHAIN[2], bootstrap_doc("plugin", "driver", daemonSets=WHERE_IT_RUNS)], {}, ""),
    ],
)
def test_images_come_in_the_order_of_need(documents, given, expected):
    assert pulls(documents, **given) == expected


def test_a_working_node_gets_no_pull():
    rules, working = graph(stored(bootstrap_doc("a", prefetchImages=["work"]))), node(age=5000)
    verdicts = verdicts_of(rules, working)
    assert any(each.hold for each in verdicts.values())
    assert not prefetch.may_pull(working, verdicts)
