"""Histories that are longer, or have more nodes or other signals, than the walk covers."""

import pytest
from msgspec.structs import replace

from tests.builders import gate, rule
from tests.fleet.model import closed, cluster, wait, working
from webhook.fleet.preview import Preview
from webhook.objects.conditions import NodeConditions, Reported
from webhook.objects.record import NO_RECORD
from webhook.objects.taints import Taint
from webhook.operations import rechecks

A, B = gate("a"), gate("b")
ONCE = {"enforcementMode": "bootstrap-only"}


def test_a_new_node_does_not_open_while_a_gate_that_it_passed_is_unmet_again():
    model = cluster(rule("a", agents=["x"]), rule("b"))
    model.register("n", "gpu")
    model.run_pod("n", True)
    wait(model)
    model.run_pod("n", False)
    wait(model)
    model.report("n", b="True")
    assert not wait(model).machines["n"].open


def test_new_nodes_that_fail_before_they_ever_opened_need_no_budget():
    model = cluster(rule("a"), rule("b"))
    for name in (f"n{n}" for n in range(8)):
        model.register(name, "gpu")
    for said in ({"a": "True"}, {"a": "False"}, {"b": "True"}):
        for name in model.machines:
            model.report(name, **said)
        wait(model)
    assert len(closed(wait(model, 700))) == 8


def test_a_deferred_silent_node_that_then_reports_a_failure_is_taken_out():
    model = working(12, rule("a"))
    model.report("n00", a="Unknown")
    model.report("n01", a="Unknown")
    assert closed(wait(model)) == ["n00"]
    model.report("n01", a="False")
    assert closed(wait(model, 700)) == ["n00", "n01"]


def test_a_failure_from_long_ago_does_not_let_silent_nodes_out_together():
    model = working(12, rule("a", suspend=True))
    for said in ("False", "True", "Unknown"):
        for name in model.machines:
            model.report(name, a=said)
        wait(model, 700)
    model.write_rule("a", rule("a"))
    assert len(closed(wait(model))) == 1


def test_a_rule_with_its_own_budget_acts_on_its_own_failure_whatever_upstream_does():
    b = rule("b", "a", maxDisrupted="100%", recheckAfter=["Recovery"])
    model = working(4, rule("a"), b)
    model.report("n00", a="False")
    model.report("n01", a="False")
    assert closed(wait(model)) == ["n00"]
    model.report("n01", b="False")
    assert "n01" in closed(wait(model, 700), B)


def test_a_new_machines_report_counts_whenever_we_see_it():
    model = working(1, rule("a", **ONCE))
    model.advance(5)
    model.lose_contact("n00")
    model.advance(60)
    model.store("n00", replace(model.machines["n00"].node, machine_id="new", boot_id="1"))
    model.report("n00", Ready="True")
    model.advance(5)
    model.report("n00", a="True")
    assert closed(wait(model, 700)) == []


@pytest.mark.parametrize("time", ["1969-12-31T23:59:00Z", "2300-01-01T00:00:00Z"])
def test_a_kubelets_clock_cannot_make_our_record_unreadable(time):
    model = working(1, rule("a", recheckAfter=["Reboot"]))
    said = [Reported("Ready", "True", last_transition_time=time), Reported("a", "False")]
    node = model.machines["n00"].node
    model.store("n00", replace(node, conditions=NodeConditions.of(said, False)))
    assert A in wait(model).machines["n00"].node.record.held


def test_a_dry_runs_status_survives_the_deletion_of_another_rule():
    model = working(4, rule("a"), rule("b", dryRun=True))
    model.report("n00", b="False")
    wait(model).write_rule("a", None)
    assert model.planner.counts.budgets.would_grant(model.graph, "b") == 1


WHERE = [{"namespace": "agents", "name": "x", "require": "WhereItRuns"}]


def tainted(model, name, key, on=True):
    node, taint = model.machines[name].node, Taint(key, "", "NoSchedule")
    new = replace(node, taints=node.taints | {taint.gate: taint})
    model.store(name, new if on else node.without_taint(taint.gate))
    return wait(model)


def test_a_deadline_and_a_maintenance_taint_do_not_pass_a_gate():
    model = cluster(rule("a", conditions=None, daemonSets=WHERE, onDeadline="Release", **ONCE))
    model.register("n", "gpu")
    assert closed(tainted(wait(model), "n", "maintenance")) == ["n"]
    node = wait(model, 700).machines["n"].node
    assert not node.marks and A not in node.record.passed


def test_a_startup_taint_that_comes_back_ends_no_hold():
    model = cluster(rule("a", conditions=None, daemonSets=WHERE, **ONCE), rule("b"))
    model.register("n", "gpu")
    model.run_pod("n", False)
    machine, taint = model.machines["n"], Taint("startup", "", "NoSchedule")
    fresh = replace(machine.node, record=NO_RECORD, taints={taint.gate: taint}, created=None)
    machine.node = model.create(fresh)
    assert closed(tainted(wait(model), "n", "startup", on=False)) == ["n"]
    machine.pod = None
    assert closed(tainted(wait(model), "n", "startup")) == ["n"]


def test_cancelling_a_recheck_leaves_a_released_node_as_it_was():
    model = cluster(rule("a", onDeadline="Release", **ONCE))
    model.register("n", "gpu")
    node = wait(model, 700).machines["n"].node
    assert closed(wait(model, 700)) == []
    for change in (rechecks.requested, rechecks.cancelled):
        node = change(model.graph, model.graph.rules["a"], node)
    model.store("n", node)
    assert closed(wait(model, 700)) == []


def test_the_preview_of_resuming_a_rule_counts_as_the_leader_does():
    model = cluster(rule("a", suspend=True))
    for name in (f"n{n}" for n in range(20)):
        model.register(name, "gpu")
    wait(model, 700).write_rule("a", resumed := rule("a"))
    preview = Preview(model.snapshot(), resumed, model.now)
    list(preview.steps())
    assert f"taint {len(closed(wait(model)))} nodes" in next(preview.warnings(True))
