"""The three promises, and that every node can finish, under any run of ordinary events."""

import copy
import itertools
import math
import sys

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    run_state_machine_as_test,
)
from hypothesis.stateful import rule as step
from msgspec.structs import replace

from tests.builders import NOW, rule_doc
from tests.fleet.model import Model
from webhook.gates.situation import Situation
from webhook.objects import names
from webhook.objects.taints import Taint, evicts
from webhook.objects.wire import timestamp
from webhook.rules.rule import Rule

RULES = "abc"
POOLS = st.sampled_from(["one", "one", "one", "two"])
SIGNALS = {
    "condition": {},
    "fresh condition": {
        "conditions": [{"type": "fresh", "requiredStatus": "True", "maxAgeSeconds": 900}]
    },
    "pod": {"agents": ["x"]},
    "allocatable": {"conditions": None, "allocatable": {"gpu": "1"}},
    "csi": {"conditions": None, "csiDrivers": ["d"]},
    "taint": {"conditions": None, "absentTaints": ["theirs"]},
}
THEIRS = "theirs:PreferNoSchedule"
EDITS = {
    "suspend": st.sampled_from([False, False, True]),
    "dryRun": st.sampled_from([False, False, True]),
    "nodeSelector": st.sampled_from(
        [{"matchLabels": {"pool": "one"}}, {"matchLabels": {"pool": "two"}}, {}]
    ),
    "maxDisrupted": st.sampled_from([None, None, 1, "50%"]),
    "deadlineSeconds": st.sampled_from([5, 10**6]),
    "gracePeriodSeconds": st.sampled_from([0, 30]),
    "stableSeconds": st.sampled_from([0, 10]),
    "existingNodes": st.sampled_from(["Check", "Skip"]),
    "recheckAfter": st.sampled_from([[], ["Reboot"], ["Reboot", "Recovery"]]),
    "cordon": st.booleans(),
}
some_node = st.integers(0, 99)


def governs(rule, node):
    spec = rule.spec
    return not (spec.suspend or spec.dry_run) and spec.node_selector.matches(node.labels)


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model, self.signals, self.documents = Model(self.written), {}, {}

    def is_met(self, name, machine):
        """By what the agents did, and not by the code under test."""
        status = machine.statuses.get("fresh" if self.signals[name] == "fresh condition" else name)
        return {
            "pod": bool(machine.pod and machine.pod.ready),
            "allocatable": "gpu" in machine.node.allocatable,
            "csi": machine.csi,
            "taint": THEIRS not in machine.node.taints,
        }.get(self.signals[name], bool(status and status[0] == "True"))

    def written(self, machine, old):
        new, rules = machine.node, self.model.rules.values()
        machine.owes = {
            each.name
            for each in rules
            if each.name in machine.owes
            and governs(each, new)
            and not self.is_met(each.name, machine)
        }
        machine.taken_out &= new.taints.keys()
        if machine.open:
            assert not machine.owes, f"{new.name} takes work before it has met {machine.owes}"
            machine.has_worked = True
        for rule in rules:
            if machine.has_worked and rule.gate in new.taints.keys() - old.taints.keys():
                self.check_budget(rule, machine)
        assert new.unschedulable <= bool(machine.taken_out), "a cordon outside any budget"

    def check_budget(self, rule, machine):
        upstream = {self.model.rules[name].gate for name in rule.dependencies}
        upstream |= {
            self.model.rules[n].gate
            for d in rule.dependencies
            for n in self.model.rules[d].dependencies
        }
        recovering = "Recovery" in rule.rechecks and upstream & machine.taken_out
        if (rule.gate in machine.excused or recovering) and not evicts(rule.gate):
            return
        machine.taken_out.add(rule.gate)
        machines = self.model.machines.values()
        governed = [each for each in machines if governs(rule, each.node)]
        if limit := rule.spec.max_disrupted:
            budget = 1 if limit == 1 else math.ceil(len(governed) / 2)
            assert sum(rule.gate in each.taken_out for each in governed) <= budget, "over budget"
            return
        for other in self.model.rules.values():
            if other.spec.max_disrupted is None and governs(other, machine.node):
                nodes = [each for each in machines if governs(other, each.node)]
                share = math.ceil(sum(each.node.ready or each is machine for each in nodes) / 4)
                assert sum(bool(each.taken_out) for each in nodes) <= share, "over a shared budget"

    def pick(self, number):
        return sorted(self.model.machines)[number % len(self.model.machines)]

    def settle(self):
        self.model.settle()
        if self.model.planner:
            for machine in self.model.machines.values():
                machine.excused &= machine.node.record.held.keys() - machine.node.taints.keys()

    def store_rule(self, name):
        document = self.documents[name]
        self.model.write_rule(name, Rule.parse(document))
        for machine in self.model.machines.values():
            if not machine.has_worked and governs(self.model.rules[name], machine.node):
                machine.owes.add(name)
            self.written(machine, machine.node)
        self.settle()

    @initialize(count=st.integers(0, 6))
    def fleet(self, count):
        self.register("one", count)

    @step(pool=POOLS, count=st.integers(1, 4))
    def register(self, pool, count):
        for _ in range(min(count, 10 - len(self.model.machines))):
            self.model.register(name := f"n{len(self.model.machines)}", pool)
            machine = self.model.machines[name]
            machine.owes = {
                each.name for each in self.model.rules.values() if governs(each, machine.node)
            }
        self.settle()

    @precondition(lambda self: self.model.planner and len(self.model.rules) < len(RULES))
    @step(
        signal=st.sampled_from(list(SIGNALS)),
        effect=st.sampled_from(["NoSchedule", "NoExecute"]),
        mode=st.sampled_from(["continuous", "bootstrap-only"]),
        chained=st.booleans(),
        fields=st.fixed_dictionaries({}, optional=EDITS),
    )
    def create_rule(self, signal, effect, mode, chained, fields):
        name = min(set(RULES) - self.model.rules.keys())
        after = [each for each in self.model.rules if each < name and chained]
        spec = {
            "select": {"pool": "one"},
            "effect": effect,
            "enforcementMode": mode,
            **SIGNALS[signal],
            **fields,
        }
        self.signals[name], self.documents[name] = signal, rule_doc(name, *after, **spec)
        self.documents[name]["metadata"] |= {
            "uid": f"{name}-{len(self.model.gone)}-{signal}-{self.model.now}",
            "creationTimestamp": timestamp(self.model.now),
        }
        self.store_rule(name)

    @precondition(lambda self: self.model.planner and self.model.rules)
    @step(data=st.data(), key=st.sampled_from(["suspend", "dryRun", "nodeSelector", *EDITS]))
    def edit_rule(self, data, key):
        name = data.draw(st.sampled_from(sorted(self.model.rules)))
        self.documents[name]["spec"][key] = data.draw(EDITS[key])
        self.store_rule(name)

    @precondition(lambda self: self.model.planner and self.model.rules)
    @step()
    def delete_the_last_rule(self):
        name = max(self.model.rules)
        metadata = {
            **self.documents[name]["metadata"],
            "deletionTimestamp": timestamp(NOW),
            "finalizers": [names.FINALIZER],
        }
        for machine in self.model.machines.values():
            machine.owes.discard(name)
        self.model.write_rule(name, Rule.parse({**self.documents[name], "metadata": metadata}))
        self.settle()
        self.model.write_rule(name, None)
        self.settle()

    @step(seconds=st.sampled_from([1, 6, 31, 301, 601]))
    def advance_time(self, seconds):
        self.model.advance(seconds)
        self.settle()

    def act(self, name, what, well):
        machine = self.model.machines[name]
        if what == "pod":
            self.model.run_pod(name, well)
        machine.csi = well if what == "csi" else machine.csi
        if what == "allocatable":
            self.model.store(name, replace(machine.node, allocatable={"gpu": "1"} if well else {}))
        elif what == "taint":
            theirs = {} if well else {THEIRS: Taint("theirs", effect="PreferNoSchedule")}
            self.model.store(
                name,
                replace(machine.node, taints=machine.node.without_taint(THEIRS).taints | theirs),
            )
        else:
            self.model.report(name, **({} if what in SIGNALS else {what: str(well)}))

    @precondition(lambda self: self.model.machines)
    @step(
        numbers=st.lists(some_node, min_size=1, max_size=8),
        what=st.sampled_from([*RULES, "fresh", "pod", "allocatable", "csi", "taint"]),
        well=st.booleans(),
    )
    def agents_report(self, numbers, what, well):
        for number in numbers:
            self.act(self.pick(number), what, well)
        self.settle()

    @precondition(lambda self: self.model.machines)
    @step(numbers=st.lists(some_node, min_size=1, max_size=8), pool=POOLS)
    def relabel(self, numbers, pool):
        for name in map(self.pick, numbers):
            machine, rules = self.model.machines[name], self.model.rules.values()
            if self.model.now - machine.node.created <= 600:
                machine.excused |= {each.gate for each in rules if not governs(each, machine.node)}
            self.model.relabel(name, pool)
            self.settle()

    @precondition(lambda self: self.model.machines)
    @step(number=some_node, noticed=st.booleans())
    def reboot(self, number, noticed):
        model, machine = self.model, self.model.machines[name := self.pick(number)]
        model.advance(1)
        if noticed:
            model.lose_contact(name)
            self.settle()
        # Its agents are down, and the kubelet says so.
        model.run_pod(name, False)
        machine.csi = False
        rechecking = [each for each in model.rules.values() if "Reboot" in each.rechecks]
        machine.excused |= {each.gate for each in rechecking}
        if noticed and machine.node.record.boot:
            proven = (each for each in rechecking if each.gate in machine.node.record.passed)
            machine.owes |= {each.name for each in proven if not evicts(each.gate)}
        model.store(name, replace(machine.node, boot_id=str(model.now), allocatable={}))
        if noticed:
            model.advance(1)
            model.report(name, Ready="True")
        self.settle()

    @precondition(lambda self: self.model.machines)
    @step(numbers=st.lists(some_node, min_size=1, max_size=4))
    def cut_off_for_a_while(self, numbers):
        for status in ("Unknown", "True"):
            for name in map(self.pick, numbers):
                self.model.report(name, Ready=status)
                self.settle()

    @precondition(lambda self: self.model.planner and self.model.machines)
    @step()
    def restore_from_a_backup(self):
        """A node with no record cannot be told from a new machine, and joins."""
        self.model.advance(61)
        for machine in self.model.machines.values():
            old = machine.node
            if old.record.machine:
                machine.node = self.model.create(old)
                self.written(machine, old)
        self.settle()

    @step(returns=st.booleans())
    def lose_the_leader(self, returns):
        self.model.planner = None
        if returns:
            self.model.start()
        self.settle()

    @invariant()
    def applying_the_same_manifest_changes_no_template(self):
        assert self.model.apply_template().tolerations == self.model.template.tolerations

    def teardown(self):
        if sys.exc_info()[0]:
            return
        self.model.start()
        for _ in range(2 * len(RULES) + 2):
            self.model.advance(40)
            for name, what in itertools.product(
                self.model.machines, [*RULES, "fresh", "pod", "allocatable", "csi", "taint"]
            ):
                self.act(name, what, True)
            self.settle()
        stuck = [
            each.node
            for each in self.model.machines.values()
            if not each.open or each.node.unschedulable
        ]
        assert stuck == []


def explore():
    """Shrinking a failing run takes minutes, so it is left to whoever looks into one."""
    overrides = {"phases": [Phase.generate], "report_multiple_bugs": False}
    run_state_machine_as_test(
        Promises, settings=settings(max_examples=150, stateful_step_count=30, **overrides)
    )


def test_the_promises_hold():
    explore()


def test_it_finds_the_fault_of_taking_a_young_node_under_an_older_rule_for_a_joining_one(
    monkeypatch,
):
    real = Situation.__init__

    def by_age(self, rule, waived, subject, upstream):
        node = subject.node
        young = (
            rule.created <= (node.created or math.inf)
            and subject.now - (node.created or math.inf) <= rule.spec.deadline_seconds
        )
        inferred = copy.copy(subject)
        inferred.unopened |= young and rule.gate not in node.record.passed
        real(self, rule, waived, inferred, upstream)

    monkeypatch.setattr(Situation, "__init__", by_age)
    with pytest.raises(AssertionError, match="budget"):
        explore()
