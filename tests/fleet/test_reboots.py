"""Reboots and faults that roll over a whole fleet."""

import pytest
from msgspec.structs import replace

from tests.builders import gate, rule
from tests.fleet.model import closed, wait, working
from webhook.gates.backstop import Policy
from webhook.objects.stored_record import read_record
from webhook.reports.explanation import explanation

A, B = gate("a"), gate("b")
ONCE = {"enforcementMode": "bootstrap-only"}


def reboot(model, name, noticed=True, **changes):
    model.advance(1)
    if noticed:
        model.lose_contact(name)
    model.store(name, replace(model.machines[name].node, boot_id=str(model.now), **changes))
    if noticed:
        model.report(name, Ready="True")
    model.settle()


def needing(resource, **spec):
    return rule("a", conditions=None, allocatable={resource: "1"}, existingNodes="Skip", **spec)


@pytest.mark.parametrize("mode", [{}, ONCE])
@pytest.mark.parametrize(
    ("first", "most"), [("gpus", 0), ("gpu", 5)], ids=["at first", "by an edit"]
)
def test_a_typo_does_not_spread_through_rolling_reboots(mode, first, most):
    model = working(20, needing(first, **mode))
    model.write_rule("a", needing("gpus", **mode))
    for name in model.machines:
        reboot(model, name)
    assert bool(most) <= len(closed(wait(model, 700))) <= most


@pytest.mark.parametrize("mode", [{}, ONCE])
def test_a_kernel_that_breaks_the_driver_closes_every_node_that_boots_it(mode):
    model = working(20, needing("gpu", **mode))
    # The nodes meet this edit, with or without a mark. Fields that decide nothing may change too.
    edited = {"conditions": None, "allocatable": {"gpu": "500m"}, **mode}
    model.write_rule("a", rule("a", **edited))
    model.settle()
    helper = [{"namespace": "agents", "name": "x", "require": "Never"}]
    for number, name in enumerate(model.machines):
        model.write_rule("a", rule("a", **edited, daemonSets=helper, deadlineSeconds=number + 1))
        reboot(model, name, allocatable={})
    assert len(closed(model)) == 20


@pytest.mark.parametrize("passed", [f'"passed":["{A}"],', ""])
def test_a_reboot_during_the_upgrade_still_closes_the_gate(passed):
    model = working(8, rule("a", agents=["x"]))
    model.planner = None
    for name, each in model.machines.items():
        record = read_record(f'{{{passed}"boot":"0","machine":"{name}/{name}"}}')
        model.store(name, replace(each.node, record=record))
        reboot(model, name)
    model.start()
    assert len(closed(wait(model, 1))) == 8


def test_reboots_that_nodes_have_long_been_working_since_close_gates_within_the_budget():
    model = working(8, rule("a", agents=["x"], **ONCE))
    model.planner = None
    for name in model.machines:
        reboot(model, name, noticed=False)
    model.start()
    assert len(closed(wait(model, 1))) == 2
    assert closed(wait(model, 31)) == []


@pytest.mark.parametrize(("reported", "held"), [(True, []), (False, ["n00"])])
def test_a_report_from_after_the_boot_counts_whenever_we_see_it(reported, held):
    model = working(1, rule("a", recheckAfter=["Reboot"]))
    model.planner = None
    reboot(model, "n00")
    model.advance(5)
    model.report("n00", **({"a": "True"} if reported else {}))
    model.start()
    assert closed(wait(model, 60)) == held


@pytest.mark.parametrize(("effect", "most"), [("NoSchedule", 8), ("NoExecute", 2)])
@pytest.mark.parametrize("says", [{"a": "False"}, {}], ids=["sick", "only the old report"])
def test_a_new_machine_joins_and_is_evicted_only_within_the_budget(effect, most, says):
    model = working(8, rule("a", effect=effect, **ONCE))
    for name in model.machines:
        reboot(model, name, machine_id="new")
        model.report(name, **says)
    nodes = [each.node for each in wait(model, 1).machines.values()]
    assert len(closed(model, gate("a", effect))) == most
    assert [(each.marks, each.record.passed) for each in nodes] == [({}, {})] * 8


def test_every_node_that_a_bad_driver_reached_owes_its_test():
    model = working(
        11, rule("a", maxDisrupted=3), rule("b", "a", recheckAfter=["Recovery"], **ONCE)
    )
    for said in ({"a": "False"}, {"a": "True", "b": "False"}):
        for name in model.machines:
            model.report(name, **said)
            wait(model, 1)
    states = model.planner.counts.by_rule["b"]
    assert (closed(model), states["Active"], states["Deferred"]) == ([], 3, 8)
    snapshot = model.snapshot()
    report = explanation(snapshot, model.machines["n10"].node, Policy.OFF, fleet=snapshot)
    assert report.root_cause == "b: the places in the budget are taken by n00, n01, n02"
    tested = set()
    for _ in range(4):
        tested.update(testing := closed(model, B))
        for name in testing:
            model.report(name, b="True")
        wait(model, 1)
    assert (len(tested), closed(model, B)) == (11, [])
