"""Every history of a node whose second gate runs a test, against the laws of docs/architecture.md.

The Jobs are those that the core asks for. What became of them is worked out from the events alone.
"""

import copy
import re
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cache

import msgspec
import pytest
from msgspec.structs import replace

from tests.builders import burn_in_doc, stored, template_doc
from tests.fleet.test_laws import walk
from tests.fleet.world import GATES, World, rules_for
from webhook.agents import jobs
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.gates.verdict import State
from webhook.objects import names
from webhook.objects.jobs import Attempt, Job, Template, TestNamespace
from webhook.operations import rechecks

ENDINGS = {"it passes": 0, "it fails": 1, "it is evicted": None}
COMMANDS = {"recheck": rechecks.requested, "cancel": rechecks.cancelled}
EVENTS = (
    *("it starts", *ENDINGS, *COMMANDS, "edit the template", "its Job is deleted"),
    *("a is well", "a is sick", "reboot unnoticed", "wait long"),
    *("waive b", "fill the budget", "lose the leader"),
)
SETTINGS = {"defaults": {}, "lenient": {"onDeadline": "Release", "attempts": 2}}
PASS = ("a is well", "it starts", "it passes")
FAIL = ("it starts", "it fails") * 2
STARTS = {
    "joining": (True, ("a is well",)),
    "passed": (True, PASS),
    "failed": (True, ("a is well", *FAIL)),
    "failed a recheck": (True, (*PASS, "recheck", *FAIL)),
    "there before the rules": (False, ("a is well",)),
}


@cache
def rules_with_a_test(switches, settings):
    budget = 0 if "fill the budget" in switches else None
    test = burn_in_doc("b", "a", maxDisrupted=budget, **dict(settings))
    return rules_for(switches, ()) | {"b": stored(test)}


@cache
def template(version):
    return Template.decode(msgspec.json.encode(template_doc(image=f"example.com/test:{version}")))


class WorldWithATest(World):
    rules_for = staticmethod(rules_with_a_test)
    version, made, job, attempts = 0, 0, None, ()

    def snapshot(self):
        known = TestNamespace()
        known.templates = {template(self.version).key: template(self.version)}
        if self.job:
            known.jobs, known.attempts = {self.job.key: self.job}, {self.job.uid: self.attempts}
        return replace(super().snapshot(), tests={"tests": known})

    @property
    def verdicts(self):
        return evaluate(self.graph, self.node, self.snapshot().observe(self.now), no_room)

    def _reconcile(self):
        wrote, seen = super()._reconcile(), self.snapshot().observe(self.now)
        if self.planner and not wrote:
            if (
                self.job
                and self.is_live
                and any(jobs.to_delete(self.graph, self.node, [self.job], seen))
            ):
                self.job, self.attempts, wrote = None, (), True
            for make in jobs.to_make(self.graph, self.node, self.verdicts, seen):
                self.job = Job.decode(msgspec.json.encode(make.document))
                self.made, self.attempts, wrote = self.made + 1, (), True
        return wrote

    @property
    def codes(self):
        return [each.exit_code for each in self.attempts if each.exit_code is not None]

    @property
    def is_live(self):
        return 0 not in self.codes and len(self.codes) < self.rules["b"].test.test.attempts

    @property
    def running(self):
        return next((each for each in self.attempts if each.running_since), None)

    @property
    def key(self):
        switches, text = super().key
        text = re.sub(r'"(template|inBoot)": "\w*"', "", text)
        is_current = self.job and self.job.template == template(self.version).spec_hash
        ran_long = self.running and self.now - self.running.running_since > 600
        return switches, text, is_current, tuple(self.codes), ran_long

    def allows(self, event):
        if event in ENDINGS or event == "it starts":
            return bool(self.job and self.is_live) and bool(self.running) == (event in ENDINGS)
        if event in COMMANDS:
            return COMMANDS[event](self.graph, self.rules["b"], self.node) is not self.node
        return super().allows(event) and (event != "its Job is deleted" or bool(self.job))

    def _happen(self, event):
        super()._happen(event)
        attempt = Attempt(str(self.now), "1", "", "n")
        if event == "it starts":
            self.attempts += (replace(attempt, running_since=self.now),)
        elif event in ENDINGS:
            self.attempts = (*self.attempts[:-1], replace(attempt, exit_code=ENDINGS[event]))
        elif event in COMMANDS:
            self.store("n", COMMANDS[event](self.graph, self.rules["b"], self.node))
        elif event == "edit the template":
            self.version += 1
        elif event == "its Job is deleted":
            self.job, self.attempts = None, ()


@dataclass(frozen=True)
class Truth:
    failed: bool = False
    """The leader has seen a verdict, and nothing has called for another."""
    has_failed_once: bool = False
    """It has seen an attempt fail, and no pass since."""
    calls: frozenset = frozenset()
    """What has happened since the last Job was made, that calls for another."""


RETESTS = {"recheck", "reboot unnoticed", "edit the template", "a is held"}


def checked(truth, event, before, after):
    gate, on = GATES["b"], after.switches
    was_held, held = (gate in each.node.taints for each in (before, after))
    calls = truth.calls | ({event} & {*RETESTS, "its Job is deleted"})
    calls |= {"a is held"} if GATES["a"] in after.node.taints else set()
    # A waiver ends the hold, and with it the Job that was under way.
    calls |= {"waive b"} if "waive b" in on and not truth.failed else set()
    if "lose the leader" in on:
        return changed(truth, calls=calls)
    is_new_job, waived = after.made > before.made, "waive b" in on
    assert not is_new_job or calls or not before.made, "a test ran twice"
    assert after.made <= before.made + 1, "a test ran twice"

    # What the leader has now seen of the Job that there was.
    last = copy.copy(before)
    last.planner = None
    last = last.after(event) if event in (*ENDINGS, "wait long", "its Job is deleted") else last
    hangs = last.running and last.now - last.running.running_since >= 600
    verdict = last.job and (hangs or not (last.is_live or 0 in last.codes))
    passes, retests = 0 in last.codes, bool(calls & RETESTS)
    is_failed = after.verdicts[gate].state is State.FAILED
    assert is_failed == (names.FAILED_LABEL in after.node.labels), "law 5"
    assert after.verdicts[gate].tainted == held, "law 5"
    assert not is_failed or verdict or truth.failed, "law 1: Failed with no verdict"
    if held and not retests and (truth.failed or (verdict and was_held)):
        assert is_failed, "law 3: a verdict was forgotten"
    if truth.failed and not waived and "fill the budget" not in on:
        assert held, "law 2: a failed node is in service"
    if was_held and not (held or waived or passes):
        assert not truth.has_failed_once, "law 3: opened after a failure"
        assert event == "cancel" or "recheck" in calls, "law 3"
    assert before.node.marks or not after.node.marks or passes, "law 1"
    if GATES["a"] not in after.node.taints:
        assert names.OVERDUE_LABEL not in after.node.labels, "blamed for a test that has not run"
    if not (truth.calls or before.made or was_held or event == "recheck"):
        assert not held, "law 4: a working node was tested unasked"

    failed = is_failed or (truth.failed and not retests)
    has_failed_once = is_failed or (truth.has_failed_once and not passes)
    has_failed_once |= held and was_held and any(last.codes) and not retests
    return Truth(failed, has_failed_once, frozenset() if is_new_job else frozenset(calls))


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_the_laws_hold_in_every_history(settings, start):
    rules_come_first, prelude = STARTS[start]
    world = WorldWithATest(SETTINGS[settings], rules_come_first)
    assert walk(world, Truth(), prelude, EVENTS, checked) > len(EVENTS)
