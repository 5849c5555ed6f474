"""Every history of `world`, up to a length, against the five laws of docs/architecture.md.

What is true, and what is owed, is worked out here from the events and the taints alone.
"""

import os
from dataclasses import dataclass, replace

import pytest

from tests.fleet.world import EVENTS, GATES, World
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.reports.timeline import node_timeline

LENGTH = int(os.environ.get("READINESS_HISTORY", "4"))
SETTINGS = {"defaults": {}, "lenient": {"existingNodes": "Skip", "onDeadline": "Release"}}
STARTS = {
    "joining": (True, ()),
    "passed": (True, ("a is well", "b is well")),
    "sick": (True, ("a is well", "b is well", "a is sick", "wait long")),
    "sick and in service": (
        True,
        ("a is well", "b is well", "fill the budget", "a is sick", "wait long"),
    ),
    "there before the rules": (False, ()),
}


@dataclass(frozen=True)
class Truth:
    """About one gate."""

    said: str = "silent"
    fresh: bool = True
    """Whether that was said in this boot, and since the last test was called for."""
    met_as: frozenset = frozenset()
    """The spellings of the rule that the node has ever met."""
    passed_as: str = ""
    """The spelling under which the leader last saw it through the gate."""
    owes: bool = False
    owes_a_test: bool = False
    overdue: bool = False
    released: bool = False
    must_close: bool = False
    """It has rebooted, and the leader has yet to act on that."""
    rebooted: bool = False


class Step:
    """One event, at one gate."""

    def __init__(self, name, event, before, after):
        self.name, self.event, self.before, self.after = name, event, before, after
        self.gate, on = GATES[name], after.switches
        self.leader, self.room = "lose the leader" not in on, "fill the budget" not in on
        self.spelling = "wrong" if name == "a" and "misspell a" in on else "right"
        self.waived = not on.isdisjoint({"exempt", f"waive {name}", f"suspend {name}"})
        self.has_source = not (name == "a" and "delete the DaemonSet" in on)
        self.was_held, self.held = (self.gate in each.node.taints for each in (before, after))

    def is_met(self, truth):
        return truth.fresh and self.looks_met(truth)

    def looks_met(self, truth):
        """A node that owes no check is taken at its last word."""
        is_trusted = truth.fresh or not truth.owes
        return truth.said == "well" and self.spelling == "right" and is_trusted

    def cause(self, world):
        hold = world.record["held"][self.gate]
        return "Joining" if hold.get("joining") else hold["cause"]


def happened(truth, step):
    """What the event itself changes."""
    event, is_pod = step.event, step.name == "a"
    if event.startswith(f"{step.name} is"):
        truth = replace(truth, said=event.split()[-1], fresh=True)
    elif is_pod and event == "delete the DaemonSet":
        truth = replace(truth, said="silent")
    elif event.startswith("reboot"):
        said = "sick" if is_pod and event == "reboot" and truth.said == "well" else truth.said
        seen_in_time = step.leader or event == "reboot"
        proven = truth.passed_as == step.spelling
        must_close = truth.must_close or (proven and seen_in_time and not step.waived)
        truth = replace(truth, said=said, fresh=False, rebooted=True, must_close=must_close)
        truth = replace(truth, owes=truth.owes or proven)
    elif event == "wait long":
        # By now the kubelet would have said so, were the pod not Ready.
        corrected = is_pod and step.after.node.ready
        truth = replace(truth, fresh=truth.fresh or corrected, overdue=step.was_held or step.held)
    met_as = truth.met_as | {step.spelling} if step.looks_met(truth) else truth.met_as
    return replace(truth, met_as=met_as)


def may_be_released(truth, step):
    if dict(step.after.settings).get("onDeadline") != "Release":
        return False
    return truth.overdue and step.was_held and step.cause(step.before) in ("Joining", "Recheck")


def only_evidence_passes(truth, step):
    def passes(world):
        marked = step.name == "b" and bool(world.node.marks)
        return marked or step.gate in world.record.get("passed", ())

    assert passes(step.before) or not passes(step.after) or step.looks_met(truth), "law 1"
    timeline = node_timeline(step.after.graph, step.after.node)
    if timeline.finished and timeline.turns:
        assert truth.met_as, "law 1: timeline calls it a pass"


def no_debt_is_forgotten(truth, step):
    may_begin = step.room and step.has_source and step.after.node.ready and not step.waived
    if may_begin and not step.held and not may_be_released(truth, step):
        assert not truth.owes or step.is_met(truth), "law 2"


def no_work_before_readiness(truth, step):
    if step.before.node.unopened and not (step.held or step.waived or step.name == "b"):
        assert step.is_met(truth) or truth.released or may_be_released(truth, step), "opened unmet"


def no_test_is_forgotten(truth, step, upstream_is_settled):
    if step.room and upstream_is_settled and not step.waived:
        assert step.held or not truth.owes_a_test, "law 2: no test after a fault"


def a_hold_lasts(truth, step):
    if step.was_held and step.held:
        assert step.cause(step.before) == step.cause(step.after), "law 3: its cause"
        if step.name == "a":
            assert step.before.node.unschedulable == step.after.node.unschedulable, "law 3: cordon"
    elif step.was_held:
        assert step.is_met(truth) or step.waived or may_be_released(truth, step), "law 3"


def a_reboot_closes_only_what_was_proven(truth, step, follows_a_fault):
    if step.held and not (step.was_held or step.room or follows_a_fault):
        never_open = step.before.node.unopened
        assert never_open or (truth.rebooted and step.spelling in truth.met_as), "law 4"
    if truth.must_close and step.has_source and not step.waived:
        assert step.held or step.is_met(truth), "law 4: left open after a reboot"


def commands_agree(step):
    world = step.after
    verdicts = evaluate(world.graph, world.node, world.snapshot().observe(world.now), no_room)
    assert verdicts[step.gate].tainted == step.held, "law 5"


def learnt(truth, step):
    """What follows from the taint that the leader has left."""
    truth = replace(truth, must_close=False, rebooted=False, overdue=truth.overdue and step.held)
    if step.held:
        fresh = truth.fresh and (step.was_held or not truth.owes_a_test)
        return replace(truth, owes=True, owes_a_test=False, fresh=fresh)
    if step.is_met(truth) and not step.waived and not truth.owes_a_test:
        return replace(truth, owes=False, released=False, passed_as=step.spelling)
    return truth


def has_outlasted_its_grace(truth, step):
    was_there = step.before.switches == step.after.switches and step.leader
    is_judged = step.has_source and step.after.node.ready and truth.passed_as and not truth.released
    return bool(step.event == "wait long" and was_there and is_judged and not step.is_met(truth))


def checked(truths, event, before, after):
    """The truths after the event, once each law has been checked against them."""
    steps = [Step(name, event, before, after) for name in GATES]
    a, b = (happened(truth, step) for truth, step in zip(truths, steps, strict=True))
    at_a, at_b = steps
    if not at_a.leader:
        return a, b
    is_at_fault = at_a.held and at_a.cause(after) in ("Failure", "Silence")
    if not (at_a.was_held or a.owes) and has_outlasted_its_grace(a, at_a) and a.fresh:
        a = replace(a, owes=True)
        b = replace(b, owes_a_test=b.owes_a_test or not (at_a.waived or at_b.was_held))
    a_is_settled, results = at_a.held or at_a.waived or at_a.is_met(a), []
    for truth, step in zip((a, b), steps, strict=True):
        only_evidence_passes(truth, step)
        if step is at_a or (a_is_settled and not truth.owes_a_test):
            no_debt_is_forgotten(truth, step)
        no_work_before_readiness(truth, step)
        a_hold_lasts(truth, step)
        a_reboot_closes_only_what_was_proven(truth, step, step is at_b and is_at_fault)
        commands_agree(step)
        released = may_be_released(truth, step) and not (step.held or step.waived)
        results.append(
            learnt(replace(truth, owes=False, released=True) if released else truth, step)
        )
    no_test_is_forgotten(b, at_b, is_at_fault or at_a.is_met(a))
    return tuple(results)


def walk(world, truths, prelude, events, checked):
    """Breadth first. Two histories that lead to the same place are followed once."""
    for event in prelude:
        if world.allows(event):
            before, world = world, world.after(event)
            truths = checked(truths, event, before, world)
    frontier, seen = [(prelude, world, truths)], set()
    for _ in range(LENGTH):
        reached = []
        for history, before, known in frontier:
            for event in filter(before.allows, events):
                try:
                    world = before.after(event)
                    truths = checked(known, event, before, world)
                except AssertionError as error:
                    error.add_note(f"after: {', '.join([*history, event])}")
                    raise
                if (key := (world.key, truths)) not in seen:
                    seen.add(key)
                    reached.append(((*history, event), world, truths))
        frontier = reached
    return len(seen)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_the_laws_hold_in_every_history(settings, start):
    rules_come_first, prelude = STARTS[start]
    world, truths = World(SETTINGS[settings], rules_come_first), (Truth(owes=rules_come_first),) * 2
    assert walk(world, truths, prelude, EVENTS, checked) > len(EVENTS) ** 2
