"""Admission without a cluster: what would become of some manifests, applied to an empty one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import NamedTuple

import msgspec

from webhook.agents.toleration_policy import Workload, review_workload
from webhook.messages.fault import Fault, Outcome
from webhook.messages.wording import did_you_mean, quoted
from webhook.objects import names, syntax
from webhook.objects.daemonset import DaemonSet
from webhook.objects.taints import Toleration
from webhook.objects.wire import Json, dig, without_nulls
from webhook.objects.workloads import POD_SPEC_PATHS
from webhook.offline.documents import Document, Place
from webhook.offline.schema import Schema, Violation
from webhook.offline.workloads import ReadWorkload, read_workload
from webhook.rule_warnings.misspellings import unknown_go_signals
from webhook.rule_warnings.review import rule_warnings
from webhook.rules import validation
from webhook.rules.graph import Graph
from webhook.rules.listings import resolved
from webhook.rules.policy import PolicySpec
from webhook.rules.rule import NO_SIGNAL, SIGNAL_FIELDS, Rule


class Finding(NamedTuple):
    place: Place
    refuses: bool
    message: str


class _ReadRule(NamedTuple):
    place: Place
    rule: Rule
    violations: list[Violation]


class Bundle:
    """The policy goes first, then the rules in the order given, then everything else."""

    def __init__(
        self,
        documents: Iterable[Document],
        schemas: Mapping[str, Schema],
        namespace: str,
        now: float,
    ) -> None:
        """Goes through `documents` once, and keeps of each only what it takes to judge it."""
        self._schemas = schemas
        self._findings: list[Finding] = []
        self._files: dict[str, int] = {}
        self._stored: dict[str, Place] = {}
        self._superseded: set[Place] = set()
        self.count = 0
        self.policy = PolicySpec()
        self.graph = Graph([], now)
        """Of the rules that would be admitted."""
        self.readable: dict[str, Rule] = {}
        """Those, and the ones that would be refused but can be drawn."""
        self.drawable = self.graph
        self.listed: dict[Place, DaemonSet] = {}
        """The DaemonSets that admitted rules list."""
        self._templates: set[str] = set()
        ours, workloads = [], []
        for document in documents:
            self.count += 1
            self._files.setdefault(document.place.file, len(self._files))
            if self._is_ours(document):
                ours.append(document)
            elif (document.content["apiVersion"], document.kind) in POD_SPEC_PATHS:
                workloads.append(read_workload(document, namespace))
            elif document.kind == "PodTemplate":
                within = dig(document.content, "metadata", "namespace") or namespace
                self._templates.add(f"{within}/{document.name}")
        self.daemon_sets = {
            each.key: each.daemon_set
            for each in workloads
            if isinstance(each.daemon_set, DaemonSet)
        }
        for document in (each for each in ours if each.kind == names.POLICY_KIND):
            self._admit_policy(document)
        rules = [self._read_rule(each) for each in ours if each.kind == names.RULE_KIND]
        self._admit_rules(rules, self.daemon_sets)
        self._listed_names = {key.partition("/")[2]: key for key in self.graph.listed_by}
        for workload in workloads:
            self._admit_workload(workload)

    @property
    def findings(self) -> list[Finding]:
        """In the order of the input."""
        current = (each for each in self._findings if each.place not in self._superseded)
        return sorted(current, key=lambda each: (self._files[each.place.file], each.place))

    def _note(self, place: Place, outcome: Outcome) -> None:
        self._findings += [Finding(place, True, str(each)) for each in outcome.faults]
        self._findings += [Finding(place, False, each) for each in outcome.warnings]

    def _is_ours(self, document: Document) -> bool:
        version, known = document.content["apiVersion"], document.kind in self._schemas
        if known and version == names.API_VERSION:
            return True
        if known or version.startswith(f"{names.GROUP}/"):
            fault = Fault(
                "",
                f"there is no kind {quoted(document.kind)} in {quoted(version)}",
                f"Use {' or '.join(self._schemas)} in {names.API_VERSION}.",
            )
            self._note(document.place, Outcome((fault,)))
        return False

    def _checked_spec(self, document: Document, subject: str) -> tuple[Json, list[Violation]]:
        """The spec without its faulty fields, so that the rest can be judged in the same run."""
        content = without_nulls(document.content)
        faults = self._schemas[document.kind].violations(content)
        if not syntax.is_name(document.name.rstrip("-")):
            advice = syntax.NAME_ADVICE
            faults.append(Violation(("metadata", "name"), "this is not a valid name", advice))
        self._note(document.place, Outcome(tuple(each.fault.of(subject) for each in faults)))
        for fault in faults:
            with suppress(LookupError, TypeError):
                parent = reduce(getitem, fault.path[:-1], content)
                if isinstance(parent, dict):
                    del parent[fault.path[-1]]
        return content.get("spec", {}), faults

    def _admit_policy(self, document: Document) -> None:
        spec, faults = self._checked_spec(document, "policy")
        if document.name != names.POLICY_NAME:
            cause = f'only the policy named "{names.POLICY_NAME}" is read'
            fault = Fault("metadata.name", cause, "Rename it.", "policy")
            self._note(document.place, Outcome((fault,)))
        with suppress(msgspec.ValidationError):  # The schema has reported it.
            policy = msgspec.convert(spec, PolicySpec)
            outcome = validation.validate_policy(policy, None, self.graph)
            self._note(document.place, outcome)
            if not (faults or outcome.faults) and document.name == names.POLICY_NAME:
                self.policy = policy

    def _read_rule(self, document: Document) -> _ReadRule:
        subject = validation.subject(document.name)
        spec, faults = self._checked_spec(document, subject)
        rule = Rule.parse({"metadata": {"name": document.name}, "spec": spec})
        # A rule as `kubectl get` prints it is there to be edited by a file that follows.
        if dig(document.content, "metadata", "uid"):
            self._stored[rule.name] = document.place
        elif stored := self._stored.pop(rule.name, None):
            self._superseded.add(stored)
        elif rule.name in self.readable:
            twice = f"{subject} is defined twice. This one is taken as an edit of the first."
            self._note(document.place, Outcome(warnings=(twice,)))
        if not rule.defects:
            self.readable[rule.name] = rule
        return _ReadRule(document.place, rule, faults)

    def _admit_rules(self, rules: list[_ReadRule], daemon_sets: Mapping[str, DaemonSet]) -> None:
        """Each is judged against those before it, and gets its warnings in view of them all."""
        admitted = self.graph
        whole = self.drawable = resolved(Graph(self.readable.values(), admitted.now), daemon_sets)
        for place, rule, violations in rules:
            after = admitted.with_rule(rule)
            outcome = validation.validate_rule(rule, admitted, after, self.policy)
            if not outcome.faults:
                admitted = after
                warnings = (*rule_warnings(rule, whole, whole, daemon_sets), *self._misspelt(rule))
                outcome = outcome._replace(warnings=(*outcome.warnings, *warnings))
            own = (each for each in outcome.faults if not _echoes(each, rule, violations))
            self._note(place, outcome._replace(faults=tuple(own)))
        self.graph = resolved(admitted, daemon_sets)

    def _misspelt(self, rule: Rule) -> Iterator[str]:
        """A template that is not in the files may well be in the cluster."""
        key = rule.test.test.key
        is_absent = rule.test.used and key not in self._templates
        if is_absent and (advice := did_you_mean(key, self._templates)):
            yield f"rule {quoted(rule.name)}: PodTemplate {key} is not in these files. {advice}"

    def _admit_workload(self, read: ReadWorkload) -> None:
        if read.key in self.daemon_sets:
            unknown = unknown_go_signals(self.drawable, self.daemon_sets[read.key])
            self._note(read.place, Outcome(warnings=tuple(unknown)))
        is_listed = read.key in self.graph.listed_by
        needed = read.daemon_set if is_listed and read.daemon_set else read.tolerations
        if isinstance(needed, str):
            subject = f"{read.kind} {quoted(read.name)}"
            self._note(
                read.place, Outcome((Fault("spec", needed, "Correct that field.", subject),))
            )
        elif isinstance(needed, DaemonSet):
            self.listed[read.place] = needed
        else:
            self._admit_unlisted(read, needed)

    def _admit_unlisted(self, read: ReadWorkload, added: tuple[Toleration, ...]) -> None:
        namesake = self._listed_names.get(read.name)
        if read.key and namesake and not read.names_its_namespace:
            warning = (
                f"DaemonSet {quoted(read.name)} has no namespace, so it is taken for {read.key} "
                f"and not for {namesake}, which a rule lists. Set one, or pass --namespace."
            )
            self._note(read.place, Outcome(warnings=(warning,)))
        workload = Workload(read.kind, read.namespace, read.name, list(added), read.key)
        policy = self.policy.tolerations
        outcome = review_workload(workload, self.graph, policy, names.NAMESPACE)
        self._note(read.place, outcome)


def _echoes(fault: Fault, rule: Rule, violations: list[Violation]) -> bool:
    """Whether `fault` arises only because a field that the schema refused was taken away."""
    removed = [each.path[:2] for each in violations if not each.unknown]
    bare = fault.of("")
    if bare == rule.unreadable:
        return bool(violations)
    if bare == NO_SIGNAL:
        return any(path == ("spec",) or path[-1] in SIGNAL_FIELDS for path in removed)
    return any(fault.field.startswith(".".join(map(str, path))) for path in removed)
