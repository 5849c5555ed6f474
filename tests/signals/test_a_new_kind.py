"""A new kind of signal takes one file, and its field in the CRD."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import webhook
from tests.builders import rule_doc

SIGNAL = """
from webhook.messages.fault import Cause, Fault
from webhook.signals.signal import MET, SILENCE, Signal


class HasLabel(Signal, frozen=True):
    has_label: str = ""

    @property
    def used(self):
        return bool(self.has_label)

    def faults(self, rule):
        return [Fault("spec.hasLabel", "it has a space", "Remove it.")] * (" " in self.has_label)

    def read(self, node, seen, stale):
        return MET if self.has_label in node.labels else SILENCE

    def causes(self, node, seen):
        return [Cause(f"label {self.has_label} is missing", "Add it.")]
"""
EXPLAIN = """
from tests.builders import POOL, graph, node, reconcile, rule, snapshot_of
from webhook.gates.backstop import Policy
from webhook.reports.explanation import explanation

rules = graph(rule("a", conditions=None, hasLabel="x"))
for labels in (POOL, {**POOL, "x": ""}):
    subject = reconcile(rules, node(labels=labels))
    print(len(subject.taints), explanation(snapshot_of(rules), subject, Policy.OFF).root_cause)
"""


def test_it_is_validated_enforced_and_explained(tmp_path):
    package = Path(webhook.__file__).parent
    shutil.copytree(package, tmp_path / "webhook")
    (tmp_path / "tests").symlink_to(package.parent / "tests")
    (tmp_path / "webhook/signals/has_label.py").write_text(SIGNAL)
    crd = tmp_path / "webhook/manifests/chart/definitions/rule.yaml"
    indent = "\n" + " " * 16
    field = f"{indent}hasLabel: {{type: string}}{indent}cordon:"
    crd.write_text(crd.read_text().replace(f"{indent}cordon:", field))

    def python(*arguments, stdin=""):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)

    assert python("-c", EXPLAIN).stdout == "1 a: label x is missing\n0 None\n"
    bad = json.dumps(rule_doc("a", conditions=None, hasLabel="x y"))
    checked = python("-m", "webhook", "check", "-f", "-", stdin=bad).stdout
    assert "spec.hasLabel: it has a space. Remove it." in checked
    assert "1 error" in checked
