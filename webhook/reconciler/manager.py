"""One term of leadership: which change wakes which reconciler. Nothing outlives the term."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any

from webhook import metrics
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client
from webhook.reconciler.backstop import BackstopReconciler
from webhook.reconciler.daemonsets import DaemonSetReconciler
from webhook.reconciler.events import Events
from webhook.reconciler.hold_metrics import HoldMetrics
from webhook.reconciler.jobs import JobReconciler
from webhook.reconciler.nodes import NodeReconciler
from webhook.reconciler.pods import PodReconciler
from webhook.reconciler.prefetch import PrefetchReconciler
from webhook.reconciler.recorder import Recorder
from webhook.reconciler.replacements import ReplacementReconciler
from webhook.reconciler.rules import RuleReconciler

_POLL_SECONDS = 0.05
_LONGEST_DELAY_SECONDS = 10


async def reconcile(
    client: Client,
    caches: Caches,
    leads: Callable[[], bool],
    namespace: str,
    prefetch: tuple[str, ...] | None,
) -> None:
    """`prefetch` has the Secrets to pull ahead with, and is None if we are not to."""
    # A node's write is guarded by the node's version, but nothing guards against stale rules.
    await asyncio.gather(caches.rules.catch_up(), caches.daemon_sets.catch_up())
    events = Events(client)
    nodes = NodeReconciler(client, caches, Recorder(events, caches.now), leads)
    jobs = JobReconciler(client, caches, nodes.planner, leads, namespace)
    replacements = ReplacementReconciler(client, caches, nodes.planner, events, leads)
    rules = RuleReconciler(client, caches, nodes, leads)
    backstop = BackstopReconciler(client, caches, leads)
    holds = HoldMetrics(caches, nodes)

    async def until_calm() -> None:
        """Statuses and Events wait for a pause, so that they delay no release or registration."""
        for _ in range(int(_LONGEST_DELAY_SECONDS / _POLL_SECONDS)):
            if not nodes.busy:
                return
            await asyncio.sleep(_POLL_SECONDS)

    wiring: list[tuple[list[Any], Callable[..., None]]] = [
        (caches.graph_listeners, backstop.graph_changed),
        (caches.graph_listeners, nodes.sweep.request),
        (caches.graph_listeners, rules.everything_changed),
        (caches.verdict_listeners, nodes.sweep.request),
        (caches.verdict_listeners, rules.everything_changed),
        (caches.rules.listeners, rules.rule_changed),
        (caches.policies.listeners, lambda old, new: nodes.sweep.request()),
        (caches.nodes.listeners, nodes.node_changed),
        (caches.nodes.listeners, holds.node_changed),
        (caches.rules.listeners, holds.rule_changed),
        (caches.daemon_sets.listeners, rules.daemon_set_changed),
        (caches.node_objects.node_listeners, nodes.check),
        (caches.node_objects.coverage_listeners, nodes.sweep.request),
        (caches.node_objects.coverage_listeners, rules.everything_changed),
        (caches.pods.node_listeners, nodes.check),
        (caches.pods.coverage_listeners, nodes.sweep.request),
        (nodes.listeners, jobs.check),
        (caches.graph_listeners, jobs.coverage_changed),
        (caches.jobs.node_listeners, nodes.check),
        (caches.jobs.node_listeners, jobs.check),
        (caches.jobs.coverage_listeners, nodes.sweep.request),
        (caches.jobs.coverage_listeners, jobs.coverage_changed),
        (caches.jobs.coverage_listeners, rules.everything_changed),
        (caches.obstacle_listeners, rules.everything_changed),
        (nodes.listeners, replacements.check),
        (caches.nodes.listeners, replacements.node_changed),
        (caches.rules.listeners, replacements.rule_changed),
    ]
    optional: list[Coroutine[None, None, None]] = []
    if caches.manages_daemon_sets:
        daemon_sets = DaemonSetReconciler(client, caches, leads, lambda: nodes.busy)
        pods = PodReconciler(client, caches, leads)
        wiring += [
            (caches.graph_listeners, daemon_sets.graph_changed),
            (caches.graph_listeners, pods.graph_changed),
            (caches.daemon_sets.listeners, daemon_sets.daemon_set_changed),
            (caches.pods.coverage_listeners, daemon_sets.coverage_changed),
            (caches.pods.toleration_listeners, daemon_sets.check),
            (nodes.listeners, pods.node_checked),
        ]
        optional += daemon_sets.run(), pods.run()
    if prefetch is not None:
        pulls = PrefetchReconciler(client, caches, nodes.planner, leads, namespace, prefetch)
        wiring.append((nodes.listeners, pulls.check))
        optional.append(pulls.run())
    with ExitStack() as stack:
        for listeners, listener in wiring:
            listeners.append(listener)
            stack.callback(listeners.remove, listener)
        metrics.sweep_complete.set_function(lambda: nodes.sweep.complete)
        stack.callback(metrics.sweep_complete.set_function, lambda: 0)
        async with asyncio.TaskGroup() as tasks:
            for job in (
                nodes.run(),
                jobs.run(),
                *optional,
                replacements.run(),
                backstop.run(),
                holds.run(),
                rules.run(until_calm),
                events.run(until_calm),
            ):
                tasks.create_task(job)
