"""The rule that opens one gate on some nodes for a while."""

from contextlib import suppress

import msgspec

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.objects import names
from webhook.objects.selectors import Selector
from webhook.objects.wire import Json, timestamp
from webhook.rules.graph import Graph
from webhook.rules.policy import PolicySpec
from webhook.rules.rule import Rule


def waiver(graph: Graph, policy: PolicySpec, rule: Rule, selector: Selector, ends: float) -> Json:
    """Its name comes from the nodes, so that waiving them again only moves its end."""
    name = names.hashed(f"waive-{rule.name}"[:50].rstrip(".-"), f"{rule.name} {selector}")
    rivals = (
        each
        for each in graph.gates[rule.gate]
        if each.name != name and each.spec.node_selector.overlaps(selector)
    )
    lowest = max((each.spec.priority for each in rivals), default=rule.spec.priority) + 1
    allowed = (
        level.priority
        for level in policy.selector_keys
        if level.priority >= lowest and selector.allowed.keys() <= set(level.keys)
    )
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.RULE_KIND,
        "metadata": {"name": name, "labels": {names.WAIVER_LABEL: "true"}},
        "spec": {
            "nodeSelector": msgspec.to_builtins(selector),
            "taint": msgspec.to_builtins(rule.taint),
            "enforcementMode": "continuous",
            # A rule needs a signal. While it is suspended, none is read.
            "conditions": [{"type": "Ready", "requiredStatus": "True"}],
            "priority": min(allowed, default=lowest),
            "suspend": True,
            "expiresAt": timestamp(ends),
        },
    }


async def store(client: Client, graph: Graph, document: Json) -> None:
    """This also deletes expired waivers, which would pile up towards the limit on rules."""
    name = document["metadata"]["name"]
    for each in graph.rules.values():
        if (
            names.WAIVER_LABEL in (each.metadata.labels or {})
            and each.expires <= graph.now
            and each.name != name
        ):
            with suppress(ApiError):
                await client.request("DELETE", paths.of(paths.RULES, each.name))
    if name in graph.rules:
        await client.patch(paths.of(paths.RULES, name), {"spec": document["spec"]})
    else:
        await client.save(paths.RULES, document)
