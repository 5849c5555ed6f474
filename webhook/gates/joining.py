"""Which nodes are new to a gate. A change to a rule never makes a working node one of them."""

from msgspec.structs import replace

from webhook.objects.node import REQUEST_SECONDS, News, Node
from webhook.objects.record import Record
from webhook.objects.states import Grace, Open
from webhook.objects.taints import Gate
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.signals.signal import Observations

_YOUNG_SECONDS = 600


def as_created(node: Node, now: float) -> Node:
    """A Node that is being created, with only as much of its past as is really its own."""
    record = node.record
    # The API server can call us twice for one request.
    just_admitted = record.born is not None and 0 <= now - record.born < REQUEST_SECONDS
    if not (node.owns_its_record and (node.name or just_admitted)):
        record = Record(cordoned=node.cordoned_by_us, born=int(now))
        return replace(node, record=record, marks={}, registering=True)
    # It is restored from a backup, and its machine may be running work.
    still_joining = just_admitted or any(hold.joining for hold in record.held.values())
    born = record.born if still_joining else None
    return replace(node, record=replace(record, born=born), registering=True)


def as_updated(graph: Graph, old: Node, new: Node, seen: Observations) -> Node:
    """A Node whose update is being admitted, and can still get its taints in the same write."""
    new = replace(new, registering=new.registering or old.unopened)
    return replace(new, news=news_of(graph, old, new, seen))


def news_of(graph: Graph, old: Node, new: Node, seen: Observations) -> News:
    news = News(
        _arrivals(graph, old, new, seen),
        bool(old.boot_id and new.boot_id) and old.boot_id != new.boot_id,
        bool(old.machine_id and new.machine_id) and old.machine_id != new.machine_id,
    )
    return (
        replace(news, was_ready_since=old.ready_since) if news.rebooted or news.reimaged else news
    )


def _arrivals(graph: Graph, old: Node, new: Node, seen: Observations) -> frozenset[Gate]:
    """The gates that a young node comes under, or whose agent comes to it, by this change."""
    was_unopened = old.unopened
    opens = was_unopened and not new.unopened
    changed = old.labels != new.labels or old.lasting_taints != new.lasting_taints
    is_young = was_unopened or seen.now - (old.created or 0) <= _YOUNG_SECONDS
    if not (is_young and (opens or changed)):
        return frozenset()
    before = {} if opens else _rules(graph, old)
    return frozenset(
        gate
        for gate, rule in _rules(graph, new).items()
        if not (gate in before or new.record.mentions(gate) or rule.is_marked_on(new))
        or (
            isinstance(new.record.state(gate), Open | Grace)
            and any(_comes(key, old, new, seen) for key in rule.pods.optional_agents)
        )
    )


def _comes(key: str, old: Node, new: Node, seen: Observations) -> bool:
    daemon_set, pods = seen.daemon_sets.get(key), seen.pods.get(key)
    is_ready = pods and any(pod.ready for pod in pods.on(new.name))
    return bool(
        daemon_set and daemon_set.targets(new) and not (daemon_set.targets(old) or is_ready)
    )


def _rules(graph: Graph, node: Node) -> dict[Gate, Rule]:
    return {step.rule.gate: step.checked_by for step in graph.governing(node.labels)}
