"""Each command from start to exit, on a small and a large input."""

import sys
import time

import yaml

from tests.bench import release, rig
from tests.builders import daemon_set_doc, pod_doc, rule_doc


async def seconds(plane, *arguments, allowed=(0,)):
    began = time.perf_counter()
    result = await plane.run(sys.executable, "-m", "webhook", *arguments)
    assert result.code in allowed, result.err
    return time.perf_counter() - began


def documents(count):
    """A tenth are rules, which at 10,000 is the limit, and a tenth are their DaemonSets."""
    for n in range(count):
        if n % 10 == 0:
            pool = {"pool": f"p{n // 100}"}
            yield rule_doc(
                f"r{n}", *[f"r{n - 10}"] * bool(n % 100), select=pool, agents=[f"a{n + 1}"]
            )
        else:
            yield daemon_set_doc(f"a{n}") if n % 10 == 1 else pod_doc(f"p{n}")


async def rows(options):
    async with rig.bare() as plane:
        for count in (10, 10_000):
            file = plane.folder / "input.yaml"
            file.write_text(yaml.dump_all(documents(count), Dumper=yaml.CSafeDumper))
            for command in ("check", "render", "graph"):
                yield rig.Row(
                    f"{command}, {count:,} documents",
                    "s",
                    await seconds(plane, command, "-f", file),
                )
    for count in (10, 5000):
        async with release.held_fleet(count) as (plane, _):
            for command in (["status"], ["explain", "node-00001"], ["graph"], ["cleanup", "--yes"]):
                took = await seconds(plane, *command, allowed=(0, 1))
                yield rig.Row(f"{command[0]}, {count:,} nodes", "s", took)
