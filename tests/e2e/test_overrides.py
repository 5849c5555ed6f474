"""Priorities, waivers and the exempt label."""

import time

from tests.builders import POOL, bootstrap_doc, daemon_set_doc, rule_doc
from tests.e2e.agents import templates_are_written
from tests.e2e.harness import short_gates
from webhook.objects import names
from webhook.objects.wire import timestamp

ZONE = {**POOL, "zone": "a"}


async def test_a_zones_variant_governs_there_and_dependents_follow_it(cluster):
    variant = rule_doc(
        "zone",
        key="net",
        priority=10,
        select=ZONE,
        conditions=[{"type": "alt", "requiredStatus": "True"}],
    )
    await cluster.given(rule_doc("net"), variant, rule_doc("app", "net"))
    for name, labels in (("plain", POOL), ("zoned", ZONE)):
        await cluster.join(name, labels=labels, app="True")
        await cluster.report(name, alt="True")
    await cluster.held_by(node="zoned")
    await cluster.counts("net", selected=1, active=1)
    assert await cluster.gates("plain") == {"net", "app"}


async def test_a_handover_never_opens_the_gate(cluster):
    await cluster.given(rule_doc("base", key="g"))
    await cluster.join()
    await cluster.given(
        rule_doc("first", key="g", priority=1, expiresAt=timestamp(time.time() + 3))
    )
    await cluster.reason("first", "Expired")
    await cluster.counts("base", active=1)
    await cluster.given(rule_doc("second", key="g", priority=-1))
    await cluster.kubectl("delete", "nrr", "base")
    await cluster.counts("second", active=1)
    assert (cluster.happened("lifted", "g"), await cluster.gates()) == ([], {"g"})


async def test_a_waiver_opens_the_gate_and_expires_by_itself(cluster):
    await cluster.given(bootstrap_doc("a"))
    await cluster.join()
    ends = int(time.time()) + 4
    await cluster.given(
        rule_doc("waiver", key="a", priority=1, suspend=True, expiresAt=timestamp(ends))
    )
    await cluster.until("lifted", "a")
    await cluster.until("tainted", "a")
    assert time.time() >= ends


async def test_a_suspended_override_of_a_run_last_rule_restarts_nothing(cluster):
    rules = [bootstrap_doc("cni", agents=["cni"]), bootstrap_doc("test", "*", agents=["test"])]
    await cluster.given(*rules)
    await cluster.given(daemon_set_doc("cni"), daemon_set_doc("test"))
    waiver = rule_doc(
        "waiver", key="test", priority=1, suspend=True, select={"zone": "a"}, agents=["test"]
    )
    assert await cluster.given(waiver) == ""
    assert short_gates(await cluster.join("waived", labels=ZONE)) == {"cni"}
    assert short_gates(await cluster.join()) == {"cni", "test"}
    await cluster.tainted_count(0)
    await templates_are_written(cluster)
    assert (await cluster.generation("cni"), await cluster.generation("test")) == (1, 1)


async def test_the_exempt_label_opens_every_gate_and_earns_no_mark(cluster):
    await cluster.given(bootstrap_doc("a"), rule_doc("b", "a"))
    await cluster.join()
    await cluster.kubectl("label", "node", "n", f"{names.EXEMPT_LABEL}=true")
    await cluster.held_by()
    await cluster.kubectl("label", "node", "n", f"{names.EXEMPT_LABEL}-")
    await cluster.held_by("a", "b")
