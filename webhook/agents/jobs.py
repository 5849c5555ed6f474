"""Which Jobs a node's tests call for, and what each looks like."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from webhook.agents.tolerations import to_tolerate
from webhook.gates.verdict import Verdicts
from webhook.objects import names
from webhook.objects.jobs import Job, Origin, Template, digest
from webhook.objects.node import Node
from webhook.objects.states import Failed, Held
from webhook.objects.taints import Taint, Toleration, tolerating
from webhook.objects.wire import Json, dig
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations, Progress

KEPT_SECONDS = 86400
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 10, 600
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Make(NamedTuple):
    rule: Rule
    document: Json
    instead_of: Job | None
    not_before: float


def to_make(graph: Graph, node: Node, verdicts: Verdicts, seen: Observations) -> Iterator[Make]:
    """Only for a check that is on record, so that the next leader would choose the same name."""
    for gate, verdict in verdicts.items():
        rule, hold = verdict.rule, verdict.hold
        is_due = verdict.reading and verdict.reading.progress is Progress.DUE
        if not (hold and hold.turn and is_due and hold == node.record.held.get(gate)):
            continue
        if (template := rule.test.template(seen)) is None:
            continue
        key = rule.test.job_key(rule.name, node, hold.evidence.check)
        (job, attempts), pod = rule.test.run(key, seen), _pod(graph, rule, template)
        origin = Origin(node.name, template.spec_hash, digest(pod))
        retries, failures = rule.test.test.attempts - 1, sum(bool(e.exit_code) for e in attempts)
        if job is None or job.template != origin.template:
            yield Make(rule, _job(key, rule, pod, origin, retries), job, 0)
        # The same test in a new Job gets only the attempts that are left.
        elif job.pod != origin.pod:
            yield Make(rule, _job(key, rule, pod, origin, job.retries - failures), job, 0)
        elif job.ended is not None:
            wait = min(_FIRST_WAIT_SECONDS * 2 ** min(job.remade, 10), _LONGEST_WAIT_SECONDS)
            again = msgspec.structs.replace(origin, remade=job.remade + 1)
            yield Make(
                rule, _job(key, rule, pod, again, job.retries - failures), job, job.ended + wait
            )


def to_delete(
    graph: Graph, node: Node | None, unfinished: Iterable[Job], seen: Observations
) -> Iterator[Job]:
    """Those that can decide nothing any more, such as one that hangs, but may hold devices.

    One that is about to finish by itself stays, for its log.
    """
    current = set()
    for step in graph.governing(node.labels) if node else ():
        rule = step.rule
        if node and rule.test.used:
            state = node.record.state(rule.gate)
            if isinstance(state, Held) and not isinstance(state, Failed):
                current.add(rule.test.job_key(rule.name, node, state.hold.evidence.check))
    for job in unfinished:
        if job.key not in current and (known := seen.tests.get(job.key.partition("/")[0])):
            codes = [each.exit_code for each in known.attempts.get(job.uid, ())]
            if 0 not in codes and sum(map(bool, codes)) <= job.retries:
                yield job


def _pod(graph: Graph, rule: Rule, template: Template) -> Json:
    """The same for every node."""
    meta, spec = template.pod.get("metadata") or {}, dict(template.pod.get("spec") or {})
    own = msgspec.convert(spec.get("tolerations", ()), tuple[Toleration, ...])
    taints = to_tolerate(graph, rule) + ([_CORDON] if rule.spec.cordon else [])
    spec |= {"restartPolicy": "Never", "tolerations": msgspec.to_builtins(tolerating(own, taints))}
    spec.pop("nodeName", None)
    for kind in spec.keys() & ("containers", "initContainers"):
        spec[kind] = [
            {**each, "terminationMessagePolicy": "FallbackToLogsOnError"} for each in spec[kind]
        ]
    labels = {**(meta.get("labels") or {}), names.TEST_LABEL: names.as_label(rule.name)}
    return {"metadata": {"labels": labels, "annotations": meta.get("annotations")}, "spec": spec}


def _job(key: str, rule: Rule, pod: Json, origin: Origin, retries: int) -> Json:
    namespace, _, name = key.partition("/")
    affinity = dig(pod, "spec", "affinity") or {}
    # As a DaemonSet's pod is pinned, so that the scheduler still checks for room and devices.
    here = {"key": "metadata.name", "operator": "In", "values": [origin.node]}
    terms = dig(affinity, "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or [{}]
    pinned = {_REQUIRED: {"nodeSelectorTerms": [{**each, "matchFields": [here]} for each in terms]}}
    owner = {"apiVersion": names.API_VERSION, "kind": names.RULE_KIND, "name": rule.name}
    evicted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    return {
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {names.TEST_LABEL: names.as_label(rule.name)},
            "annotations": {names.TEST_ORIGIN: msgspec.json.encode(origin).decode()},
            "ownerReferences": [{**owner, "uid": rule.metadata.uid}],
        },
        "spec": {
            "backoffLimit": retries,
            "podFailurePolicy": {"rules": [evicted]},
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {
                **pod,
                "spec": {**pod["spec"], "affinity": {**affinity, "nodeAffinity": pinned}},
            },
        },
    }
