"""The rule that opens one gate on some nodes for a while."""

import math
from contextlib import suppress
from typing import NamedTuple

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


class Waiver(NamedTuple):
    graph: Graph
    policy: PolicySpec
    rule: Rule
    selector: Selector
    seconds: int

    async def store(self, client: Client) -> Json:
        """Its time runs from now. This also deletes expired waivers, which would pile up."""
        graph = self.graph
        # A new client learns the API server's time from its first answer.
        stored = await client.find(paths.of(paths.RULES, name := _name(self.rule, self.selector)))
        for each in graph.rules.values():
            is_waiver = names.WAIVER_LABEL in (each.metadata.labels or {})
            if is_waiver and each.expires <= graph.now and each.name != name:
                with suppress(ApiError):
                    await client.request("DELETE", paths.of(paths.RULES, each.name))
        ends = math.ceil(client.clock.now()) + self.seconds
        document = waiver(graph, self.policy, self.rule, self.selector, ends)
        if stored:
            await client.patch(paths.of(paths.RULES, name), {"spec": document["spec"]})
        else:
            await client.save(paths.RULES, document)
        return document


def _name(rule: Rule, selector: Selector) -> str:
    """It comes from the nodes, so that waiving them again only moves its end."""
    return names.hashed(f"waive-{rule.name}"[:50].rstrip(".-"), f"{rule.name} {selector}")


def waiver(graph: Graph, policy: PolicySpec, rule: Rule, selector: Selector, ends: float) -> Json:
    name = _name(rule, selector)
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
