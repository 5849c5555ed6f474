"""Which reports count towards ending a hold."""

import math

from msgspec.structs import replace

from webhook.gates.subject import Subject
from webhook.objects.node import Node
from webhook.objects.states import TEST, Evidence, Stale
from webhook.objects.taints import Gate
from webhook.rules.rule import Rule
from webhook.signals.signal import Reading

KUBELET_SECONDS = 30
"""By this long after it is up, a kubelet has corrected the status of every pod on its node."""


def all_reports(rule: Rule, subject: Subject) -> Stale:
    found: dict[str, str] = {}
    for signal in rule.deciding_signals:
        found.update(signal.evidence(subject.node, subject.seen))
    return frozendict(found)


def from_before_the_node(rule: Rule, subject: Subject) -> Stale:
    found: dict[str, str] = {}
    for signal in rule.deciding_signals:
        found.update(signal.leftovers(subject.node, subject.seen))
    return frozendict(found)


def from_before_the_boot(rule: Rule, subject: Subject) -> Stale:
    """Only a condition says when it was reported."""
    conditions, booted_by = subject.node.conditions, subject.node.booted_by
    return frozendict(
        (name, token)
        for name, token in all_reports(rule, subject).items()
        if not (name in conditions and conditions.reported_at(name) >= booted_by)
    )


def weigh(rule: Rule, subject: Subject, known: Evidence) -> tuple[Reading, Evidence]:
    """What the signals say without the reports that do not count, and what is known after that."""
    node = subject.node
    stale, stale_since = _still_stale(rule, subject, known) if known.stale else (known.stale, None)
    first_taints = None
    if rule.pods.optional_agents and not node.awaits_labels:
        earlier = node.taints if known.first_taints is None else known.first_taints
        first_taints = tuple(gate for gate in node.lasting_taints if gate in earlier)
    check = (known.check or int(subject.now)) if rule.test.used else 0
    reading = rule.read(node, subject.seen, ignored(node, stale, first_taints), check)
    faults = known.faults if check else tuple(each for each in known.faults if each != TEST)
    if reading.reports and (
        hideable := {TEST, *rule.conditions.with_defaults} & {*reading.reports}
    ):
        faults = tuple(sorted(hideable.union(faults)))
    if reading.met and faults and not set(faults).isdisjoint(reading.assumed):
        reading = Reading(False, assumed=reading.assumed, changes_at=reading.changes_at)
    must_last = reading.met and stable_seconds(rule, reading)
    met_since = (known.met_since or math.ceil(subject.now)) if must_last else None
    return reading, Evidence(stale, stale_since, faults, first_taints, met_since, check)


def anew(known: Evidence, stale: Stale, now: float) -> Evidence:
    """For a check that begins again: `stale` does not count, nor does the last run of a test."""
    check = known.check and max(int(now), known.check + 1)
    return replace(known, stale=stale, stale_since=None, met_since=None, check=check)


def ignored(node: Node, stale: Stale, first_taints: tuple[Gate, ...] | None) -> Stale:
    """The old reports, and the taints that came too late to excuse an agent."""
    if first_taints is None:
        return stale
    return stale | {gate: "" for gate in node.lasting_taints if gate not in first_taints}


def stable_seconds(rule: Rule, reading: Reading) -> int:
    return max(rule.spec.stable_seconds, reading.min_stable)


def _still_stale(rule: Rule, subject: Subject, known: Evidence) -> tuple[Stale, int | None]:
    """What has been neither reported again nor corrected, and since when the kubelet is up."""
    node, now = subject.node, subject.now
    up_since = (known.stale_since or math.ceil(now)) if node.ready else None
    corrected = up_since is not None and now >= up_since + KUBELET_SECONDS
    stale = frozendict(
        (name, token)
        for signal in rule.deciding_signals
        if not (corrected and signal.corrected_by_kubelet)
        for name, token in signal.evidence(node, subject.seen).items()
        if known.stale.get(name) == token
    )
    return stale, up_since if stale else None
