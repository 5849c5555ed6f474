import json
import re

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.builders import bootstrap_doc, burn_in_doc, rule_doc, template_doc
from tests.chart import template
from tests.e2e.harness import eventually
from tests.scrape import samples
from webhook.objects import names

NRC_METRICS = """
    rules_total taint_operations_total evaluation_duration_seconds failures_total build_info
    bootstrap_completed_total bootstrap_duration_seconds reconciliation_latency_seconds rule_nodes
    nodes_by_state condition_failures_total rule_last_reconciliation_timestamp_seconds
"""


async def test_each_metric_that_the_chart_or_nrc_names_is_served(cluster):
    await cluster.given(bootstrap_doc("watched"))
    await cluster.join("some-node")
    await cluster.report("some-node", watched="True")
    await cluster.counts("watched", ready=1)
    leader = await cluster.leader()
    text = (await leader.ask("/metrics"))[1]
    served = set(re.findall(r"^# TYPE (\w+)", text, re.M))
    served |= {
        sample.name for family in text_string_to_metric_families(text) for sample in family.samples
    }

    settings = (
        f"--set=monitoring.{each}=true" for each in ("alerts", "dashboard", "serviceMonitor")
    )
    documents = {
        each["kind"]: each
        for each in yaml.safe_load_all((await template(*settings)).stdout)
        if each
    }
    dashboard = json.loads(documents["ConfigMap"]["data"]["node-readiness.json"])
    queries = [each["expr"] for panel in dashboard["panels"] for each in panel.get("targets", ())]
    queries += [rule["expr"] for rule in documents["PrometheusRule"]["spec"]["groups"][0]["rules"]]
    named = [re.findall(r"node_readiness_\w+", query) for query in queries]
    assert all(named)
    assert {name for each in named for name in each} - served == set()
    assert {f"node_readiness_{name}" for name in NRC_METRICS.split()} - served == set()
    ports = {each["name"] for each in documents["Service"]["spec"]["ports"]}
    assert documents["ServiceMonitor"]["spec"]["endpoints"][0]["port"] in ports

    assert "some-node" not in text
    for name, labels in (
        ("nodes", {"state": "ready"}),
        ("release_seconds_count", {}),
        ("bootstrap_completed_total", {}),
        ("taint_operations_total", {"operation": "add"}),
        ("taint_operations_total", {"operation": "remove"}),
    ):
        assert await cluster.metric(name, rule="watched", **labels) == 1
    await cluster.event("TaintRemoved", "some-node")
    assert "some-node" in [
        json.loads(line).get("node") for line in leader.process.log.read_text().splitlines()
    ]

    async def still_reported():
        return "watched" in (await leader.ask("/metrics"))[1]

    await cluster.kubectl("delete", "nrr", "watched")
    await eventually(still_reported, False)


async def outcomes(cluster, rule, **expected):
    async def found():
        text = (await (await cluster.leader()).ask("/metrics"))[1]
        every = samples(text, "node_readiness_hold_outcomes_total")
        return {e.labels["outcome"]: e.value for e in every if e.labels["rule"] == rule and e.value}

    await eventually(found, expected)


async def gauge(cluster, name, rule, expected, **labels):
    await eventually(lambda: cluster.metric(name, rule=rule, **labels), expected)


async def test_each_end_of_a_hold_is_counted_once(cluster):
    await cluster.given(template_doc(), burn_in_doc("a"), bootstrap_doc("b", "a"))
    assert 'outcome="failed",rule="a"} 0' in (await (await cluster.leader()).ask("/metrics"))[1]
    for node in ("good", "bad", "gone", "waived"):
        await cluster.join(node, b="True")
    await cluster.end_test(0, node="good")
    await cluster.end_test(3, "ECC", node="bad")
    await gauge(cluster, "nodes", "a", 1, state="failed")
    await cluster.patch_node("waived", metadata={"labels": {names.EXEMPT_LABEL: "true"}})
    await cluster.kubectl("delete", "node", "gone", "bad")
    await outcomes(cluster, "a", passed=1, failed=1, deleted=1, waived=1)
    await outcomes(cluster, "b", passed=1, cancelled=2, waived=1)
    assert await cluster.metric("out_of_service_nodes") == 0

    await cluster.edit("b", onDeadline="Release", deadlineSeconds=1)
    await cluster.join("late")
    await cluster.end_test(0, node="late")
    await outcomes(cluster, "b", passed=1, cancelled=2, waived=1, released_at_deadline=1)


async def test_a_recheck_that_is_called_off_is_no_pass(cluster):
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await cluster.end_test(0)
    await cluster.held_by()

    async def recheck(*flags):
        result = await cluster.readiness("recheck", "a", "--all", "--yes", *flags)
        assert result.code == 0, result.err

    await recheck()
    await cluster.running_test()
    await recheck("--cancel")
    await outcomes(cluster, "a", passed=1, cancelled=1)
    await eventually(lambda: len(cluster.pods("burn-in")), 1)
    await recheck()
    await cluster.end_test(0)
    await outcomes(cluster, "a", passed=2, cancelled=1)


async def test_a_new_leader_counts_the_time_of_nodes_that_were_held_before_it(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await cluster.stop()
    await cluster.start()

    async def counted():
        return await cluster.metric("held_node_seconds_total") > 0

    await eventually(counted)
    await cluster.kubectl("delete", "node", "n")
    await outcomes(cluster, "a", deleted=1)
    assert await counted()


async def test_a_sick_node_is_out_of_service_and_a_dead_one_is_seen_in_the_budget(cluster):
    await cluster.given(rule_doc("a", maxDisrupted=1, gracePeriodSeconds=0))
    for node in ("first", "second"):
        await cluster.join(node)
        await cluster.report(node, a="True")
        await cluster.held_by(node=node)
    await cluster.join("joining")
    await cluster.report("first", a="False")
    await gauge(cluster, "out_of_service_nodes", "a", 1)
    await cluster.report("second", a="False")
    await gauge(cluster, "nodes", "a", 1, state="deferred")
    assert await cluster.metric("dead_nodes_in_budget") == 0
    await cluster.report("first", Ready="Unknown")
    await gauge(cluster, "dead_nodes_in_budget", "a", 1)
    await cluster.kubectl("delete", "node", "first")
    await cluster.held_by("a", node="second")
    await gauge(cluster, "dead_nodes_in_budget", "a", 0)
    await cluster.report("second", a="True")
    await gauge(cluster, "out_of_service_nodes", "a", 0)
    await outcomes(cluster, "a", passed=2, deleted=1, recovered=1)


async def test_a_failures_code_and_message_are_text_in_the_log_and_the_event(cluster):
    await cluster.given(template_doc(), burn_in_doc("a"))
    await cluster.join()
    await cluster.end_test(3, '100%s {bad}\x1b[2J\n{"level": "forged"}')
    event = await cluster.event("TestFailed")
    assert event.endswith(r'exited with code 3: 100%s {bad}\x1b[2J\n{"level": "forged"}')
    lines = map(json.loads, (await cluster.leader()).process.log.read_text().splitlines())
    assert ("n", "TestFailed", event) in [
        (each.get("node"), each.get("reason"), each["message"]) for each in lines
    ]
