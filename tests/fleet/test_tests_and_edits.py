"""Tests meet edits of their rule, other rules at their gate, and Jobs that must be made again."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.builders import bootstrap_doc, burn_in_doc, stored, template_doc
from tests.fleet.model import Model, closed, wait
from webhook.agents import jobs
from webhook.fleet import replacement
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.objects.jobs import Attempt, Job, Template, TestNamespace

FAILS, PASSES, LOST = {"exit_code": 1}, {"exit_code": 0}, {"message": "was evicted"}


class Fleet(Model):
    def __init__(self, rule):
        self.tests = TestNamespace()
        super().__init__(lambda machine, old: None)
        self.write_template()
        self.apply(rule)
        self.register("n", "gpu")
        self.report("n", a="True")
        wait(self)

    def snapshot(self):
        return replace(super().snapshot(), tests={"tests": self.tests})

    def write_template(self, *name, **fields):
        template = Template.decode(msgspec.json.encode(template_doc(*name, **fields)))
        self.tests.templates[template.key] = template

    def apply(self, rule, seconds=3):
        self.write_rule(rule["metadata"]["name"], stored(rule))
        wait(self, seconds)

    @property
    def node(self):
        return self.machines["n"].node

    @property
    def verdicts(self):
        return evaluate(self.graph, self.node, self.snapshot().observe(self.now), no_room)

    @property
    def state(self):
        return next(iter(self.verdicts.values())).state

    def run(self, *attempts, ended=None):
        """Make the one Job that is due, and give it these attempts."""
        (make,) = jobs.to_make(
            self.graph, self.node, self.verdicts, self.snapshot().observe(self.now)
        )
        job = replace(
            Job.decode(msgspec.json.encode(make.document)), uid=str(self.now), ended=ended
        )
        self.tests.jobs[job.key], self._job = job, job
        self.goes_on(*attempts)

    def goes_on(self, *attempts):
        uid = self._job.uid
        self.tests.attempts[uid] = tuple(Attempt("", "1", uid, "n", **each) for each in attempts)
        wait(self)


def test_another_rule_at_the_gate_forges_no_pass():
    fleet = Fleet(burn_in_doc("a"))
    fleet.run(FAILS)
    fleet.apply(bootstrap_doc("other", key="a", priority=1))
    assert closed(fleet) == [] and not fleet.rules["a"].is_marked_on(fleet.node)


def test_a_test_that_takes_a_gate_over_leaves_working_nodes_alone():
    fleet = Fleet(bootstrap_doc("a"))
    fleet.apply(burn_in_doc("test", key="a", priority=1), seconds=700)
    assert closed(fleet) == []


def test_no_deadline_releases_a_node_whose_test_has_yet_to_run():
    fleet = Fleet(burn_in_doc("a", onDeadline="Release"))
    fleet.run(LOST)
    assert closed(wait(fleet, 700)) == ["n"]


def test_a_rule_that_loses_its_test_forgets_the_failure():
    fleet = Fleet(burn_in_doc("a"))
    fleet.run(FAILS)
    fleet.apply(bootstrap_doc("a", allocatable={"gpu": 1}, onDeadline="Release"), seconds=700)
    assert closed(fleet) == []


def test_a_pass_counts_only_for_the_template_that_the_rule_names():
    fleet = Fleet(burn_in_doc("a"))
    fleet.run({"running_since": fleet.now})
    fleet.write_template("other")
    fleet.apply(burn_in_doc("a", template="other"))
    fleet.goes_on(PASSES)
    assert closed(fleet) == ["n"]
    fleet.run(PASSES)
    assert closed(fleet) == []


@pytest.mark.parametrize(("is_mended", "state"), [(False, "Failed"), (True, "Active")])
def test_a_job_that_is_made_again_has_new_attempts_only_with_a_new_template(is_mended, state):
    fleet = Fleet(burn_in_doc("a", attempts=2))
    fleet.run(FAILS, LOST, ended=None if is_mended else fleet.now)
    if is_mended:
        fleet.write_template(image="example.com/mended")
    fleet.run(FAILS)
    assert fleet.state == state


def test_the_time_that_a_test_took_gets_no_node_replaced():
    needs = [{"type": "a", "requiredStatus": "True"}]
    fleet = wait(Fleet(burn_in_doc("a", onFailure="Replace", conditions=needs)), 300)
    fleet.run({"running_since": fleet.now})
    wait(fleet, 400).report("n", a="False")
    fleet.goes_on(PASSES)
    assert closed(fleet) == ["n"]
    assert replacement.request_for(fleet.snapshot(), fleet.node, fleet.verdicts) is None
