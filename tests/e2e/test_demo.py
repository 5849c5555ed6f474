"""The demo, as a user runs it."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import POOL
from tests.e2e.harness import eventually
from webhook.sandbox.binaries import locate
from webhook.sandbox.processes import Process, environment


@pytest.fixture
async def demo(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    started = []

    def start(*arguments):
        command = [Path(sys.executable).with_name("readiness"), "demo", *arguments]
        started.append(
            Process(command, tmp_path / "demo.log", {"TMPDIR": str(scratch), "COLUMNS": "80"})
        )
        return started[0]

    yield start
    started[0].kill()
    assert list(scratch.iterdir()) == []


def children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def steps(text):
    """The timeline without its times, and in no order, as pods on two branches race."""
    return sorted(line.strip() for line in re.findall(r"^ +[\d.]+s +gpu-1 (.*)", text, re.M))


async def test_the_demo_tells_what_the_manual_shows_and_keep_leaves_the_cluster_up(demo):
    process = demo("--keep", "--binaries", await locate())
    await eventually(
        lambda: "its tests pass" in process.log.read_text() or process.exit_code, seconds=120
    )
    shown = process.log.read_text()
    assert "cni -> gpu-driver -> cni" in shown
    assert "Every agent started in its turn" in shown
    assert re.search(r"gpu-2 +Failed at validation: the test exited with code 1: GPU 3", shown)

    script = "\n".join(re.findall(r"^  (export .*|kubectl .*)", shown, re.M))
    script += """
        kubectl create -f -
        kubectl wait nrr/validation --for=jsonpath='{.status.nodes.ready}'=2 --timeout=45s
    """
    mine = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "mine", "labels": POOL}}
    result = subprocess.run(
        ["sh", "-c", script],
        input=json.dumps(mine),
        env=environment({}),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert "GPU 3 has uncorrectable ECC errors" in " ".join(result.stdout.split())

    pids = children(process)
    process.send(signal.SIGINT)
    await eventually(lambda: process.exit_code, 0)
    assert (len(pids), [pid for pid in pids if Path(f"/proc/{pid}").exists()]) == (6, [])
    assert steps(shown) == steps((Path(__file__).parents[2] / "docs/commands.md").read_text()) != []


async def test_ctrl_c_half_way_leaves_nothing_behind(demo):
    process = demo()
    await eventually(lambda: len(children(process)) >= 2, seconds=120)
    pids = children(process)
    process.send(signal.SIGINT)
    await eventually(lambda: process.exit_code, 130)
    assert [pid for pid in pids if Path(f"/proc/{pid}").exists()] == []


async def test_a_folder_without_the_programs_is_named(demo, tmp_path):
    process = demo("--binaries", tmp_path)
    await eventually(lambda: process.exit_code, 2)
    assert "lacks these programs: etcd" in process.log.read_text()
