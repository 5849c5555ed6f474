"""Run the benchmarks. Each row is measured beside its baseline; see docs/performance.md."""

import argparse
import json
from importlib import import_module
from pathlib import Path

import uvloop

GROUPS = (
    *("release", "joining", "real_node", "latency", "edits", "agents", "statuses"),
    *(
        "node_tests",
        "prefetch",
        "memory",
        "admission",
        "files",
        "commands",
        "first_workload",
        "peer",
    ),
)


def numbers(text):
    return [int(each) for each in text.split(",")]


def absolute(text):
    return Path(text).resolve(strict=True)


async def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--rounds", type=int, default=3, help="for the rows that take a median")
    parser.add_argument("--scale", type=float, default=1, help="0.02 tries everything out quickly")
    parser.add_argument("--nrc", type=absolute, help="a node-readiness-controller binary")
    parser.add_argument("--nrc-crd", type=absolute, help="its CRD file")
    parser.add_argument("--nrc-workers", type=numbers, default=[1, 50], help="1 is its default")
    parser.add_argument("--nrc-nodes", type=numbers, default=[10, 100, 1000])
    parser.add_argument("--nrc-patience", type=int, default=900, help="seconds for one release")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()
    if bool(options.nrc) != bool(options.nrc_crd):
        parser.error("--nrc and --nrc-crd go together")
    options.size = lambda count: max(3, round(count * options.scale))
    rows = []
    for group in options.only:
        async for row in import_module(f"tests.bench.{group}").rows(options):
            print(row, flush=True)
            rows.append(row._asdict())
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))


uvloop.run(main())
