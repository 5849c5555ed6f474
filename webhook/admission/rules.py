"""Validation of rules and of the policy, with warnings that say what a write will do."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from webhook.admission.review import Answer, Request
from webhook.admission.rule_writes import RuleWriteSerializer
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.snapshot import read_pods_of
from webhook.gates import forecast
from webhook.gates.evaluate import ample_room, judge
from webhook.messages.fault import Fault
from webhook.objects.pod import by_daemon_set
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.rules.policy import Policy
from webhook.rules.rule import Rule

# The API server waits 3 s for us. Warnings are given up first.
_VERDICT_SECONDS = 2.8
_WARNING_SECONDS = 2.0
_POD_LIST_SECONDS = 1.0
_NODES_BETWEEN_YIELDS = 50


async def admit_rule(
    client: Client, caches: Caches, serializer: RuleWriteSerializer, request: Request
) -> Answer:
    began = asyncio.get_running_loop().time()
    rule = Rule.decode(request.object)
    if not request.updates:
        # Every node that exists is older than this rule, whatever a timestamp in seconds says.
        rule = replace(rule, metadata=replace(rule.metadata, creation_timestamp=None))
    try:
        async with asyncio.timeout_at(began + _VERDICT_SECONDS):
            outcome, _, after = await serializer.decide(rule, request.dry_run)
    except (ApiError, TimeoutError) as error:
        cause = str(error) or "too many writes at once"
        return Answer(faults=[Fault("", f"the rule could not be checked: {cause}", "Try again.")])
    if outcome.faults:
        return Answer(faults=outcome.faults)
    warnings = list(outcome.warnings)
    if rule.spec.dry_run:
        after = after.with_rule(rule.enforced())
    if rule.name in after.in_force:
        try:
            async with asyncio.timeout_at(began + _WARNING_SECONDS):
                warnings += await _taint_warnings(client, caches, rule, after)
        except TimeoutError:
            warnings.append(forecast.unknown_warning(rule))
    return Answer(warnings=warnings)


async def _taint_warnings(client: Client, caches: Caches, rule: Rule, graph: Graph) -> list[str]:
    """Whether a node in service is tainted depends on no other gate, so only this one is judged."""
    known = caches.snapshot
    unwatched = set(rule.watched_daemon_sets) & known.daemon_sets.keys() - known.pods.keys()
    pods = by_daemon_set(unwatched, ())
    with suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_POD_LIST_SECONDS):
            pods, unwatched = await read_pods_of(client, unwatched), set()
    # The tolerations that make the gate safe are only a moment away.
    seen = replace(
        replace(known, pods={**known.pods, **pods}).observe(time.time()), unsafe_gates=()
    )
    counts: Counter[str] = Counter()
    for index, node in enumerate(list(caches.nodes.items.values()), 1):
        governor = graph.governor(rule.gate, node.labels)
        if governor and governor.name == rule.name:
            counts.update(
                forecast.effects(rule, node, judge(governor, node, seen, ample_room, blocked=False))
            )
        if index % _NODES_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
    return list(forecast.taint_warnings(rule, counts, exact=not unwatched))


async def warn_of_deletion(caches: Caches, request: Request) -> Answer:
    name = Rule.decode(request.old_object).name
    return Answer(warnings=list(validation.deletion_warnings(name, caches.graph)))


async def admit_policy(caches: Caches, request: Request) -> Answer:
    old = Policy.decode(request.old_object).spec if request.updates else None
    outcome = validation.validate_policy(Policy.decode(request.object).spec, old, caches.graph)
    return Answer(faults=outcome.faults, warnings=outcome.warnings)
