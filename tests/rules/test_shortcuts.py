"""Each answer that avoids a whole graph, or a look at every pair, equals the plain answer."""

import itertools
from random import Random

import pytest

from tests.builders import NOW, graph, rule
from webhook.gates.tolerations import injects, needs, to_tolerate
from webhook.objects.wire import timestamp
from webhook.offline.admitted import Admitted
from webhook.rules.overlaps import Overlaps
from webhook.rules.policy import PolicySpec
from webhook.rules.trial import trial_of
from webhook.rules.validation import validate_rule

NAMES = "abcdefghi"
AGENTS = ["x", "y", "z"]


@pytest.fixture(params=range(4))
def random(request):
    return Random(request.param)


def any_selector(random):
    expressions = []
    for key in random.sample(["pool", "zone"], random.randint(0, 2)):
        operator = random.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = random.sample("123", random.randint(1, 2)) if "In" in operator else []
        expressions.append({"key": key, "operator": operator, "values": values})
    return {"matchExpressions": expressions}


def any_rule(random, name, deletions=True):
    """It may be on a cycle, name a rule that is missing, or share its gate."""
    listing = {"namespace": "agents", "name": random.choice(AGENTS)}
    return rule(
        name,
        *random.sample([*NAMES, "*", "*", "absent"], random.choice([0, 1, 1, 2])),
        key=random.choice([name, name, "a", "b"]),
        nodeSelector=any_selector(random),
        daemonSets=[{**listing, "injectTolerations": random.random() < 0.8}],
        absentTaints=["readiness.k8s.io/c"] if random.random() < 0.1 else None,
        priority=random.randint(0, 1),
        dryRun=random.random() < 0.4,
        suspend=random.random() < 0.2,
        expiresAt=timestamp(NOW) if random.random() < 0.05 else None,
        deleting=deletions and random.random() < 0.1,
    )


def graphs(random):
    return (graph(*(any_rule(random, name) for name in NAMES)) for _ in range(100))


def test_a_trial_answers_as_the_whole_graph_does(random):
    for rules in graphs(random):
        for tried in (*rules.dry_runs.values(), any_rule(random, "a")):
            trial, whole = trial_of(rules, tried), rules.with_rule(tried.enforced())
            assert (trial.in_force, trial.gates) == (whole.in_force, whole.gates)
            for each in whole.in_force.values():
                assert trial.upstream(each) == whole.upstream(each)
                assert to_tolerate(trial, each) == to_tolerate(whole, each)
            among = random.sample(sorted(whole.known_gates), 1)
            for key in whole.listed_by:
                assert needs(trial, key, among) == needs(whole, key, among)
                assert injects(trial, key) == injects(whole, key)


def test_a_dry_run_rule_has_the_depth_that_it_has_once_enforced(random):
    for rules in graphs(random):
        for name, each in rules.dry_runs.items():
            assert rules.depth(each) == rules.with_rule(each.enforced()).position[name].depth


def test_a_rule_is_one_deeper_than_all_that_it_waits_for_and_has_their_upstream(random):
    for rules in graphs(random):
        for name, each in rules.in_force.items():
            gates = rules.waits_for(each)
            before = [rules.position[other.name] for gate in gates for other in rules.gates[gate]]
            depth = max((one.depth + 1 for one in before), default=int(bool(each.spec.depends_on)))
            upstream = {*gates, *(gate for one in before for gate in rules.members(one.upstream))}
            assert rules.position[name].depth == depth
            assert set(rules.members(rules.position[name].upstream)) == upstream


def test_a_daemon_set_needs_what_any_of_its_rules_does(random):
    for rules in graphs(random):
        for key, listers in rules.listed_by.items():
            if not any(each.spec.suspend for each in listers):
                apart = {taint for each in listers for taint in to_tolerate(rules, each)}
                assert set(needs(rules, key)) == apart


def test_the_index_of_selectors_finds_what_comparing_them_all_does(random):
    index, kept = Overlaps(), {}
    for _ in range(500):
        new, gone = any_rule(random, random.choice(NAMES)), random.choice(NAMES * 2 + "z" * 40)
        selector = new.spec.node_selector
        found = [each for each in kept.values() if each.spec.node_selector.overlaps(selector)]
        at_gate = [each for each in found if each.gate == new.gate]
        rivals = [e for e in at_gate if e.spec.priority == new.spec.priority and e.name != new.name]
        for fast, plain in (
            (index.of(selector), found),
            (index.of(selector, [new.gate]), at_gate),
            (index.rivals(new), rivals),
        ):
            assert sorted(each.name for each in fast) == sorted(each.name for each in plain)
        index.add(new)
        kept[new.name] = new
        index.discard(gone)
        kept.pop(gone, None)


def test_a_rule_gets_the_same_verdict_against_those_that_it_can_clash_with_as_against_all(random):
    for _ in range(100):
        names = itertools.chain(NAMES, random.sample(NAMES, 3))
        coming = [any_rule(random, name, deletions=False) for name in names]
        admitted, whole = Admitted(coming, NOW), graph()
        for each in coming:
            full, short = (
                validate_rule(each, before, before.with_rule(each), PolicySpec())
                for before in (whole, admitted.against(each))
            )
            assert (full.faults, full.warnings) == (short.faults, short.warnings)
            if not full.faults:
                whole = whole.with_rule(each)
                admitted.add(each, in_force=each.name in whole.in_force)
