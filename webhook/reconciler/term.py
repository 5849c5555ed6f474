"""One term of leadership: which change wakes which reconciler. Nothing outlives the term."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.reconciler.backstop import BackstopReconciler
from webhook.reconciler.daemonsets import DaemonSetReconciler
from webhook.reconciler.events import Events
from webhook.reconciler.journal import Journal
from webhook.reconciler.nodes import NodeReconciler
from webhook.reconciler.pods import PodReconciler
from webhook.reconciler.rules import RuleReconciler

_LULL_SECONDS = 0.05
_LONGEST_DELAY_SECONDS = 10


async def reconcile(client: Client, caches: Caches, leads: Callable[[], bool]) -> None:
    # A node's write is guarded by the node's version, but nothing guards against stale rules.
    await asyncio.gather(caches.rules.catch_up(), caches.daemon_sets.catch_up())
    events = Events(client)
    daemon_sets = DaemonSetReconciler(client, caches, leads)
    nodes = NodeReconciler(client, caches, Journal(events), leads, unprotected=daemon_sets)
    pods = PodReconciler(client, caches, leads)
    rules = RuleReconciler(client, caches, nodes, leads)
    backstop = BackstopReconciler(client, caches, leads)

    async def lull() -> None:
        """Statuses and Events wait for a pause, so that they delay no release or registration."""
        for _ in range(int(_LONGEST_DELAY_SECONDS / _LULL_SECONDS)):
            if not nodes.busy:
                return
            await asyncio.sleep(_LULL_SECONDS)

    wiring: list[tuple[list[Any], Callable[..., None]]] = [
        (caches.graph_listeners, daemon_sets.graph_changed),
        (caches.graph_listeners, backstop.graph_changed),
        (caches.graph_listeners, nodes.sweep),
        (caches.graph_listeners, pods.graph_changed),
        (caches.graph_listeners, rules.everything_changed),
        (caches.rules.listeners, rules.rule_changed),
        (caches.policies.listeners, lambda old, new: nodes.sweep()),
        (caches.nodes.listeners, nodes.node_changed),
        (caches.daemon_sets.listeners, daemon_sets.daemon_set_changed),
        (caches.daemon_sets.listeners, rules.daemon_set_changed),
        (caches.ready_pods.listeners, nodes.pods_changed),
        (daemon_sets.listeners, nodes.sweep),
        (nodes.listeners, pods.node_checked),
    ]
    with ExitStack() as stack:
        for listeners, listener in wiring:
            listeners.append(listener)
            stack.callback(listeners.remove, listener)
        async with asyncio.TaskGroup() as tasks:
            for job in (
                nodes.run(),
                daemon_sets.run(),
                pods.run(),
                backstop.run(),
                rules.run(lull),
                events.run(lull),
            ):
                tasks.create_task(job)
