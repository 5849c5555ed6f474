"""Each command that reads a cluster, from start to exit, on a small and a large one."""

import sys
import time

from tests.bench import release, rig

NODE = "node-00001"
COMMANDS = (["status"], ["explain", NODE], ["graph"], ["cleanup", "--yes"])


async def rows(options):
    for count in map(options.size, (10, 5000)):
        async with release.held_fleet(count) as (plane, _):
            for command in COMMANDS:
                began = time.perf_counter()
                result = await plane.run(sys.executable, "-m", "webhook", *command)
                took = time.perf_counter() - began
                assert result.code in (0, 1) and "Traceback" not in result.err, result.err
                yield rig.Row(f"{command[0]}, {count:,} nodes", "s", took)
