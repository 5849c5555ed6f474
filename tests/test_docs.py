"""The docs say what the project does."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.builders import SPEC_FIELDS
from webhook import MANIFESTS, metrics
from webhook.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
README = (ROOT / "README.md").read_text()


@pytest.mark.parametrize("page", ["README.md", "docs/concepts.md"])
def test_the_rule_that_is_shown_is_one_of_the_examples(page):
    (rule,) = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert rule in (MANIFESTS / "examples" / "gpu-node" / "rules.yaml").read_text()


@pytest.mark.parametrize(("target", "command"), [("demo", "readiness demo"), ("test", "pytest")])
def test_the_readmes_commands_are_the_ones_under_test(target, command):
    assert f"\nmake {target} " in README
    recipe = subprocess.run(["make", "-n", target], cwd=ROOT, capture_output=True, text=True)
    assert f".venv/bin/{command}" in recipe.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_field_command_and_metric_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    exported = [each._name for each in vars(metrics).values() if hasattr(each, "_labelnames")]
    served = [name.removeprefix("node_readiness_") for name in exported]
    names = [*SPEC_FIELDS, *main.list_commands(None), *served]
    assert len(served) > 20
    assert [name for name in names if f"`{name}" not in manual] == []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([a-z]+/[a-z_]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    assert [each for each in named if not (ROOT / "webhook" / each).exists()] == []
