"""The demo, as a user runs it."""

import re
import signal
from pathlib import Path

from tests.e2e.harness import eventually


def children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


async def test_the_demo_tells_its_story_and_keep_leaves_a_cluster_to_break(user):
    shown = user.demo.log.read_text()
    assert "cni -> gpu-driver -> cni" in shown
    assert "Every agent started in its turn" in shown
    assert re.search(r"gpu-1 +pod storage held by the scheduling gate", shown)
    assert re.search(r"gpu-2 +Failed at validation: the test exited with code 1: GPU 3", shown)
    status, explain = re.findall(r"^  (kubectl .*)", shown, re.M)
    assert "Held: 1 of 4 nodes" in await user.types(status, code=1)
    explained = await user.types(explain)
    assert "GPU 3 has uncorrectable ECC errors" in explained and "work-gpu-2" not in explained

    await user.sees(
        "simulate fail gpu-1 gpu-driver\nkubectl readiness explain gpu-1", "CrashLoopBackOff"
    )
    await user.types("simulate fail gpu-1 validation; simulate mend gpu-1 gpu-driver")
    await user.sees("kubectl readiness explain gpu-1", "validation: Failed")
    await user.types("simulate mend gpu-2 validation")
    await user.types("kubectl readiness recheck validation --node gpu-2 --yes")
    await user.types("kubectl wait pod/work-gpu-2 --for=condition=Ready --timeout=45s")
    assert 'no DaemonSet or rule named "typo"' in await user.types("simulate fail gpu-1 typo", 2)
    assert "simulate reboot gpu-1" in await user.types("simulate reboot", code=2)

    pids = children(user.demo)
    user.demo.send(signal.SIGINT)
    await eventually(lambda: user.demo.exit_code, 0)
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
