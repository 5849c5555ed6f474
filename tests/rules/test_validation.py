import msgspec
import pytest

from tests.builders import NOW, graph, rule
from webhook.objects import names
from webhook.objects.wire import timestamp
from webhook.rule_warnings.review import cautions
from webhook.rules.policy import PolicySpec
from webhook.rules.validation import MAX_RULES, validate_policy, validate_rule

ONCE = {"enforcementMode": "bootstrap-only"}


def verdict(new, *stored, **policy):
    before = graph(*stored)
    policy = msgspec.convert(policy, PolicySpec)
    outcome = validate_rule(new, before, before.with_rule(new), policy)
    return outcome._replace(faults=tuple(map(str, outcome.faults)))


def expression(**fields):
    return {"nodeSelector": {"matchExpressions": [{"key": "a", **fields}]}}


@pytest.mark.parametrize(
    ("spec", "field", "words"),
    [
        ({"select": {"active.readiness.k8s.io/a": "true"}}, "spec.nodeSelector", "comes and goes"),
        ({"select": {"readiness.k8s.io/ready": "true"}}, "spec.nodeSelector", "comes and goes"),
        (
            {"nodeLabels": {"matchLabels": {"readiness.k8s.io/ready": "true"}}},
            "spec.nodeLabels",
            "comes and goes",
        ),
        (
            {
                "nodeLabels": {
                    "matchLabels": {"a": "b"},
                    "matchExpressions": [{"key": "a", "operator": "DoesNotExist"}],
                }
            },
            "spec.nodeLabels",
            "contradict",
        ),
        (
            {"allocatable": {"gpu.nvidia.com": "8"}},
            "spec.allocatable",
            "devices: [{driver: gpu.nvidia.com}]",
        ),
        (
            {
                **ONCE,
                "nodeLabels": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]},
            },
            "spec.nodeLabels",
            "pass for good",
        ),
        ({"allocatable": {"cpu": "All"}}, "spec.allocatable", "Give a quantity"),
        ({"allocatable": {"a.io/gpu": "all"}}, "spec.allocatable", "or All"),
        ({"devices": [{"driver": "nvidia.com/gpu"}]}, "spec.devices", "resourceslices"),
        ({"select": {"a b": "x"}}, "spec.nodeSelector", "label key"),
        ({"select": {"a": "x\n"}}, "spec.nodeSelector", r'"x\n"'),
        (expression(operator="Gt", values=["1"]), "spec.nodeSelector", "Use In or"),
        (expression(operator="In"), "spec.nodeSelector", "Add at least one"),
        (expression(operator="Exists", values=["x"]), "spec.nodeSelector", "Remove them"),
        ({"taint": {"key": "dedicated", "effect": "NoSchedule"}}, "spec.taint.key", "Start it"),
        ({"key": "a/b"}, "spec.taint.key", "bad name"),
        ({"effect": "Evict"}, "spec.taint.effect", "NoExecute"),
        (
            {"taint": {"key": "readiness.k8s.io/a", "value": "a b", "effect": "NoSchedule"}},
            "spec.taint.value",
            "letters",
        ),
        ({"conditions": []}, "spec:", "Add conditions or daemonSets"),
        ({**ONCE, "conditionPolicy": "anyOf"}, "spec.conditionPolicy", "continuous"),
        (
            {
                **ONCE,
                "conditions": [{"type": "x", "requiredStatus": "True", "defaultStatus": "True"}],
            },
            "spec.conditions",
            "defaultStatus",
        ),
        ({"dependsOn": ["Not A Name"]}, "spec.dependsOn", '"*"'),
        ({"agents": ["ns/name"]}, "spec.daemonSets", "namespace and name"),
        ({"maxDisrupted": "101%"}, "spec.maxDisrupted", "25%"),
        ({"maxDisrupted": -1}, "spec.maxDisrupted", "25%"),
        ({"expiresAt": "tomorrow"}, "spec.expiresAt", "RFC3339"),
    ],
)
def test_a_fault_names_the_field_the_cause_and_the_next_step(spec, field, words):
    (fault,) = verdict(rule("a", **spec)).faults
    assert fault.startswith('rule "a"')
    assert field in fault
    assert words in fault


@pytest.mark.parametrize(
    ("new", "stored", "path"),
    [
        (rule("a", "a"), [], "a -> a"),
        (rule("a", "b"), [rule("b", "c"), rule("c", "a")], "a -> b -> c -> a"),
        (rule("a", "b"), [rule("a"), rule("b", "a")], "a -> b -> a"),
        (rule("z", "a", key="a", priority=1), [rule("a")], "z -> a (same taint as z)"),
        (
            rule("z", "b", key="a", select={"pool": "cpu"}),
            [rule("a"), rule("b", "a")],
            "z -> b -> a (same taint as z)",
        ),
        (
            rule("z", key="a", dryRun=True),
            [rule("a", "b"), rule("b", "z")],
            "a -> b -> z (same taint as a)",
        ),
    ],
)
def test_a_cycle_is_refused_with_its_path(new, stored, path):
    (fault,) = verdict(new, *stored).faults
    assert f"would form a cycle: {path}. Remove" in fault


def test_rules_of_one_gate_need_disjoint_selectors_or_different_priorities():
    assert (
        'conflicts with "a"' in verdict(rule("b", key="a", select={"z": "1"}), rule("a")).faults[0]
    )
    for spec in ({"select": {"pool": "cpu"}}, {"priority": 1}, {"effect": "NoExecute"}):
        assert verdict(rule("b", key="a", **spec), rule("a")) == ((), (), frozenset())
    assert not verdict(rule("b", key="a"), rule("a", expiresAt=timestamp(NOW))).faults


def test_a_clash_of_a_dry_run_rule_is_a_warning_until_it_is_switched_on():
    stored = [rule("a", "b"), rule("c", key="b")]
    outcome = verdict(dry := rule("b", "a", dryRun=True), *stored)
    assert (outcome.faults, len(outcome.warnings)) == ((), 2)
    assert len(verdict(rule("b", "a"), dry, *stored).faults) == 2


def test_a_fault_that_is_already_stored_blocks_no_other_edit():
    stored = [rule("a", "b"), rule("b", "a"), rule("c", key="a"), rule("d", nodeSelector={})]
    for edit in (
        rule("a", "b", suspend=True),
        rule("d", nodeSelector={}, suspend=True),
        rule("e", "a"),
    ):
        assert verdict(edit, *stored).faults == ()
    assert verdict(rule("d", "a", "d", nodeSelector={}), *stored).faults


def test_the_taint_and_the_mode_are_immutable():
    assert len(verdict(rule("a", key="other", **ONCE), rule("a")).faults) == 2


def test_the_limit_refuses_one_more_rule_but_not_an_edit():
    full = [rule(f"r{n}") for n in range(MAX_RULES)]
    assert "limit of 1000 rules" in verdict(rule("extra"), *full).faults[0]
    assert verdict(rule("r0", suspend=True), *full).faults == ()


def test_selector_keys_bind_priorities_to_labels():
    keys = {"selectorKeys": [{"priority": 0, "keys": ["pool"]}]}
    assert verdict(rule("a"), **keys).faults == ()
    assert "does not list priority 5" in verdict(rule("a", priority=5), **keys).faults[0]
    offender = rule("a", select={"zone": "a"})
    assert 'does not allow "zone"' in verdict(offender, **keys).faults[0]
    assert verdict(rule("a", select={"zone": "a"}, suspend=True), offender, **keys).faults == ()
    outcome = validate_policy(msgspec.convert(keys, PolicySpec), None, graph(offender))
    assert (outcome.faults, "stay in force: a" in outcome.warnings[0]) == ((), True)


@pytest.mark.parametrize(
    ("names", "words"), [(["ada", "ada"], "more than once"), (["a b"], "cannot be a label")]
)
def test_a_policy_with_bad_aliases_is_refused(names, words):
    policy = msgspec.convert({"nodeAliases": [{"names": names}]}, PolicySpec)
    assert words in str(validate_policy(policy, None, graph()).faults[0])


def test_what_is_allowed_but_unlikely_to_be_meant_gets_a_warning():
    odd = rule("a", "typo", expiresAt=timestamp(NOW - 1))
    missing, expired = cautions(odd, graph(odd))
    assert '"typo", which does not exist' in missing
    assert "has expired" in expired


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"nodeSelector": {}}, "holds every node"),
        (
            {"taint": {"key": f"{names.STARTUP_TAINT_PREFIX}a", "effect": "NoSchedule"}},
            "status-taint.",
        ),
    ],
    ids=["empty selector", "autoscaler 3985"],
)
def test_a_risky_choice_is_admitted_with_a_warning(spec, words):
    risky = rule("a", **spec)
    (warning,) = cautions(risky, graph(risky))
    assert (verdict(risky).faults, words in warning) == ((), True)
