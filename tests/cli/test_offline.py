"""check, render and graph on files."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.builders import (
    bootstrap_doc,
    burn_in_doc,
    daemon_set_doc,
    rule_doc,
    template_doc,
    toleration,
)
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


def test_check_doubts_a_template_only_if_the_files_hold_a_namesake(run):
    def findings(*documents):
        result = run("check", "-f", "-", "-o", "json", stdin=stream(*documents))
        return [each["message"] for each in json.loads(result.stdout)["findings"]]

    assert findings(burn_in_doc("a")) == findings(burn_in_doc("a"), template_doc()) == []
    (warning,) = findings(burn_in_doc("a"), template_doc("burnin"))
    assert warning.endswith('Did you mean "tests/burnin"?')
    (fault,) = findings(rule_doc("a", test=burn_in_doc("a")["spec"]["test"]))
    assert "bootstrap-only" in fault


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


def findings(run, *documents, flags=()):
    return run("check", "-f", "-", *flags, stdin=stream(*documents))


def test_strict_fails_on_a_warning(run):
    assert findings(run, rule_doc("a", "absent"), flags=["--strict"]).exit_code == 1
    assert findings(run, rule_doc("a"), flags=["--strict"]).exit_code == 0


@pytest.mark.parametrize(
    ("rule", "label", "words"),
    [
        (bootstrap_doc("smoke", "*"), "smok", 'Did you mean "active.readiness.k8s.io/smoke"?'),
        (bootstrap_doc("smoke"), "smoke", 'rule "smoke" has no dependsOn'),
    ],
)
def test_a_go_signal_that_no_node_will_get_is_named(run, rule, label, words):
    agent = daemon_set_doc("x", nodeSelector={f"active.readiness.k8s.io/{label}": "true"})
    assert words in findings(run, rule, agent).stdout


def test_a_misspelt_daemon_set_is_named(run):
    shown = findings(run, rule_doc("a", agents=["fluentbit"]), daemon_set_doc("fluent-bit")).stdout
    assert "Did you mean agents/fluent-bit?" in shown


def test_a_kustomization_in_a_folder_is_skipped(run, tmp_path):
    (tmp_path / "kustomization.yaml").write_text("resources: [rule.json]")
    (tmp_path / "rule.json").write_text(stream(rule_doc("a")))
    assert run("check", "-f", tmp_path).stdout == "Checked 1 object: 0 errors, 0 warnings.\n"


def test_a_file_may_edit_a_rule_that_came_from_the_cluster(run):
    stored = rule_doc("a", "absent")
    stored["metadata"]["uid"] = "u"
    assert "0 errors, 0 warnings" in findings(run, stored, rule_doc("a")).stdout
    assert "defined twice" in findings(run, rule_doc("a"), rule_doc("a")).stdout


@pytest.mark.parametrize(
    ("count", "ending"), [(9, "agents/d8. Give"), (400, "more (see all with: ")]
)
def test_a_warning_lists_all_that_it_is_about_or_says_how_to_see_it(run, count, ending):
    rules = [
        rule_doc(
            f"r{start}",
            daemonSets=[
                {"namespace": "agents", "name": f"d{n}", "injectTolerations": False}
                for n in range(start, min(count, start + 50))
            ],
        )
        for start in range(0, count, 50)
    ]
    agents = (daemon_set_doc(f"d{n}") for n in range(count))
    assert ending in findings(run, *rules, *agents).stdout


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (
            {"allocatable": {"nvidia.com/gpu": "one"}},
            'spec.allocatable: "one" for "nvidia.com/gpu" is not a quantity above zero. Write it '
            "as",
        ),
        ({"allocatable": {"a b": 1}}, 'spec.allocatable: "a b" cannot name a resource. Use'),
        ({"allocatable": {"cpu": 0.5}}, "spec.allocatable"),
        ({"csiDrivers": ["a/b"]}, 'spec.csiDrivers: "a/b" cannot name a driver. Use'),
        ({"absentTaints": ["a:NoSchedule"]}, "is not a taint's key. Give the key alone"),
        ({"absentTaints": ["readiness.k8s.io/a"]}, "would wait for itself. Name"),
        ({"daemonSets": [{"namespace": "n"}]}, "neither a name nor a selector. Give one"),
        (
            {"daemonSets": [{"namespace": "n", "name": "x", "selector": {}}]},
            "both a name and a selector",
        ),
        ({"daemonSets": [{"namespace": "n", "name": "x"}] * 2}, "listed more than once. Keep one"),
        (
            {
                "conditions": None,
                "daemonSets": [{"namespace": "n", "name": "x", "require": "Never"}],
            },
            "nothing says when",
        ),
        ({"recheckAfter": ["Restart"]}, "Use Reboot or Recovery"),
        ({"onDeadline": "Open"}, "Use Hold or Release"),
        ({"stableSeconds": -1}, "spec.stableSeconds: -1 is out of range"),
    ],
)
def test_a_bad_signal_is_refused_with_its_field_its_cause_and_the_next_step(run, spec, words):
    result = findings(run, rule_doc("a", **spec))
    assert (result.exit_code, words in result.stdout, "1 error" in result.stdout) == (1, True, True)


def test_render_and_graph_follow_a_selector(run):
    labelled = daemon_set_doc("x")
    labelled["metadata"]["labels"] = {"role": "driver"}
    listed = [{"namespace": "agents", "selector": {"matchLabels": {"role": "driver"}}}]
    text = stream(
        rule_doc("a", daemonSets=listed, csiDrivers=["ebs"]), labelled, daemon_set_doc("y")
    )
    assert run("render", "-f", "-", stdin=text).stdout.count("tolerations:") == 1
    (drawn,) = json.loads(run("graph", "-f", "-", "-o", "json", stdin=text).stdout)["rules"]
    assert (drawn["daemonSets"], drawn["waitsFor"]) == (
        ["agents/{role=driver} (x) (not waited for)"],
        ["CSI ebs", "a=True"],
    )


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_completion_script_is_printed(run, shell):
    assert f"_READINESS_COMPLETE={shell}_complete" in run("completion", shell).stdout


def test_a_rule_redefined_with_another_taint_is_refused_beside_an_agent_that_we_may_not_change(run):
    manual = [{"namespace": "agents", "name": "x", "injectTolerations": False}]
    documents = rule_doc("a", daemonSets=manual), rule_doc("b"), rule_doc("b", key="c")
    assert "spec.taint: it is immutable" in findings(run, *documents, daemon_set_doc("x")).stdout


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_daemon_set_that_a_selector_finds_is_warned_of_also_in_a_dry_run(run, dry_run):
    listed = [{"namespace": "agents", "selector": {}, "injectTolerations": False}]
    rule = rule_doc("a", daemonSets=listed, dryRun=dry_run)
    said = findings(run, rule, daemon_set_doc("x")).stdout
    assert "lack tolerations and have injectTolerations: false: agents/x" in " ".join(said.split())
