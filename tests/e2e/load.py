"""Nodes that keep joining while a test does something else."""

import asyncio
import itertools
from contextlib import asynccontextmanager

from tests.builders import node_doc
from tests.e2e.harness import eventually, short_gates
from webhook.cluster import paths
from webhook.sandbox.kubelets import as_kubelet

_numbers = itertools.count()


@asynccontextmanager
async def joining(cluster, gate):
    """On leaving, assert that every node was born with `gate`, also just before and after."""
    born = []

    async def join():
        while True:
            name = f"joiner-{next(_numbers)}"
            node = await cluster.client.save(paths.NODES, node_doc(name), headers=as_kubelet(name))
            born.append(short_gates(node))
            await cluster.client.request("DELETE", paths.of(paths.NODES, name))
            await asyncio.sleep(0.05)

    async def twenty_more():
        goal = len(born) + 20
        await eventually(lambda: len(born) >= goal)

    async with asyncio.TaskGroup() as tasks:
        joiners = [tasks.create_task(join()) for _ in range(3)]
        await twenty_more()
        yield
        await twenty_more()
        for joiner in joiners:
            joiner.cancel()
    assert [each for each in born if gate not in each] == []
