"""`test`: a pod from this template has run on the node, and exited with 0."""

import math
from collections.abc import Container, Iterator, Sequence
from typing import ClassVar

from msgspec.structs import replace

from webhook.messages.fault import Cause, Fault
from webhook.messages.wording import did_you_mean, duration, quoted
from webhook.objects import syntax
from webhook.objects.jobs import Attempt, Job, Template, digest
from webhook.objects.node import Node
from webhook.objects.states import TEST, Failure
from webhook.objects.wire import Wire
from webhook.signals.signal import SILENCE, Observations, Progress, Reading, RuleFacts, Signal

FAILED = Reading(False, (TEST,))


class Settings(Wire, frozen=True):
    namespace: str = ""
    pod_template: str = ""
    attempts: int = 1

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.pod_template}"


_NO_TEST = Settings()


class NodeTest(Signal, frozen=True):
    test: Settings = _NO_TEST

    default_grace: ClassVar[int] = 0

    @property
    def used(self) -> bool:
        return self.test is not _NO_TEST

    @property
    def terms(self) -> object:
        return self.test.key

    def faults(self, rule: RuleFacts) -> Iterator[Fault]:
        if not rule.bootstrap_only:
            cause = "a test ends, so it cannot keep watching a node"
            yield Fault("spec.test", cause, "Use enforcementMode: bootstrap-only.")
        if not (syntax.is_name(self.test.namespace) and syntax.is_name(self.test.pod_template)):
            advice = "Give its namespace and name as kubectl shows them."
            yield Fault("spec.test", f"{quoted(self.test.key)} cannot name a PodTemplate", advice)

    def summary(self) -> Iterator[str]:
        attempts = f", {self.test.attempts} attempts" if self.test.attempts > 1 else ""
        yield f"test {self.test.key}{attempts}"

    def template(self, seen: Observations) -> Template | None:
        known = seen.tests.get(self.test.namespace)
        return known.templates.get(self.test.key) if known else None

    def job_key(self, rule: str, node: Node, check: int) -> str:
        """The same for every leader, and another for each check and for each Node of one name."""
        stem = f"{rule}-{node.name}"[:40].replace(".", "-").rstrip("-")
        return f"{self.test.namespace}/{stem}-{digest((rule, self.test.key, node.uid, check))}"

    def run(self, key: str, seen: Observations) -> tuple[Job | None, tuple[Attempt, ...]]:
        known = seen.tests.get(self.test.namespace)
        job = known.jobs.get(key) if known else None
        return job, known.attempts.get(job.uid, ()) if known and job else ()

    def read(self, node: Node, seen: Observations, stale: Container[str]) -> Reading:
        """Before there is a Job."""
        return SILENCE if self.template(seen) else Reading(False, lacks_source=True)

    def after(
        self, others: Reading, key: str, node: Node, seen: Observations, deadline: int
    ) -> Reading:
        """What the rule's `others` signals and the Job of this `key` say together."""
        job, attempts = self.run(key, seen)
        if job is None and self.template(seen) is None:
            return replace(others, met=False, lacks_source=True)
        if any(each.exit_code == 0 for each in attempts):
            return replace(others, progress=Progress.PASSED)
        failed = [each for each in attempts if each.exit_code]
        hangs_at = min(
            (e.running_since + deadline for e in attempts if e.running_since), default=math.inf
        )
        if job and len(failed) > job.retries:
            ending = failed[-1].exit_code, failed[-1].message
            return replace(FAILED, failure=Failure(*ending, job.template, node.boot_id))
        if job and seen.now >= hangs_at:
            ending = None, f"still ran after {duration(deadline)}"
            return replace(FAILED, failure=Failure(*ending, job.template, node.boot_id))
        reports = (*others.reports, TEST) if failed else others.reports
        if hangs_at < math.inf:
            return Reading(False, reports, changes_at=hangs_at, progress=Progress.RUNNING)
        if not others.met:
            return replace(others, reports=reports)
        no_room = any(each.unschedulable for each in attempts)
        return replace(others, met=False, reports=reports, progress=Progress.DUE, no_room=no_room)

    def causes(self, node: Node, seen: Observations) -> Iterator[Cause]:
        if (known := seen.tests.get(self.test.namespace)) and not self.template(seen):
            others = (key.partition("/")[2] for key in known.templates)
            advice = (
                did_you_mean(self.test.pod_template, others) or "Create it, or correct the rule."
            )
            yield Cause(f"PodTemplate {self.test.key} does not exist", advice)

    def doubts(self, nodes: Sequence[Node], seen: Observations) -> Iterator[Cause]:
        return self.causes(Node(""), seen)

    def job_causes(self, key: str, seen: Observations) -> Iterator[Cause]:
        """How the test stands, while it has no verdict."""
        job, attempts = self.run(key, seen)
        namespace, _, name = key.partition("/")
        describe = f"kubectl -n {namespace} describe"
        for each in attempts:
            pod = each.key.partition("/")[2]
            if each.running_since:
                text = f"the test has run for {duration(seen.now - each.running_since)}"
                yield Cause(text, f"kubectl -n {namespace} logs -f {pod}", "the test is running")
            elif each.exit_code:
                yield Cause(f"an attempt exited with code {each.exit_code}: {each.message}")
            else:
                text = f"the test has not run: pod {each.key} {each.message}"
                yield Cause(
                    text, f"{describe} pod {pod}", f"the test has not run: its pod {each.message}"
                )
        if job and job.ended is not None:
            yield Cause("its Job ended with no verdict, and will be made again")
        elif job and not attempts:
            yield Cause(
                f"Job {key} has no pod", f"{describe} job {name}", "the test's Job has no pod"
            )
        elif not job:
            advice = "If this lasts, check the leader with: kubectl readiness status"
            yield Cause("the test's Job has yet to be made", advice)
