"""Taking nodes out of service: budgets, grace periods, cordons and deadlines."""

import time

from tests.builders import POOL, rule_doc
from tests.e2e.harness import eventually
from webhook.cluster import snapshot


async def cordoned(cluster):
    nodes = (await snapshot.read_nodes(cluster.client)).values()
    return {node.name for node in nodes if node.unschedulable}


def ever_tainted(cluster):
    return {each.node for each in cluster.timeline.moments if each.what == "tainted"}


async def test_of_100_sick_nodes_25_go_out_of_service_also_across_a_restart(cluster):
    await cluster.given(rule_doc("a", cordon=True))
    nodes = await cluster.join_many(100, a="True")
    for node in nodes:
        await cluster.report(node, a="False")
    await cluster.counts("a", active=25, deferred=75)
    out = await cluster.tainted()
    assert await cordoned(cluster) == out

    await cluster.stop()
    await cluster.report(healed := min(out), a="True")
    await cluster.start()
    await cluster.counts("a", active=25, deferred=74, ready=1)
    await eventually(lambda: len(ever_tainted(cluster)), 26)
    assert await cordoned(cluster) == await cluster.tainted() == ever_tainted(cluster) - {healed}
    (successor,) = ever_tainted(cluster) - out
    assert cluster.happened("lifted", "a", healed) < cluster.happened("tainted", "a", successor)


async def test_relabelling_every_old_node_into_an_evicting_rule_keeps_the_budget(cluster):
    await cluster.join_many(20, labels={})
    await cluster.age()
    await cluster.given(rule_doc("a", effect="NoExecute"))
    await cluster.kubectl("label", "nodes", "--all", f"pool={POOL['pool']}")
    await cluster.counts("a", active=5, deferred=15)
    await cluster.tainted_count(5)
    assert len(ever_tainted(cluster)) == 5


async def test_a_blip_writes_nothing_and_a_lasting_fault_is_tainted_on_time(cluster):
    await cluster.given(rule_doc("a", gracePeriodSeconds=5))
    for name in ("blip", "sick"):
        await cluster.join(name, a="True")
    await cluster.report("blip", a="False")
    began = time.monotonic()
    await cluster.report("sick", a="False")
    await cluster.report("blip", a="True")
    version = (await cluster.node("blip"))["metadata"]["resourceVersion"]
    await cluster.until("tainted", "a", "sick")
    assert time.monotonic() - began >= 5
    assert (await cluster.node("blip"))["metadata"]["resourceVersion"] == version
    assert ever_tainted(cluster) == {"sick"}


async def test_an_admins_cordon_survives_and_ours_is_undone(cluster):
    await cluster.given(rule_doc("a", cordon=True, maxDisrupted=2))
    nodes = await cluster.join_many(2, a="True")
    await cluster.kubectl("cordon", nodes[0])
    for status, expected in (("False", nodes), ("True", nodes[:1])):
        for node in nodes:
            await cluster.report(node, a=status)
        await cluster.tainted_count(2 if status == "False" else 0)
        assert await cordoned(cluster) == set(expected)


async def test_a_node_past_its_deadline_is_reported_and_stays_held(cluster):
    """karpenter 3242."""
    await cluster.given(rule_doc("a", deadlineSeconds=2))
    await cluster.join()
    await cluster.counts("a", overdue=1, active=1)
    assert "kubectl readiness explain n" in await cluster.event("Overdue")
    assert await cluster.metric("overdue_nodes", rule="a") == 1
    assert await cluster.gates() == {"a"}
