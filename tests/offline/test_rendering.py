"""What is read one document at a time, and printed one at a time, loses nothing by it."""

import json

import yaml

from tests.builders import WILDCARD, daemon_set_doc, pod_doc, rule_doc, toleration


def stream(*documents):
    return "\n".join(map(json.dumps, documents))


def test_json_output_is_one_indented_list(run):
    odd = {"apiVersion": "v1", "kind": "Odd", "a": ["x\ny", 2**70, 0.1, None, {}, "\ud83d"]}
    rule = rule_doc("a", agents=["x"])
    result = run("render", "-f", "-", "-o", "json", stdin=stream(odd, daemon_set_doc("x"), rule))
    added = {"key": "readiness.k8s.io/a", "operator": "Exists", "effect": "NoSchedule"}
    items = [rule, daemon_set_doc("x", added), odd]
    whole = {"apiVersion": "v1", "kind": "List", "items": items}
    assert result.stdout == json.dumps(whole, indent=2) + "\n"


def test_nothing_is_printed_if_the_last_document_cannot_be(run):
    pods = [pod_doc(f"p{n}") for n in range(500)]
    last = {"apiVersion": "v1", "kind": "Odd", "a": "\ud83d"}
    result = run("render", "-f", "-", stdin=stream(*pods, last))
    assert (result.exit_code, result.stdout) == (2, "")


def test_each_definition_of_a_daemon_set_keeps_its_own_tolerations(run):
    own = {"key": "own", "operator": "Exists"}
    text = stream(rule_doc("a", agents=["x"]), daemon_set_doc("x", own), daemon_set_doc("x"))
    _, *printed = yaml.safe_load_all(run("render", "-f", "-", stdin=text).stdout)
    ours = toleration("a")
    assert printed == [daemon_set_doc("x", own, ours), daemon_set_doc("x", ours)]


def test_findings_come_in_the_order_of_the_input(run, tmp_path):
    for name in "ba":
        text = stream(pod_doc(name, WILDCARD), rule_doc(name, "absent"))
        (tmp_path / name).write_text(text)
    result = run("check", "-f", tmp_path / "b", "-f", tmp_path / "a", "-o", "json")
    places = [(each["file"][-1], each["line"]) for each in json.loads(result.stdout)["findings"]]
    assert places == [("b", 1), ("b", 2), ("a", 1), ("a", 2)]
