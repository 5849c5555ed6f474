import logging

from prometheus_client import generate_latest

from tests.builders import NOW, admit, gate, graph, node, reconcile, reporting, rule
from tests.scrape import samples, total
from webhook import metrics
from webhook.reconciler.events import Events
from webhook.reconciler.recorder import Recorder


def hold_and_release(rules):
    """Nothing runs the Events' sender, so none goes out."""
    recorder = Recorder(Events(client=None), lambda: NOW)
    held = admit(rules, node())
    recorder.node_changed(rules, None, held)
    met = reporting(held, **dict.fromkeys(rules.rules, "True"))
    recorder.node_changed(rules, met, reconcile(rules, met))


def test_a_taint_change_is_logged_before_its_event_goes_out(caplog):
    with caplog.at_level(logging.INFO):
        hold_and_release(graph(rule("a")))
    metrics.forget_rule("a")
    assert [(each.node, each.reason, each.message) for each in caplog.records] == [
        ("n", "TaintAdded", f'Added taint {gate("a")} (rule "a")'),
        ("n", "TaintRemoved", f'Removed taint {gate("a")} (rule "a")'),
    ]


def test_rules_past_the_limit_share_histograms_but_not_counters():
    names = [f"r{n}" for n in range(metrics.MAX_TIMED_RULES + 7)]
    hold_and_release(graph(*map(rule, names)))
    text = generate_latest().decode()
    for name in (*names, metrics.OTHER_RULES):
        metrics.forget_rule(name)
    releases = samples(text, "node_readiness_release_seconds_count")
    assert len(releases) == metrics.MAX_TIMED_RULES + 1
    assert {each.labels["rule"]: each.value for each in releases}[metrics.OTHER_RULES] == 7
    counter = "node_readiness_taint_operations_total"
    removals = [total(text, counter, rule=name, operation="remove") for name in names]
    assert removals == [1] * len(names)
    assert metrics.timed_as("next") == "next"
    metrics.forget_rule("next")
