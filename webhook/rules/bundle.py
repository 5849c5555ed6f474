"""Admission without a cluster: what would become of some manifests, applied to an empty one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.rules import names, syntax, tolerations, validation, workloads
from webhook.rules.agents import DaemonSet
from webhook.rules.documents import Document, Place, without_nulls
from webhook.rules.graph import Graph
from webhook.rules.model import Rule
from webhook.rules.outcome import Outcome
from webhook.rules.policy import PolicySpec
from webhook.rules.schema import Fault, Schema
from webhook.rules.wire import Json, Meta, dig
from webhook.rules.wording import quoted


class Finding(NamedTuple):
    place: Place
    refuses: bool
    message: str


class _ReadRule(NamedTuple):
    place: Place
    rule: Rule
    faults: list[Fault]


class Bundle:
    """The policy goes first, then the rules in the order given, then everything else."""

    def __init__(
        self, documents: list[Document], schemas: Mapping[str, Schema], namespace: str, now: float
    ) -> None:
        self._schemas, self._namespace = schemas, namespace
        self._findings: dict[Place, list[Finding]] = {each.place: [] for each in documents}
        self.policy = PolicySpec()
        self.graph = Graph([], now)
        """Of the rules that would be admitted."""
        self.readable: dict[str, Rule] = {}
        """Those, and the ones that would be refused but can be drawn."""
        ours = [each for each in documents if self._is_ours(each)]
        for document in (each for each in ours if each.kind == names.POLICY_KIND):
            self._admit_policy(document)
        rules = [self._read_rule(each) for each in ours if each.kind == names.RULE_KIND]
        places = self._admit_rules(rules)
        expected = {each.rule.name for each in rules}
        for name, place in places.items():
            cautions = validation.cautions(self.graph.rules[name], self.graph, expected)
            self._note(place, Outcome(warnings=tuple(cautions)))
        self._listed_names = {key.partition("/")[2]: key for key in self.graph.listed_by}
        self.documents = [self._admit_workload(each) for each in documents]
        """As admission would leave them, but for the annotation that calls tolerations ours."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for found in self._findings.values() for finding in found]

    def _note(self, place: Place, outcome: Outcome) -> None:
        self._findings[place] += [Finding(place, True, each) for each in outcome.faults]
        self._findings[place] += [Finding(place, False, each) for each in outcome.warnings]

    def _is_ours(self, document: Document) -> bool:
        version, known = document.content["apiVersion"], document.kind in self._schemas
        if known and version == names.API_VERSION:
            return True
        if known or version.startswith(f"{names.GROUP}/"):
            fault = (
                f"there is no kind {quoted(document.kind)} in {quoted(version)}. "
                f"Use {' or '.join(self._schemas)} in {names.API_VERSION}."
            )
            self._note(document.place, Outcome((fault,)))
        return False

    def _checked_spec(self, document: Document, subject: str) -> tuple[Json, list[Fault]]:
        """The spec without its faulty fields, so that the rest can be judged in the same run."""
        content = without_nulls(document.content)
        faults = self._schemas[document.kind].faults(content)
        if not syntax.is_name(document.name.rstrip("-")):
            advice = 'Use at most 253 lower-case letters, digits, "-" and ".".'
            faults.append(Fault(("metadata", "name"), f"this is not a valid name. {advice}"))
        self._note(document.place, Outcome(tuple(f"{subject}: {each}" for each in faults)))
        for fault in faults:
            with suppress(LookupError, TypeError):
                parent = reduce(getitem, fault.path[:-1], content)
                if isinstance(parent, dict):
                    del parent[fault.path[-1]]
        return content.get("spec", {}), faults

    def _admit_policy(self, document: Document) -> None:
        spec, faults = self._checked_spec(document, "policy")
        if document.name != names.POLICY_NAME:
            fault = f'policy: only the policy named "{names.POLICY_NAME}" is read. Rename it.'
            self._note(document.place, Outcome((fault,)))
        with suppress(msgspec.ValidationError):  # The schema has reported it.
            policy = msgspec.convert(spec, PolicySpec)
            outcome = validation.validate_policy(policy, None, self.graph)
            self._note(document.place, outcome)
            if not (faults or outcome.faults) and document.name == names.POLICY_NAME:
                self.policy = policy

    def _read_rule(self, document: Document) -> _ReadRule:
        subject = f"rule {quoted(document.name)}"
        spec, faults = self._checked_spec(document, subject)
        rule = Rule.parse({"metadata": {"name": document.name}, "spec": spec})
        if rule.name in self.readable:
            twice = f"{subject} is defined twice. This one is taken as an edit of the first."
            self._note(document.place, Outcome(warnings=(twice,)))
        if not rule.defects:
            self.readable[rule.name] = rule
        return _ReadRule(document.place, rule, faults)

    def _admit_rules(self, rules: list[_ReadRule]) -> dict[str, Place]:
        """Each is judged against only the rules that it can clash with, to stay linear."""
        gates = validation.may_clash([each.rule for each in rules])
        alone = contested = self.graph
        admitted: dict[str, _ReadRule] = {}
        for each in rules:
            rule = each.rule
            if (outcome := validation.over_limit(rule.name, admitted)) is None:
                before = contested if rule.gate in gates else alone
                after = before.with_rule(rule)
                outcome = validation.validate_rule(rule, before, after, self.policy)
                if not outcome.faults:
                    admitted[rule.name] = each
                    contested = after if rule.gate in gates else contested
            fresh = _not_echoing(outcome.faults, each.faults, f"rule {quoted(rule.name)}")
            self._note(each.place, outcome._replace(faults=tuple(fresh)))
        self.graph = Graph((each.rule for each in admitted.values()), alone.now)
        return {name: each.place for name, each in admitted.items()}

    def _admit_workload(self, document: Document) -> Document:
        content, kind = document.content, document.kind
        if (content["apiVersion"], kind) not in workloads.POD_SPEC_PATHS:
            return document
        namespace = str(dig(content, "metadata", "namespace") or self._namespace)
        key = f"{namespace}/{document.name}" if document.is_daemon_set else ""
        try:
            if key in self.graph.listed_by:
                return document._replace(content=self._injected(content, namespace, document.name))
            added = list(workloads.tolerations_of(content))
        except msgspec.ValidationError as error:
            fault = f"{kind} {quoted(document.name)}: {error}. Correct that field."
            self._note(document.place, Outcome((fault,)))
            return document
        namesake = self._listed_names.get(document.name)
        if key and namesake and not dig(content, "metadata", "namespace"):
            warning = (
                f"DaemonSet {quoted(document.name)} has no namespace, so it is taken for {key} "
                f"and not for {namesake}, which a rule lists. Set one, or pass --namespace."
            )
            self._note(document.place, Outcome(warnings=(warning,)))
        workload = workloads.Workload(kind, namespace, document.name, added, key)
        policy = self.policy.tolerations
        self._note(document.place, workloads.review(workload, self.graph, policy, names.NAMESPACE))
        return document

    def _injected(self, content: Json, namespace: str, name: str) -> Json:
        spec = without_nulls(content.get("spec") or {})
        daemon_set = msgspec.convert({"metadata": {}, "spec": spec}, DaemonSet)
        daemon_set = replace(daemon_set, metadata=Meta(name=name, namespace=namespace))
        injection = tolerations.inject(self.graph, daemon_set)
        pod = dig(content, "spec", "template", "spec")
        if not (injection and pod) or injection.tolerations == daemon_set.tolerations:
            return content
        written = dict(zip(daemon_set.tolerations, pod.get("tolerations") or (), strict=True))
        complete = [written.get(each, msgspec.to_builtins(each)) for each in injection.tolerations]
        # Copied on the way down, as YAML anchors let documents share parts.
        template = {**content["spec"]["template"], "spec": {**pod, "tolerations": complete}}
        return {**content, "spec": {**content["spec"], "template": template}}


def _not_echoing(messages: Iterable[str], faults: list[Fault], subject: str) -> Iterator[str]:
    """Leave out what is wrong only because a field that the schema refused was taken away."""
    fields = {".".join(map(str, each.path[:2])) for each in faults if not each.unknown}
    if fields & {"spec.conditions", "spec.daemonSets"}:
        fields.add("spec:")
    echoes = tuple(f"{subject}: {field}" for field in fields)
    for message in messages:
        if not (message.startswith(echoes) or (faults and "- at `spec" in message)):
            yield message
