"""Random rule sets, admitted as the webhook would admit them, and a node that joins under them."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.builders import (
    NOW,
    READY,
    WILDCARD,
    admit,
    daemon_set,
    graph,
    node,
    observed,
    reconcile,
    rule,
    verdicts_of,
)
from webhook.agents.pod_order import pod_may_go
from webhook.agents.tolerations import inject
from webhook.gates.forecast import trial_verdicts
from webhook.gates.subject import no_room
from webhook.objects.taints import untolerated
from webhook.objects.wire import timestamp
from webhook.rules.policy import PolicySpec
from webhook.rules.validation import validate_rule

SELECTORS = [{"os": "linux"}, {"pool": "gpu"}, {"pool": "cpu"}, {"zone": "a"}]
AGENTS = [f"agent{n}" for n in range(6)]
labels = st.fixed_dictionaries(
    {"os": st.just("linux"), "pool": st.sampled_from(["gpu", "cpu"]), "zone": st.sampled_from("ab")}
)
rarely = st.sampled_from([False] * 7 + [True])


@st.composite
def admitted_rules(draw):
    names = [f"r{n}" for n in range(draw(st.integers(2, 9)))]
    rules = graph()
    for name in names:
        spec = {
            "key": draw(st.sampled_from([name, name, *names])),
            "effect": "NoExecute" if draw(rarely) else "NoSchedule",
            "select": draw(st.sampled_from([SELECTORS[0], *SELECTORS])),
            "agents": draw(st.lists(st.sampled_from(AGENTS), min_size=1, max_size=2, unique=True)),
            "enforcementMode": draw(st.sampled_from(["continuous", "bootstrap-only"])),
            "priority": draw(st.integers(0, 2)),
            "suspend": draw(rarely),
            "dryRun": draw(rarely),
            "expiresAt": timestamp(NOW - 1) if draw(rarely) else None,
        }
        after = draw(st.lists(st.sampled_from([*names, "*"]), max_size=3, unique=True))
        # A refused rule comes back with a gate of its own and no dependency, so no name is missing.
        for candidate in (rule(name, *after, **spec), rule(name, **{**spec, "key": f"own-{name}"})):
            if not validate_rule(candidate, rules, rules.with_rule(candidate), PolicySpec()).faults:
                rules = rules.with_rule(candidate)
                break
    return rules


def plain_upstream(rules, subject):
    """The definition in the docs, written without the graph's help."""
    live = list(rules.in_force.values())

    def closure(start, direct):
        found, queue = set(), list(direct(start))
        while queue:
            if (gate := queue.pop()) not in found:
                found.add(gate)
                queue += [each for other in live if other.gate == gate for each in direct(other)]
        return found

    def named(each):
        return {rules.rules[name].gate for name in each.dependencies}

    starred = {each.gate for each in live if each.runs_last}
    late = starred | {each.gate for each in live if closure(each, named) & starred}
    early = {each.gate for each in live} - late
    return closure(subject, lambda each: named(each) | (early if each.runs_last else set()))


@settings(max_examples=500)
@given(
    admitted_rules(), labels, st.sets(st.sampled_from(AGENTS)), st.randoms(use_true_random=False)
)
def test_every_node_finishes_and_nothing_starts_before_its_upstream(rules, labels, wild, random):
    tolerations = {
        f"agents/{name}": inject(rules, daemon_set(name, *[WILDCARD] * (name in wild))).tolerations
        for name in AGENTS
    }
    ready = {key: set() for key in tolerations}
    subject = admit(rules, node(labels=labels))
    governors = {step.rule.gate: step.rule for step in rules.governing(labels)}
    upstream = {gate: plain_upstream(rules, each) for gate, each in governors.items()}
    assert set(subject.taints) == {
        gate for gate, each in governors.items() if not each.spec.suspend
    }

    while True:
        seen = observed(NOW, ready)
        before, subject = subject, reconcile(rules, subject, seen)
        assert subject.taints.keys() <= before.taints.keys()
        for lifted in before.taints.keys() - subject.taints.keys():
            assert not upstream[lifted] & subject.taints.keys()
        verdicts = verdicts_of(rules, subject, seen)
        startable = [
            key
            for key in rules.listed_by
            if not ready[key]
            and not untolerated(tolerations[key], subject.taints.values())
            and pod_may_go(rules, key, subject, verdicts)
        ]
        if not startable:
            break
        for key in startable:
            served = [each.gate for each in rules.listed_by[key] if each.gate in governors]
            assert not served or any(
                governors[gate].spec.suspend or not upstream[gate] & subject.taints.keys()
                for gate in served
            )
        ready[random.choice(startable)].add("n")
    assert subject.taints == {}
    assert subject.labels | READY == node(labels=labels).labels | READY


@given(admitted_rules())
def test_upstream_agrees_with_its_definition_and_is_never_circular(rules):
    for name, each in rules.in_force.items():
        expected = plain_upstream(rules, each) & rules.gates.keys()
        assert set(rules.members(rules.position[name].upstream)) == expected
        assert each.gate not in expected
        assert all(rules.depth(r) < rules.depth(each) for g in expected for r in rules.gates[g])


@given(admitted_rules(), labels, st.sampled_from([0, 5000]))
def test_mutating_a_node_twice_equals_mutating_it_once(rules, labels, age):
    once = admit(rules, node(labels=labels))
    assert admit(rules, once) == once
    reconciled = reconcile(rules, node(labels=labels, age=age))
    assert reconcile(rules, reconciled) == reconciled


@given(admitted_rules(), admitted_rules(), st.sampled_from(AGENTS))
def test_mutating_a_daemon_set_twice_equals_mutating_it_once(earlier, rules, name):
    def stored(injection):
        return daemon_set(name, *msgspec.to_builtins(injection.tolerations), added=injection.added)

    manifest = daemon_set(name, {"key": "own", "operator": "Exists"})
    old = stored(inject(earlier, manifest))
    assert stored(inject(earlier, old)) == old
    once = stored(inject(rules, manifest, old, same_template=True))
    assert stored(inject(rules, once, old, same_template=True)) == once
    assert stored(inject(rules, manifest, once, same_template=True)) == once


@settings(max_examples=300)
@given(admitted_rules(), labels, st.sampled_from([0, 5000]), st.data())
def test_a_dry_run_rules_verdict_is_the_enforced_rules(rules, labels, age, data):
    def observation():
        ready = data.draw(st.sets(st.sampled_from(AGENTS)))
        return observed(NOW, {f"agents/{each}": ["n"] * (each in ready) for each in AGENTS})

    chosen = data.draw(st.sampled_from(sorted(rules.rules.values(), key=lambda each: each.name)))
    spec = replace(chosen.spec, grace_period_seconds=0, expires_at=None, dry_run=True)
    on_trial = rules.with_rule(chosen := replace(chosen, spec=spec))
    subject, seen = reconcile(on_trial, node(labels=labels, age=age), observation()), observation()
    enforced = verdicts_of(on_trial.with_rule(chosen.enforced()), subject, seen, has_room=no_room)
    expected = next((each for each in enforced.values() if each.rule.name == chosen.name), None)
    assert trial_verdicts(on_trial, subject, seen).get(chosen.name) == expected


@pytest.mark.parametrize(
    ("others", "after", "state"),
    [
        ([rule("other", "*")], "*", "Ready"),
        ([rule("a"), rule("b", "a", select={"pool": "cpu"})], "b", "Waiting"),
    ],
    ids=["two rules that run last", "through a rule that does not select the node"],
)
def test_a_dry_run_waits_for_just_what_the_enforced_rule_would(others, after, state):
    rules = graph(*others, rule("tried", after, dryRun=True))
    assert trial_verdicts(rules, node(tried="True"), observed())["tried"].state == state
