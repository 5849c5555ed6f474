"""Having new nodes replaced: pay from the rule's allowance, set the condition, and delete.

Each step is a guarded write, and what is stored tells any new leader which step comes next.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from webhook import metrics
from webhook.cluster import nodes, paths
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.snapshot import read_pods_on
from webhook.fleet import replacement
from webhook.fleet.planner import Planner
from webhook.fleet.soundness import NO_REPLACE_RIGHTS
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.messages.wording import listing
from webhook.objects import names
from webhook.objects.node import Node
from webhook.objects.wire import timestamp
from webhook.reconciler.events import Events
from webhook.reconciler.queue import WorkQueue
from webhook.reconciler.timers import Timers
from webhook.rules.allowance import Allowance, Replaced
from webhook.rules.rule import Rule

_ASK_AGAIN_SECONDS = 5


class ReplacementReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        planner: Planner,
        events: Events,
        leads: Callable[[], bool],
    ) -> None:
        self._client, self._caches, self._planner, self._events = client, caches, planner, events
        self._nodes = WorkQueue("Replacement", self._reconcile_node, leads)
        self._rules = WorkQueue("Replacement", self._reconcile_rule, leads)
        self._timers = Timers(self._rules.add)
        self._passes: Counter[str] = Counter()
        """By rule, the passes that its allowance does not show yet."""

    async def run(self) -> None:
        for rule in self._caches.rules.items.values():
            self.rule_changed(None, rule)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._nodes.run(workers=1))
                tasks.create_task(self._rules.run(workers=1))
        finally:
            self._timers.cancel_all()
            metrics.replacements_left.clear()

    def rule_changed(self, old: Rule | None, new: Rule | None) -> None:
        if new and new.replaces:
            metrics.replacements_left.labels(new.name).set(new.allowance.left)
            metrics.replacements.labels(new.name)
            if not old or (old.allowance, old.status.ready) != (new.allowance, new.status.ready):
                self._rules.add(new.name)
                for name in self._planner.counts.entries:
                    self.check(name)
        elif old and old.replaces:
            self._passes.pop(old.name, None)
            self._caches.obstacles.pop(NO_REPLACE_RIGHTS.key(old), None)
            for metric in (metrics.replacements_left, metrics.replacements):
                metric.remove_by_labels({"rule": old.name})

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        """Also for a change to what the cache leaves out, such as a finalizer."""
        if new is None:
            return
        self.check(new.name)
        for gate in replacement.newly_passed(old, new):
            if (rule := self._caches.graph.governor(gate, new.labels)) and rule.replaces:
                allowance = self._caches.rules.items[rule.name].allowance
                if allowance.given_back(1) != allowance:
                    self._passes[rule.name] += 1
                    self._rules.add(rule.name)

    def check(self, name: str) -> None:
        node, entry = self._caches.nodes.items.get(name), self._planner.counts.entries.get(name)
        if node and entry and (entry.unsettled or node.replacement_requested):
            request = replacement.request_for(self._caches.snapshot, node, entry.unsettled)
            if node.replacement_requested or (
                request and replacement.can_afford(request.rule, node)
            ):
                self._nodes.add(name)

    async def _reconcile_rule(self, name: str) -> None:
        if (rule := self._caches.rules.items.get(name)) and rule.replaces:
            await self._has_rights(rule)
        rule, passes = self._caches.rules.items.get(name), self._passes.pop(name, 0)
        # A rule's first status is written whole, so the allowance waits for it.
        if not (rule and rule.replaces and rule.status.fields):
            return
        try:
            if (allowance := rule.allowance.given_back(passes)) != rule.status.allowance:
                await self._store(rule, allowance)
        except ApiError as error:
            # After any other error the write may have landed, and no pass may count twice.
            self._passes[name] += passes if error.conflict else 0
            raise

    async def _has_rights(self, rule: Rule) -> bool:
        lacking, key = await nodes.lacking_to_replace(self._client), NO_REPLACE_RIGHTS.key(rule)
        # Nothing tells us when a right is granted.
        self._timers.set(rule.name, _ASK_AGAIN_SECONDS if lacking else math.inf)
        self._caches.report_obstacle(key, ", ".join(lacking))
        return not lacking

    async def _store(self, rule: Rule, allowance: Allowance) -> None:
        patch = {
            "metadata": {"resourceVersion": rule.version},
            "status": {"replacements": msgspec.to_builtins(allowance)},
        }
        await self._client.patch(f"{paths.of(paths.RULES, rule.name)}/status", patch)

    async def _reconcile_node(self, name: str) -> None:
        client, caches = self._client, self._caches
        document = await nodes.read_node_document(client, name)
        if document is None or document.metadata.deletion_timestamp:
            return
        node, meta = Node.of(document), document.metadata
        verdicts = evaluate(caches.graph, node, caches.observe(), no_room)
        request = replacement.request_for(caches.snapshot, node, verdicts)
        if request is None or names.DO_NOT_DISRUPT in (meta.annotations or {}):
            if node.replacement_requested:
                await nodes.withdraw_request(client, node)
            return
        rule, deletes = request.rule, names.KARPENTER_FINALIZER in meta.finalizers
        is_done = node.replacement_requested and not deletes
        if is_done or not (replacement.can_afford(rule, node) and await self._has_rights(rule)):
            return
        if work := replacement.signs_of_work(node, await read_pods_on(client, name)):
            # The record must say that it has been open, since those pods will end one day.
            await nodes.patch_node(
                client, node, replace(node, record=replace(node.record, born=None))
            )
            message = f"The node has taken work, and will never be replaced: {listing(work)}"
            self._events.add(node, "NotReplaced", message, "Warning")
        elif rule.status.fields:
            await self._replace(node, request, deletes)

    async def _replace(self, node: Node, request: replacement.Request, deletes: bool) -> None:
        (rule, reason, message), now = request, timestamp(self._caches.now())
        if not rule.allowance.paid_for(node.uid):
            entry = Replaced(node.name, node.uid, now, message)
            await self._store(rule, rule.allowance.spent_on(entry))
            metrics.replacements.labels(rule.name).inc()
        if not node.replacement_requested:
            node = await nodes.request_replacement(self._client, node, reason, message, now)
            self._events.add(node, names.REPLACEMENT_REQUESTED, message, "Warning")
        if deletes:
            await nodes.delete_node(self._client, node)
            self._events.add(node, "Deleted", "Deleted the Node, so that Karpenter replaces it")
