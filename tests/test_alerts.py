"""The alerts and the dashboard, as the chart renders them, in Prometheus's own engine."""

import json
import subprocess

import pytest
import yaml
from prometheus_client import REGISTRY

from tests import promtool
from tests.chart import CHART, template

DAY = 86400
MISSED = "node_readiness_admission_missed_nodes_total"
STARTED = "process_start_time_seconds"
EXPIRY = "node_readiness_certificate_expiry_timestamp_seconds"
FAILURES = 'node_readiness_write_failures_total{pod="a",kind="node"}'
DEFERRED = 'node_readiness_nodes{pod="a",rule="cni",state="deferred"}'
OVERDUE = 'node_readiness_overdue_nodes{pod="a",rule="cni"}'
STALLED = 'node_readiness_pause_stalled{pod="a",daemonset="agents/cni"}'
FAILED = 'node_readiness_nodes{pod="a",rule="cni",state="failed"}'
OUT = 'node_readiness_out_of_service_nodes{pod="a",rule="cni"}'
DEAD = 'node_readiness_dead_nodes_in_budget{pod="a",rule="cni"}'
LEFT = 'node_readiness_replacements_left{pod="a",rule="cni"}'
SOUND = 'node_readiness_rule_ready{pod="a",rule="cni"}'


def of(metric, pod="a"):
    return f'{metric}{{pod="{pod}"}}'


# One sample a minute, for an hour. Pod a leads. `1x9` is ten samples, and `_x9` is nine gaps.
HEALTHY = {
    of("node_readiness_leader"): "1x60",
    of("node_readiness_leader", "b"): "0x60",
    'node_readiness_nodes{pod="a",rule="cni",state="active"}': "3x60",
    **dict.fromkeys((DEFERRED, OVERDUE, FAILED, OUT, DEAD), "0x60"),
    LEFT: "3x60",
    SOUND: "1x60",
    STALLED: "0x60",
    **{of(MISSED, pod): "0x60" for pod in "ab"},
    **{of(STARTED, pod): "0x60" for pod in "ab"},
    **{of(EXPIRY, pod): f"{90 * DAY}x60" for pod in "ab"},
}

# The alerts, their labels, and how the hour differs from a healthy one. Each fires at minute 40.
FIRING = {
    "nobody leads": ("NoLeader", {}, {of("node_readiness_leader"): "1x30 0x29"}),
    "no replica is scraped": ("NoLeader", {}, dict.fromkeys(HEALTHY, "_x60")),
    "nodes are overdue": ("NodesOverdue", {"rule": "cni"}, {OVERDUE: "0x30 2x29"}),
    "a node is taken out": ("NodesOutOfService", {"rule": "cni"}, {OUT: "0x38 1x21"}),
    "a node has failed": ("NodesFailed", {"rule": "cni"}, {FAILED: "0x37 1x22"}),
    "a failed node cannot be replaced": (
        "NodesFailed NoReplacementsLeft",
        {"rule": "cni"},
        {FAILED: "0x30 1x29", LEFT: "0x60"},
    ),
    "an overdue node cannot be replaced": (
        "NodesOverdue NoReplacementsLeft",
        {"rule": "cni"},
        {OVERDUE: "0x30 1x29", LEFT: "0x60"},
    ),
    "another rule has no replacements left": (
        "NodesFailed",
        {"rule": "cni"},
        {FAILED: "0x30 1x29", LEFT.replace("cni", "gpu"): "0x60"},
    ),
    "a rule is unsound": ("RuleNotReady", {"rule": "cni"}, {SOUND: "1x20 0x39"}),
    "nodes stay deferred": ("NodesDeferred", {"rule": "cni"}, {DEFERRED: "0x5 2x54"}),
    "writes keep failing": ("WritesFailing", {"kind": "node"}, {FAILURES: "_x10 1+6x50"}),
    "a pause has stalled": ("PauseStalled", {"daemonset": "agents/cni"}, {STALLED: "0x38 1x21"}),
    "one certificate is old": ("CertificateExpiring", {}, {of(EXPIRY, "b"): f"{6 * DAY}x60"}),
    "a running process counts a miss": ("AdmissionMissed", {}, {of(MISSED): "0x34 1x25"}),
    "a new pod counts a miss before its first scrape": (
        "AdmissionMissed",
        {},
        {of(MISSED, "c"): "_x35 1x25", of(STARTED, "c"): "_x35 2070x25"},
    ),
    "a restarted process gets back to its old count between scrapes": (
        "AdmissionMissed",
        {},
        {of(MISSED): "1x60", of(STARTED): "0x34 2070x25"},
    ),
    "Prometheus comes back long after the miss": (
        "AdmissionMissed",
        {},
        {of(MISSED): "0x5 _x30 1x24"},
    ),
}

# How the hour differs, and the minute from which no alert fires.
QUIET = {
    "healthy": ({}, 0),
    "the leader changes": (
        {of("node_readiness_leader"): "1x20 0x39", of("node_readiness_leader", "b"): "0x21 1x38"},
        0,
    ),
    "a new pod has no certificate yet": (
        {of(EXPIRY, "c"): "_x30 0x30", of(MISSED, "c"): "_x30 0x30", of(STARTED, "c"): "1800x60"},
        0,
    ),
    "the last replacement is of a node that then goes": (
        {FAILED: "0x20 1 0x38", LEFT: "1x20 0x39"},
        0,
    ),
    "a few writes fail": ({FAILURES: "_x10 1 2 3x48"}, 0),
    "a miss is long past, and a scrape fails": ({of(MISSED): "1x24 stale 1x34"}, 26),
}


@pytest.fixture(scope="module")
async def rendered():
    result = await template("--set=monitoring.alerts=true,monitoring.dashboard=true")
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.safe_load_all(result.stdout) if each]


@pytest.fixture
def alerts(rendered):
    (found,) = (each["spec"] for each in rendered if each["kind"] == "PrometheusRule")
    return found


@pytest.fixture
def dashboard(rendered):
    (found,) = (each for each in rendered if each["metadata"]["name"].endswith("-dashboard"))
    return json.loads(found["data"]["node-readiness.json"])


@pytest.fixture
def prometheus(alerts, tmp_path):
    """Runs `promtool VERB rules` on a document, beside the rendered alerts."""

    def run(verb, document):
        (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(alerts))
        (tmp_path / "given.yaml").write_text(yaml.safe_dump(document))
        command = [promtool.locate(), verb, "rules", "given.yaml"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def scenario(changes, query, minutes, expected):
    series = [{"series": name, "values": values} for name, values in (HEALTHY | changes).items()]
    checks = [{"expr": query, "eval_time": f"{each}m", "exp_samples": expected} for each in minutes]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    return {"rule_files": ["alerts.yaml"], "evaluation_interval": "1m", "tests": [test]}


FIRING_NOW = 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'


def test_every_alert_loads_and_has_a_firing_case(prometheus, alerts):
    names = [rule["alert"] for group in alerts["groups"] for rule in group["rules"]]
    assert f"{len(names)} rules found" in prometheus("check", alerts)
    fired = {alert for each, _, _ in FIRING.values() for alert in each.split()}
    assert set(names) == {f"NodeReadiness{alert}" for alert in fired}


@pytest.mark.parametrize("case", FIRING)
def test_a_fault_fires_its_alert_and_no_other(prometheus, case):
    names, labels, changes = FIRING[case]
    pairs = "".join(f',{key}="{value}"' for key, value in labels.items())
    expected = [
        {"labels": f'{{alertname="NodeReadiness{each}"{pairs}}}', "value": 1}
        for each in names.split()
    ]
    assert "SUCCESS" in prometheus("test", scenario(changes, FIRING_NOW, [40], expected))


@pytest.mark.parametrize("case", QUIET)
def test_no_alert_fires_without_a_lasting_fault(prometheus, case):
    changes, start = QUIET[case]
    assert "SUCCESS" in prometheus("test", scenario(changes, FIRING_NOW, range(start, 61), []))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({DEAD.replace("cni", "gpu"): "1x60"}, "The rule's budget is probably used up."),
        (
            {DEAD: "0x38 3x21"},
            "3 dead (NotReady) nodes have places in the budget, "
            "and keep them until they recover or are deleted.",
        ),
    ],
)
def test_the_alert_for_deferred_nodes_says_if_dead_ones_fill_the_budget(prometheus, changes, cause):
    document = scenario({DEFERRED: "2x60", **changes}, "", [], [])
    alert = {
        "exp_labels": {"rule": "cni", "severity": "warning"},
        "exp_annotations": {
            "summary": "2 nodes do not meet rule cni and are still in service.",
            "description": f"{cause} Run: kubectl readiness status",
        },
    }
    document["tests"][0]["alert_rule_test"] = [
        {"alertname": "NodeReadinessNodesDeferred", "eval_time": "40m", "exp_alerts": [alert]}
    ]
    assert "SUCCESS" in prometheus("test", document)


def test_the_start_time_that_the_queries_rely_on_is_exported():
    assert REGISTRY.get_sample_value(STARTED) > 0


def test_the_dashboard_comes_through_helm_intact(dashboard):
    assert dashboard == yaml.safe_load((CHART / "monitoring" / "dashboard.yaml").read_text())
    assert all(panel["gridPos"].keys() == set("xywh") for panel in dashboard["panels"])


def queries(dashboard):
    targets = (target for panel in dashboard["panels"] for target in panel.get("targets", ()))
    return [each["expr"].replace("$__range", "1h") for each in targets]


def test_every_dashboard_query_parses(prometheus, dashboard):
    rules = [{"record": f"query{n}", "expr": each} for n, each in enumerate(queries(dashboard))]
    checked = prometheus("check", {"groups": [{"name": "dashboard", "rules": rules}]})
    assert f"{len(rules)} rules found" in checked


def test_the_dashboard_counts_misses_from_before_the_first_scrape(prometheus, dashboard):
    (query,) = (each for each in queries(dashboard) if MISSED in each)
    changes = {
        of(MISSED): "5x60",
        of(MISSED, "c"): "_x35 2x25",
        of(STARTED, "c"): "_x35 2070x25",
    }
    expected = [{"labels": "{}", "value": 2}]
    assert "SUCCESS" in prometheus("test", scenario(changes, query, [60], expected))


def test_the_dashboard_adds_up_the_cost_and_the_catch_of_each_leader(prometheus, dashboard):
    held, ended = "node_readiness_held_node_seconds_total", "node_readiness_hold_outcomes_total"
    changes = {
        of(held): "0+120x30 3600x29",
        of(held, "b"): "0x29 0+120x30",
        f'{ended}{{pod="a",rule="cni",outcome="failed"}}': "0x10 1x49",
        f'{ended}{{pod="b",rule="cni",outcome="failed"}}': "_x30 0x10 2x19",
        f'{ended}{{pod="a",rule="cni",outcome="passed"}}': "0+1x60",
    }
    (cost,) = (each for each in queries(dashboard) if held in each)
    (caught,) = (each for each in queries(dashboard) if "failed|" in each)
    for query, labels, value in ((f"round({cost})", "{}", 2), (caught, '{outcome="failed"}', 3)):
        expected = [{"labels": labels, "value": value}]
        assert "SUCCESS" in prometheus("test", scenario(changes, query, [60], expected))
