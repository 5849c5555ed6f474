"""Validation of rules and of the policy, with warnings that say what a write will do."""

import asyncio

from msgspec.structs import replace

from webhook.admission.review import Answer, Request
from webhook.admission.rule_writes import RuleWriteSerializer
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.snapshot import completed
from webhook.fleet.preview import Preview, reach_warnings
from webhook.messages.fault import Fault
from webhook.messages.wording import quoted
from webhook.objects.names import APP
from webhook.objects.pod import by_daemon_set
from webhook.rule_warnings.misspellings import unknown_go_signals
from webhook.rule_warnings.review import rule_warnings
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.rules.listings import resolved
from webhook.rules.policy import Policy
from webhook.rules.rule import Rule

# The API server waits 3 s for us. Warnings are given up first.
_VERDICT_SECONDS = 2.8
_WARNING_SECONDS = 2.0
_POD_LIST_SECONDS = 1.0
_NODES_BETWEEN_YIELDS = 50


async def admit_rule(
    client: Client, caches: Caches, serializer: RuleWriteSerializer, pulls: bool, request: Request
) -> Answer:
    began = asyncio.get_running_loop().time()
    rule = Rule.decode(request.object)
    if not request.updates:
        # It is newer than every stored rule, whatever a timestamp in seconds says.
        rule = replace(rule, metadata=replace(rule.metadata, creation_timestamp=None))
    try:
        async with asyncio.timeout_at(began + _VERDICT_SECONDS):
            outcome, before, after = await serializer.decide(rule, request.dry_run)
    except (ApiError, TimeoutError) as error:
        cause = str(error) or "too many writes at once"
        return Answer(faults=[Fault("", f"the rule could not be checked: {cause}", "Try again.")])
    if outcome.faults:
        return Answer(faults=outcome.faults)
    known = caches.daemon_sets.items
    listed = resolved(after, known)
    foreseen = list(rule_warnings(rule, before, listed, known))
    for each in rule.spec.daemon_sets:
        foreseen += unknown_go_signals(listed, known[each.key]) if each.key in known else ()
    foreseen += await _foresee(client, caches, rule, after.enforcing(rule), began)
    if rule.spec.dry_run and rule.name in before.in_force:
        # It hands its nodes to any other rule of its gate.
        foreseen += await _foresee(client, caches, rule, after, began)
    old = before.rules.get(rule.name)
    if not (old and old.spec.node_selector == rule.spec.node_selector):
        foreseen += reach_warnings(rule, caches.nodes.items.values())
    if rule.spec.prefetch_images and not pulls:
        foreseen.append(
            f"rule {quoted(rule.name)} has prefetchImages, but nothing is pulled ahead. "
            "Set the chart value prefetch.enabled."
        )
    return Answer(warnings=[*outcome.warnings, *foreseen])


async def warn_of_deletion(client: Client, caches: Caches, request: Request) -> Answer:
    """Deleting an override hands its nodes to another rule, which may taint them."""
    began, rule = asyncio.get_running_loop().time(), Rule.decode(request.old_object)
    warnings = list(validation.deletion_warnings(rule.name, caches.graph))
    if not warnings and rule.name in caches.graph.in_force:
        others = (each for each in caches.rules.items.values() if each.name != rule.name)
        after = Graph(others, caches.now(), manages_daemon_sets=caches.manages_daemon_sets)
        warnings = await _foresee(client, caches, rule, after, began)
    return Answer(warnings=warnings)


async def _foresee(
    client: Client, caches: Caches, rule: Rule, after: Graph, began: float
) -> list[str]:
    known, exact = replace(caches.snapshot, graph=resolved(after, caches.daemon_sets.items)), True
    try:
        async with asyncio.timeout_at(began + _WARNING_SECONDS):
            try:
                async with asyncio.timeout(_POD_LIST_SECONDS):
                    known = await completed(client, known)
            except (ApiError, TimeoutError) as error:
                if isinstance(error, ApiError) and error.status == 403 and rule.test.used:
                    return [
                        f"rule {quoted(rule.name)} holds new nodes until we may run tests in "
                        f"{rule.test.test.namespace}. Bind the ClusterRole {APP}-tests there. The "
                        "rule's status gives the command."
                    ]
                # With no pod known, the count is the most that it can be.
                none = by_daemon_set(known.daemon_sets, ())
                known, exact = replace(known, pods={**none, **known.pods}), False
            preview = Preview(known, rule, caches.now())
            for step, _ in enumerate(preview.steps(), 1):
                if step % _NODES_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
    except TimeoutError:
        return [
            f"rule {quoted(rule.name)}: there was no time to count the nodes that it taints. "
            "Preview it alone with --dry-run=server."
        ]
    return list(preview.warnings(exact))


async def admit_policy(caches: Caches, request: Request) -> Answer:
    old = Policy.decode(request.old_object).spec if request.updates else None
    outcome = validation.validate_policy(Policy.decode(request.object).spec, old, caches.graph)
    return Answer(faults=outcome.faults, warnings=outcome.warnings)
