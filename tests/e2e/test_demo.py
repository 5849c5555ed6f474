"""The demo, as a user runs it."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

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
        lambda: "simulated kubelet" in process.log.read_text() or process.exit_code, seconds=120
    )
    shown = process.log.read_text()
    assert "cni -> gpu-driver -> cni" in shown
    assert "Every agent started in its turn" in shown
    assert steps(shown) == steps((Path(__file__).parents[2] / "docs/commands.md").read_text()) != []

    script = "\n".join(re.findall(r"^  (export .*|kubectl .*)", shown, re.M))
    result = subprocess.run(
        ["sh", "-ec", script], env=environment({}), capture_output=True, text=True
    )
    assert (result.returncode, "gpu-1 is not held" in result.stdout) == (0, True), result.stdout

    pids = children(process)
    process.send(signal.SIGINT)
    await eventually(lambda: process.exit_code, 0)
    assert (len(pids), [pid for pid in pids if Path(f"/proc/{pid}").exists()]) == (6, [])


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
