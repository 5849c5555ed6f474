import json
import re

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.builders import bootstrap_doc
from tests.chart import template
from tests.e2e.harness import eventually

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
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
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
