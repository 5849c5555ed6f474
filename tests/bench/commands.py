"""Each command that reads a cluster, from start to exit, on a small and a large one."""

import sys
import time

from tests.bench import fleet, release, rig
from tests.builders import WILDCARD

WHILE_HELD = (
    "status",
    "explain node-00001",
    "graph",
    "suggest",
    "waive c --node node-00001 --for 1h --yes",
)
ONCE_RELEASED = ("timeline", "recheck b --all --yes")


async def timed(plane, command, count):
    began = time.perf_counter()
    result = await plane.run(sys.executable, "-m", "webhook", *command.split())
    took = time.perf_counter() - began
    # Status exits with 1, as the first rule waits for one that does not exist.
    assert result.code == (command == "status"), result
    return rig.Row(f"{command}, {count:,} nodes", "s", took)


async def rows(options):
    for count in map(options.size, (10, 5000)):
        async with release.held_fleet(count) as (plane, replica):
            for agent in ("calico-node", "ebs-csi-node", "node-exporter"):
                await fleet.add_daemon_set(plane, agent, WILDCARD)
            for command in WHILE_HELD:
                yield await timed(plane, command, count)
            await release.open_gates(plane)
            await rig.settled(replica)
            for command in ONCE_RELEASED:
                yield await timed(plane, command, count)
            await rig.settled(replica)
            yield await timed(plane, "cleanup --yes", count)
