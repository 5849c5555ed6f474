"""The tutorial's commands, as they are written, on the cluster that the demo keeps."""

from tests.e2e.user import blocks

FAILED_IN_THE_DEMO = {"gpu-2": {"validation"}}


async def test_order_an_existing_cluster(user):
    async def agents():
        pods = (await user.get("pods -n kube-system"))["items"]
        return {p["metadata"]["uid"] for p in pods if p["spec"].get("nodeName") == "worker-1"}

    check, suggest, look, apply, add, timeline, undo = blocks("tutorial.md")
    running = await agents()

    assert "FAIL " not in await user.types(check, code=1)
    await user.types(suggest)
    assert "will taint" not in await user.types(look)
    await user.types(apply)
    await user.finds_held(FAILED_IN_THE_DEMO)

    await user.sees(add, "new-node is held", "Root cause: ")
    assert "Critical path: network -> ebs-csi" in await user.types(timeline)

    await user.types(undo)
    assert len((await user.get("nrr"))["items"]) == 4
    assert (len(running), await agents()) == (2, running)
