"""check, render and graph on files."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.builders import daemon_set_doc, rule_doc, toleration
from webhook import MANIFESTS

EXAMPLE = MANIFESTS / "examples" / "gpu-node"


def stream(*documents):
    return "\n".join(map(json.dumps, documents))


def test_check_reports_every_fault_at_once(run, golden):
    result = run("check", "-f", "inputs/faults.yaml")
    assert result.exit_code == 1
    golden("check.txt", result.stdout)
    report = json.loads(run("check", "-f", "inputs/faults.yaml", "-o", "json").stdout)
    assert (report["allowed"], len(report["findings"])) == (
        False,
        len(result.stdout.splitlines()) - 1,
    )


def test_warnings_alone_exit_0(run):
    result = run("check", "-f", "-", stdin=stream(rule_doc("a", "absent")))
    assert (result.exit_code, "0 errors, 1 warning." in result.stdout) == (0, True)


def test_all_the_examples_pass_together(run):
    result = run("check", "-f", MANIFESTS / "examples", "-f", MANIFESTS / "install.yaml")
    assert (result.exit_code, "0 errors, 0 warnings" in result.stdout) == (0, True)


@pytest.mark.parametrize("output", ["text", "mermaid", "dot", "json"])
def test_graph(run, golden, output):
    golden(f"graph.{output}", run("graph", "-f", EXAMPLE, "-o", output).stdout)


def test_render(run, golden):
    golden("render.yaml", run("render", "-f", EXAMPLE).stdout)


def test_render_orders_for_install_and_reverses_exactly(run):
    def bare(kind):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": kind}}

    daemon_set = daemon_set_doc("x")
    untyped = {key: daemon_set[key] for key in ("metadata", "spec")}
    typed_list = {"apiVersion": "apps/v1", "kind": "DaemonSetList", "items": [untyped]}
    nested = {"apiVersion": "v1", "kind": "List", "items": [typed_list, rule_doc("a")]}
    text = stream(
        bare("AllowList"),
        nested,
        bare("Widget"),
        rule_doc("b", "a", agents=["x"]),
        bare("Namespace"),
    )
    forward = list(yaml.safe_load_all(run("render", "-f", "-", stdin=text).stdout))
    assert [each["metadata"]["name"] for each in forward] == [
        "Namespace",
        "a",
        "b",
        "x",
        "AllowList",
        "Widget",
    ]
    assert forward[3] == daemon_set_doc("x", toleration("b"))
    assert (
        list(yaml.safe_load_all(run("render", "--reverse", "-f", "-", stdin=text).stdout))
        == forward[::-1]
    )


def test_rendering_twice_equals_rendering_once(run):
    once = run("render", "-f", EXAMPLE).stdout
    assert run("render", "-f", "-", stdin=once).stdout == once


def test_render_prints_nothing_if_admission_would_refuse(run):
    result = run("render", "-f", "inputs/faults.yaml")
    assert (result.exit_code, result.stdout, "cycle" in result.stderr) == (1, "", True)


def test_a_template_shared_through_an_anchor_changes_only_where_it_is_listed(run):
    listed, other = daemon_set_doc("x"), daemon_set_doc("y")
    other["spec"] = listed["spec"]
    text = yaml.safe_dump(
        {"apiVersion": "v1", "kind": "List", "items": [rule_doc("a", agents=["x"]), listed, other]}
    )
    assert "*id" in text
    assert run("render", "-f", "-", stdin=text).stdout.count("tolerations:") == 1


@pytest.mark.parametrize(
    "command", [["check"], ["graph"], ["graph", "-o", "dot"], ["graph", "-o", "mermaid"]]
)
def test_a_hostile_name_stays_text(run, command):
    name = '\x1b[2J[bold]"];<script>\nx'
    result = run(*command, "-f", "-", stdin=stream(rule_doc(name, name + "y", key="a")))
    assert "\x1b" not in result.output
    assert not any(line.startswith("x") for line in result.stdout.splitlines() if "-o" in command)
    assert ("[bold]" in result.stdout) == ("mermaid" not in command)
    assert "mermaid" not in command or "<script>" not in result.stdout


@pytest.mark.parametrize(("settings", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_no_color_is_respected(run, monkeypatch, settings, coloured):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", **settings}.items():
        monkeypatch.setenv(name, value)
    assert ("31m" in run("check", "-f", "inputs/faults.yaml").stdout) is coloured


@pytest.mark.parametrize("command", ["check", "render", "graph"])
def test_offline_commands_never_import_the_cluster_client(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "webhook", command, "-f", EXAMPLE]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "webhook.rules.graph" in imports
    assert not any(name in imports for name in ("kubernetes", "aiohttp", "webhook.cluster"))


def test_check_gives_admissions_warning_on_an_agent_that_we_may_not_change(run):
    manual = [{"namespace": "agents", "name": "x", "injectTolerations": False}]
    rule = rule_doc("a", daemonSets=manual)
    for own, warned in (([], True), ([toleration("a")], False)):
        result = run("check", "-f", "-", stdin=stream(rule, daemon_set_doc("x", *own)))
        assert ("injectTolerations: false: agents/x" in result.stdout) is warned


@pytest.mark.parametrize("inject", [True, False])
def test_check_warns_once_of_an_agent_on_its_continuous_rules_go_signal(run, inject):
    listed = [{"namespace": "agents", "name": "x", "injectTolerations": inject}]
    agent = daemon_set_doc("x", nodeSelector={"active.readiness.k8s.io/b": "true"})
    documents = stream(rule_doc("a"), rule_doc("b", "a", daemonSets=listed), agent)
    assert run("check", "-f", "-", stdin=documents).stdout.count("selects on the go signal") == 1
