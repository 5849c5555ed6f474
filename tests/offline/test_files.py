"""Files as people keep them, and files that are broken."""

import json

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import as_yaml, rule_doc
from webhook.cli.main import main
from webhook.offline import files, kubectl_yaml
from webhook.rules.validation import MAX_RULES

RULES = [rule_doc("a"), rule_doc("b", "a")]
CLEAN = yaml.safe_dump_all(RULES, sort_keys=False)
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": RULES}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
        f"---\n# Source: chart/a.yaml\n---\n\n{CLEAN}...\n---\n".encode(),
        yaml.safe_dump(AS_LIST, sort_keys=False).encode(),
        json.dumps(AS_LIST, indent="\t").encode("utf-8-sig"),
        "".join(map(json.dumps, RULES)).encode(),
        "\r\n".join(map(json.dumps, RULES)).encode("utf-16"),
        "\n---\n".join(map(json.dumps, RULES)).encode(),
    ],
    ids=[
        "crlf",
        "bom",
        "utf-16",
        "utf-16 big-endian",
        "helm",
        "list",
        "json",
        "json stream",
        "json stream in utf-16",
        "json documents",
    ],
)
def test_each_form_gives_the_same_result(run, content):
    assert (
        run("render", "-f", "-", stdin=content).stdout
        == run("render", "-f", "-", stdin=CLEAN).stdout
        != ""
    )


def test_a_folder_is_read_whole_but_for_hidden_and_other_files(run, tmp_path):
    for name, text in {
        "a.yml": CLEAN,
        "sub/b.json": json.dumps(rule_doc("c")),
        ".git/x.yaml": "[",
        "x.md": "[",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert "Checked 3 objects: 0 errors" in run("check", "-f", tmp_path).stdout


def test_merge_keys_are_merged():
    ((_, value),) = kubectl_yaml.Reader().documents("a: &a {x: 1, z: 2}\nb: {<<: *a, z: 3}")
    assert value["b"] == {"x": 1, "z": 3}


def test_an_anchor_can_be_set_again():
    ((_, value),) = kubectl_yaml.Reader().documents("[&a 1, *a, &a [2], *a]")
    assert value == [1, 1, [2], [2]]


def test_each_document_has_its_first_line():
    documents = kubectl_yaml.Reader().documents("# note\na: 1\n---\n\n# note\nb:\n  c: 2\n")
    assert [line for line, _ in documents] == [2, 6]


def test_the_deepest_value_allowed_is_read_and_written():
    ((_, value),) = kubectl_yaml.Reader().documents("{a: " * 200 + "1" + "}" * 200)
    assert list(kubectl_yaml.Reader().documents(as_yaml(value))) == [(2, value)]


@pytest.mark.parametrize("escaped", [True, False])
def test_json_holds_characters_that_yaml_must_escape(run, escaped):
    sent = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "\U0001f680\x7f\x9f"}}
    result = run("render", "-f", "-", stdin=json.dumps(sent, ensure_ascii=escaped))
    assert yaml.safe_load(result.stdout) == sent


def test_half_a_surrogate_pair_is_refused(run):
    result = run("render", "-f", "-", stdin=r'{"apiVersion": "v1", "kind": "A", "a": "\ud83d"}')
    assert (result.exit_code, "half a surrogate pair" in result.stderr) == (2, True)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a: 1\n\tb: 2", ":2: not valid YAML"),
        ('{"kind": "List",\n "items": [}', ":2: not valid JSON"),
        ("name: {{ .Values.name }}", "render it first"),
        ("a:\u00a01\nb: 2", ":1: not valid YAML: a no-break space follows"),
        ("just text", "not a Kubernetes object"),
        ("replicas: 2", "(document 1): kind is missing"),
        ("kind: List\nitems: [{metadata: {}}]", "item 1): kind is missing"),
        ("", "no Kubernetes object"),
        ("a: *b", "no anchor"),
        ("a: &a [*a]", "no anchor"),
        ("a: \x00", "cannot be read"),
        ("name: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "is not UTF-16"),
        (CLEAN.encode("utf-16-le"), "save the file as UTF-8"),
        (json.dumps(AS_LIST).encode("utf-16-le"), "save the file as UTF-8"),
        ("a: !!binary /w==", ":1: not valid YAML: !!binary takes UTF-8"),
        ("a: &a {<<: *a}", "no anchor"),
        ("a: &a " + "[" * 150 + "]" * 150 + "\nb: " + "[" * 50 + "*a" + "]" * 50, "200 levels"),
        ("[" * 100_000, "nest"),
        ("[" * 300 + "]" * 300, "limit of 200 levels"),
        ('{"a":' * 500 + "1" + "}" * 500, "limit of 200 levels"),
        ("- a\n" * 600_000, ":500000: not valid YAML: one object is past the limit of 500,000"),
        ("kind: List\nitems: [" + "{}," * 600_000 + "]", "limit of 500,000 values"),
        (BOMB, "aliases expand past the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_input_gets_one_message_and_exit_2(run, content, words):
    result = run("check", "-f", "-", stdin=content)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert words in result.stderr


def test_each_object_has_its_own_limit_on_values(run, monkeypatch):
    many = [rule_doc(f"r{n}") for n in range(100)]
    monkeypatch.setattr(kubectl_yaml, "MAX_OBJECT_VALUES", 2000)
    for text in (yaml.safe_dump(AS_LIST | {"items": many}), yaml.safe_dump_all(many)):
        assert "Checked 100 objects: 0 errors" in run("check", "-f", "-", stdin=text).stdout


def test_missing_and_oversized_files_are_refused(run, tmp_path):
    with (tmp_path / "big.yaml").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    for name, words in (("big.yaml", "limit of 64 MiB"), ("absent.yaml", "No such file")):
        result = run("render", "-f", tmp_path / name)
        assert (result.exit_code, words in result.stderr) == (2, True)


tricky = st.sampled_from(
    ["y", "No", "~", "0o17", "1e3", "1_0", "1:30", "2020-01-01", "<<", "=", " a\n b "]
)
texts = st.text() | tricky
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e9, 1e9) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=10,
)


@given(values)
def test_every_value_comes_out_as_it_went_in(value):
    assert [content for _, content in kubectl_yaml.Reader().documents(as_yaml([value]))] == [
        [value]
    ]


@given(st.sampled_from(["spec", "metadata", *RULES[0]["spec"], "priority", "daemonSets"]), values)
def test_no_value_in_a_rule_breaks_check(field, value):
    rule = {**RULES[0], field: value} if field in RULES[0] else rule_doc("a", **{field: value})
    result = CliRunner().invoke(
        main, ["check", "-f", "-"], json.dumps(rule), catch_exceptions=False
    )
    assert result.exit_code in (0, 1)


def test_reading_stops_at_the_first_rule_past_the_limit(run):
    rules = [rule_doc(f"r{n}") for n in (0, *range(MAX_RULES + 5))]
    result = run("check", "-f", "-", stdin="\n".join(map(json.dumps, rules)) + "\n{broken")
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert f'(document 1002): rule "r{MAX_RULES}" is past the limit of 1000 rules' in result.stderr
