"""Every Prometheus metric. None has a label for the node.

The second group keeps the names and labels that node-readiness-controller's users graph.
"""

from importlib.metadata import version

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from webhook.objects.names import APP

disable_created_metrics()  # type: ignore[no-untyped-call]

_NS = "node_readiness"
_RULE = ["rule"]
_QUICK = (0.0005, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 3)
_PROMPT = (0.01, 0.05, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
_SLOW = (1, 5, 10, 30, 60, 120, 300, 600, 1200)

nodes = Gauge(f"{_NS}_nodes", "Nodes that a rule governs, by state.", ["rule", "state"])
overdue = Gauge(f"{_NS}_overdue_nodes", "Nodes held past a rule's deadline.", _RULE)
out_of_service = Gauge(f"{_NS}_out_of_service_nodes", "Working nodes held for a fault.", _RULE)
dead_in_budget = Gauge(
    f"{_NS}_dead_nodes_in_budget", "NotReady nodes with a place that the rule waits for.", _RULE
)
held_seconds = Counter(f"{_NS}_held_node_seconds", "Time held, with each node counted once.")
hold_outcomes = Counter(f"{_NS}_hold_outcomes", "Holds, by how they ended.", ["rule", "outcome"])
rule_ready = Gauge(f"{_NS}_rule_ready", "1 if the rule is sound, else 0.", _RULE)
release = Histogram(f"{_NS}_release_seconds", "Time from hold to release.", _RULE, buckets=_SLOW)
gate_time = Histogram(
    f"{_NS}_gate_seconds", "Time from a gate's own turn to its release.", _RULE, buckets=_SLOW
)
missed = Counter(f"{_NS}_admission_missed_nodes", "Joining nodes that had to be tainted late.")
admissions = Counter(f"{_NS}_admission_requests", "Reviews by outcome.", ["webhook", "outcome"])
admission_time = Histogram(
    f"{_NS}_admission_duration_seconds", "Time to answer a review.", ["webhook"], buckets=_QUICK
)
write_failures = Counter(f"{_NS}_write_failures", "Failed writes, conflicts aside.", ["kind"])
pause_stalled = Gauge(
    f"{_NS}_pause_stalled", "1 if a pause has made no progress for 5 minutes.", ["daemonset"]
)
events_dropped = Counter(f"{_NS}_events_dropped", "Events given up to keep the backlog bounded.")
certificate_expiry = Gauge(
    f"{_NS}_certificate_expiry_timestamp_seconds", "When the served certificate expires."
)
leader = Gauge(f"{_NS}_leader", "1 in the replica that holds the Lease.")
sweep_complete = Gauge(f"{_NS}_sweep_complete", "1 in a leader that has checked every node.")
pending_work = Gauge(f"{_NS}_pending_work", "Objects queued or in hand, retries aside.", ["kind"])
cache_objects = Gauge(f"{_NS}_cache_objects", "Objects in a cache.", ["collection"])
cache_version = Gauge(
    f"{_NS}_cache_resource_version", "How far a cache has read. 0 while it lists.", ["collection"]
)
replacements_left = Gauge(f"{_NS}_replacements_left", "What is left of a rule's allowance.", _RULE)
replacements = Counter(f"{_NS}_replacements", "Nodes that we asked to have replaced.", _RULE)

rules_total = Gauge(f"{_NS}_rules_total", "Rules stored.")
rule_nodes = Gauge(f"{_NS}_rule_nodes", "Nodes held or released.", ["rule", "state"])
nodes_by_state = Gauge(
    f"{_NS}_nodes_by_state", "Nodes ready, not_ready or bootstrapping.", ["rule", "state"]
)
taint_operations = Counter(
    f"{_NS}_taint_operations", "Taints added and removed.", ["rule", "operation"]
)
failures = Counter(f"{_NS}_failures", "Taint changes that failed.", ["rule", "reason"])
condition_failures = Counter(
    f"{_NS}_condition_failures", "Times a condition was found unmet.", ["rule", "condition"]
)
bootstrap_completed = Counter(f"{_NS}_bootstrap_completed", "Bootstrap marks written.", _RULE)
bootstrap_time = Histogram(
    f"{_NS}_bootstrap_duration_seconds", "Time from node creation to mark.", _RULE, buckets=_SLOW
)
evaluation_time = Histogram(
    f"{_NS}_evaluation_duration_seconds", "Evaluations that changed a state.", _RULE
)
reconciliation_latency = Histogram(
    f"{_NS}_reconciliation_latency_seconds",
    "Time from a condition's transition to the taint's change.",
    ["rule", "operation"],
    buckets=_PROMPT,
)
last_reconciliation = Gauge(
    f"{_NS}_rule_last_reconciliation_timestamp_seconds", "When a rule was last checked.", _RULE
)
Gauge(f"{_NS}_build_info", "The running version.", ["version"]).labels(version(APP)).set(1)

_RULE_GAUGES = (
    nodes,
    overdue,
    out_of_service,
    dead_in_budget,
    rule_ready,
    replacements_left,
    rule_nodes,
    nodes_by_state,
    last_reconciliation,
)
_RULE_TOTALS = (
    hold_outcomes,
    replacements,
    release,
    gate_time,
    taint_operations,
    failures,
    condition_failures,
    bootstrap_completed,
    bootstrap_time,
    evaluation_time,
    reconciliation_latency,
)

MAX_TIMED_RULES = 50
OTHER_RULES = "(other)"
_timed_rules: set[str] = set()


def timed_as(rule: str) -> str:
    """A rule's label on histograms, which take some 80 series. Past a limit, rules share one."""
    if len(_timed_rules) < MAX_TIMED_RULES:
        _timed_rules.add(rule)
    return rule if rule in _timed_rules else OTHER_RULES


def forget_rule(name: str) -> None:
    _timed_rules.discard(name)
    for metric in _RULE_GAUGES + _RULE_TOTALS:
        metric.remove_by_labels({"rule": name})


def forget_fleet() -> None:
    """Only the leader reports on the fleet, so that sums over replicas stay right."""
    for gauge in _RULE_GAUGES:
        gauge.clear()
    rules_total.set(0)
