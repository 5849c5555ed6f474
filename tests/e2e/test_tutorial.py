"""The tutorial's commands, as they are written, on a cluster that already runs agents."""

import re
import sys
from pathlib import Path

from tests import real_agents
from tests.e2e.harness import eventually
from tests.e2e.test_suggest import TYPICAL_AGENTS, in_one_namespace, join_working

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


async def test_order_an_existing_cluster(cluster, tmp_path):
    async def shell(block):
        path = f"{cluster.plane.binaries}:{Path(sys.executable).parent}"
        script = f"cd {tmp_path}; PATH={path}:$PATH\n{block}"
        result = await cluster.plane.run("/bin/sh", "-ec", script)
        assert result.code == 0, result.out + result.err
        return result

    check, suggest, look, apply, explain, timeline, undo = re.findall(
        r"```sh\n(.*?)```", PAGE.read_text(), re.S
    )
    await cluster.given(*in_one_namespace(real_agents.TYPICAL))
    working = ["a", "b", "c"]
    for node in working:
        await join_working(cluster, node, {}, *TYPICAL_AGENTS)

    assert "FAIL" not in (await shell(check)).out
    await shell(suggest)
    assert "will taint" not in (await shell(look)).err
    await shell(apply)
    await cluster.counts("ebs-csi", ready=3)

    await cluster.join("new-node", labels={})
    await cluster.held_by("ebs-csi", node="new-node")
    assert "Root cause: ebs-csi: CSI driver" in (await shell(explain)).out
    await cluster.kubelets.register_csi_driver("new-node", "ebs.csi.aws.com")
    await cluster.held_by(node="new-node")
    assert "Critical path: network -> " in (await shell(timeline)).out

    await shell(undo)
    await eventually(cluster.rule_names, set())
    harm = [each for each in cluster.timeline.moments if each.what in ("tainted", "deleted")]
    assert [each for each in harm if each.node in working] == []
