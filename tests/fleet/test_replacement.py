"""Which nodes `onFailure: Replace` chooses."""

import random

import msgspec
import pytest
from msgspec.structs import replace

from tests.builders import (
    NOW,
    WILDCARD,
    admit,
    burn_in_doc,
    gate,
    graph,
    node,
    pod_doc,
    rule,
    snapshot_of,
    stored,
    template_doc,
    toleration,
    verdicts_of,
)
from tests.fleet.world import EVENTS, World
from webhook.fleet import replacement
from webhook.fleet.preview import Preview
from webhook.fleet.soundness import NO_REPLACE_RIGHTS
from webhook.objects import names
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.jobs import Template, TestNamespace
from webhook.objects.node import REQUEST_SECONDS
from webhook.objects.pod import decode_pod
from webhook.objects.record import NO_RECORD
from webhook.objects.states import Failed, Failure
from webhook.objects.wire import timestamp
from webhook.rule_warnings.review import cautions
from webhook.rules.allowance import Allowance, Replaced
from webhook.rules.rule import StoredStatus

LATE = NOW + 700
REPLACING = rule("a", onFailure="Replace")


def joined(*rules, ready_since=NOW, **fields):
    said = [Reported("Ready", "True", last_transition_time=timestamp(ready_since))]
    said += [Reported(name, status) for name, status in fields.pop("reports", {}).items()]
    sent = replace(node(**fields), conditions=NodeConditions.of(said, False))
    return replace(admit(graph(*rules), sent), registering=False)


def with_record(subject, **fields):
    return replace(subject, record=replace(subject.record, **fields))


def chosen(rules, subject, now=LATE, **known):
    snapshot = replace(snapshot_of(graph(*rules, now=now), [subject]), **known)
    verdicts = verdicts_of(snapshot.graph, subject, snapshot.observe(now))
    request = replacement.request_for(snapshot, subject, verdicts)
    return request and (request.rule.name, request.reason)


HELD = joined(REPLACING)


def test_a_new_node_is_chosen_once_it_is_overdue():
    assert chosen([REPLACING], HELD, now=NOW + 600) is None
    assert chosen([REPLACING], HELD) == ("a", "Overdue")


SPARED_NODES = {
    "it has been open": with_record(HELD, born=None),
    "its record is lost": replace(HELD, record=NO_RECORD),
    "its taint is gone": HELD.without_taint(gate("a")),
    "it is restored": with_record(HELD, born=NOW - REQUEST_SECONDS),
    "it was Ready before it existed": joined(REPLACING, ready_since=NOW - 3600),
    "it is exempt": replace(HELD, labels={**HELD.labels, names.EXEMPT_LABEL: "true"}),
}
SPARING_RULES = {
    "it holds": [rule("a")],
    "it is a dry run": [rule("a", onFailure="Replace", dryRun=True)],
    "it is suspended": [rule("a", onFailure="Replace", suspend=True)],
    "it is waived": [REPLACING, rule("w", key="a", priority=1, suspend=True)],
    "it is deleted": [rule("a", onFailure="Replace", deleting=True)],
    "it releases": [rule("a", onFailure="Replace", onDeadline="Release")],
    "its dependency is missing": [rule("a", "typo", onFailure="Replace")],
    "its DaemonSet is missing": [rule("a", onFailure="Replace", agents=["typo"])],
    "it is on a cycle": [rule("a", "a", onFailure="Replace")],
    "it is not its turn": [rule("up"), rule("a", "up", onFailure="Replace")],
}


@pytest.mark.parametrize("why", SPARED_NODES)
def test_a_node_is_spared_if(why):
    assert chosen([REPLACING], SPARED_NODES[why]) is None


@pytest.mark.parametrize("why", SPARING_RULES)
def test_a_rule_chooses_nothing_if(why):
    assert chosen(SPARING_RULES[why], HELD) is None


def test_a_node_that_is_met_and_only_waits_to_be_stable_is_spared():
    rules = [rule("a", onFailure="Replace", stableSeconds=3600)]
    assert chosen(rules, joined(*rules, reports={"a": "True"})) is None


def test_a_rule_without_the_rights_chooses_nothing():
    obstacles = {NO_REPLACE_RIGHTS.key(REPLACING): "delete nodes"}
    assert chosen([REPLACING], HELD, obstacles=obstacles) is None


def test_a_test_counts_only_with_a_verdict_on_the_template_as_it_is():
    rules, tests = [stored(burn_in_doc("a", onFailure="Replace"))], TestNamespace()
    template = Template.decode(msgspec.json.encode(template_doc()))
    tests.templates[template.key] = template

    def after(failure):
        state = HELD.record.state(gate("a"))
        gates = {gate("a"): Failed(state.hold, failure) if failure else state}
        return chosen(rules, with_record(HELD, gates=gates), tests={"tests": tests})

    assert after(Failure(1, template=template.spec_hash)) == ("a", "TestFailed")
    assert after(Failure(1, template="an earlier one")) is None
    assert after(None) is None


@pytest.mark.parametrize(
    ("a", "b", "payer"),
    [
        (Allowance(0, 0), Allowance(1, 0), "b"),
        (Allowance(0, 0, (Replaced(uid="uid-n"),)), Allowance(3, 0), "a"),
    ],
)
def test_of_two_rules_only_one_pays(a, b, payer):
    rules = [
        replace(rule(name, onFailure="Replace"), status=StoredStatus(allowance=allowance))
        for name, allowance in (("a", a), ("b", b))
    ]
    assert chosen(rules, joined(*rules)) == (payer, "Overdue")


def test_the_allowance_is_at_most_three_and_remembers_ten_nodes():
    allowance = Allowance().at(1)
    for number in range(12):
        allowance = allowance.given_back(5).spent_on(Replaced(uid=str(number)))
    assert (allowance.at(1).left, allowance.at(2).left) == (2, 3)
    assert [each.uid for each in allowance.at(2).nodes] == [str(n) for n in range(2, 12)]


@pytest.mark.parametrize(
    ("tolerations", "made", "labels", "is_a_sign"),
    [
        ([], NOW + 5, {}, True),
        ([toleration("other")], NOW + 5, {}, True),
        ([WILDCARD], NOW - 5, {}, True),
        ([toleration("a")], NOW + 5, {}, False),
        ([], NOW - 5, {names.TEST_LABEL: "a"}, False),
    ],
)
def test_which_pods_show_that_a_node_has_worked(tolerations, made, labels, is_a_sign):
    pod = pod_doc("p", *tolerations)
    pod["metadata"] |= {"creationTimestamp": timestamp(made), "labels": labels}
    found = replacement.signs_of_work(HELD, [decode_pod(msgspec.json.encode(pod))])
    assert found == ["default/p"] * is_a_sign


def test_only_a_new_node_gives_a_replacement_back_and_only_once():
    passed = with_record(HELD, passed={gate("a"): "1"})
    assert replacement.newly_passed(HELD, passed) == {gate("a")}
    assert replacement.newly_passed(passed, passed) == set()
    assert replacement.newly_passed(with_record(HELD, born=None), passed) == set()


@pytest.mark.parametrize(
    ("dry_run", "start"), [(False, 'rule "a" will'), (True, 'without dryRun, rule "a" would')]
)
def test_the_preview_names_the_nodes_that_would_be_replaced(dry_run, start):
    changed = rule("a", onFailure="Replace", dryRun=dry_run)
    nodes = [HELD, with_record(joined(REPLACING, name="worked"), born=None)]
    preview = Preview(snapshot_of(graph(changed.enforced()), nodes), changed, LATE)
    list(preview.steps())
    (said,) = (each for each in preview.warnings(exact=True) if "replace" in each)
    assert said.startswith(start) and "up to 1 new node," in said and said.endswith(": n.")


@pytest.mark.parametrize("spec", [{}, {"effect": "PreferNoSchedule"}, {"onDeadline": "Release"}])
def test_a_rule_that_could_never_replace_is_warned_of(spec):
    written = rule("a", onFailure="Replace", **spec)
    assert len(list(cautions(written, graph(written)))) == len(spec)


class WorldWithBackups(World):
    """It also knows the truth, which is whether the machine has ever been open."""

    MISHAPS = ("back up", "restore", "lose the record", "lift the taints by hand")

    def __init__(self, rules_come_first):
        super().__init__({"onFailure": "Replace"}, rules_come_first)
        self.backup, self._on_write = self.node, self._note_work
        self._note_work(self.machines["n"], None)

    @staticmethod
    def _note_work(machine, old):
        machine.has_worked |= machine.open

    def _happen(self, event):
        match event:
            case "back up":
                # Without a record it comes back as a new Node, which only its pods give away.
                self.backup = self.backup if self.node.record == NO_RECORD else self.node
            case "restore":
                self.advance(REQUEST_SECONDS)
                self.machines["n"].node = self.create(self.backup)
                if self.planner:
                    self.planner.forget("n")
            case "lose the record":
                self.store("n", replace(self.node, record=NO_RECORD))
            case "lift the taints by hand":
                self.store("n", self.node.without_taint(gate("a"), gate("b")))
            case _:
                super()._happen(event)

    @property
    def is_chosen(self):
        snapshot = self.snapshot()
        verdicts = verdicts_of(self.graph, self.node, snapshot.observe(self.now))
        return replacement.request_for(snapshot, self.node, verdicts) is not None


def test_no_history_has_a_node_chosen_that_was_ever_open():
    events, times_chosen, times_spared = (*EVENTS, *WorldWithBackups.MISHAPS * 2), 0, 0
    for seed in range(300):
        chance, history = random.Random(seed), []
        world = WorldWithBackups(rules_come_first=seed % 5 > 0)
        for _ in range(10):
            history.append(chance.choice([each for each in events if world.allows(each)]))
            world = world.after(history[-1])
            later = world.after("wait long")
            has_worked = later.machines["n"].has_worked
            assert not (has_worked and (world.is_chosen or later.is_chosen)), (seed, history)
            times_chosen += later.is_chosen
            times_spared += has_worked and names.OVERDUE_LABEL in later.node.labels
    assert min(times_chosen, times_spared) > 100
