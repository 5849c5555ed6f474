"""Agents whose Ready pod says only that it has started, and signals that say more."""

from collections.abc import Iterator, Mapping

from webhook.messages.wording import listing, quoted
from webhook.objects.daemonset import DaemonSet
from webhook.rules.known_agents import DEVICE_PLUGIN, DRA_DRIVER, better_signal, recognise
from webhook.rules.rule import Rule


def probe_warnings(rule: Rule, daemon_sets: Mapping[str, DaemonSet]) -> Iterator[str]:
    """A delay counts as an answer, since some agents have neither a probe nor a better signal."""
    if len(rule.deciding_signals) > 1 or rule.spec.stable_seconds or rule.spec.suspend:
        return
    by_signal: dict[str, list[str]] = {}
    for key in dict.fromkeys(rule.pods.watched_daemon_sets):
        if key in daemon_sets and _only_starts(daemon_sets[key]):
            by_signal.setdefault(better_signal(daemon_sets[key]), []).append(key)
    for signal, keys in by_signal.items():
        advice = (
            f"Add {signal} to the rule."
            if signal
            else "Add a readiness probe (a startup probe is not enough), or have the rule wait for "
            "csiDrivers, allocatable, devices, absentTaints, conditions or stableSeconds."
        )
        yield (
            f"rule {quoted(rule.name)}: there is no readiness probe in DaemonSet {listing(keys)}, "
            f"so Ready only means started. {advice}"
        )


def dra_warnings(rule: Rule, daemon_sets: Mapping[str, DaemonSet]) -> Iterator[str]:
    resources = [name for name in rule.written_spec.get("allocatable") or () if "/" in name]
    listed = (key for each in rule.pods.daemon_sets for key in each.keys if key in daemon_sets)
    agents = {recognise(daemon_sets[key]): key for key in listed if resources}
    if DRA_DRIVER in agents and DEVICE_PLUGIN not in agents:
        yield (
            f"rule {quoted(rule.name)} waits for allocatable {quoted(resources[0])}, but DaemonSet "
            f"{agents[DRA_DRIVER]} is a DRA driver, whose devices never show there. Use devices."
        )


def _only_starts(daemon_set: DaemonSet) -> bool:
    pod = daemon_set.pod_spec
    is_a_test = pod.go_signals and pod.init_containers
    return not (pod.probed or is_a_test or daemon_set.spec.min_ready_seconds)
