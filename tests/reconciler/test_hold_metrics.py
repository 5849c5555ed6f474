import pytest
from msgspec.structs import replace
from prometheus_client import REGISTRY

from tests.builders import admit, graph, node, reconcile, reporting, rule
from webhook import metrics
from webhook.reconciler.hold_metrics import Totals

RULES = graph(rule("a"), rule("b"))


@pytest.fixture(autouse=True)
def forgotten():
    yield
    for name in RULES.rules:
        metrics.forget_rule(name)


def value(name, **labels):
    return REGISTRY.get_sample_value(f"node_readiness_{name}_total", labels)


def test_a_node_counts_once_from_its_first_hold_until_it_opens_or_goes():
    before, now = value("held_node_seconds"), 0
    first, second = admit(RULES, node("first")), admit(RULES, node("second"))
    half = reconcile(RULES, reporting(first, a="True"))
    opened = reconcile(RULES, reporting(half, a="True", b="True"))
    totals = Totals([first, node("working", age=5000)], lambda: now)
    for old, new in ((None, second), (first, half), (half, opened), (second, None), (opened, None)):
        now += 10
        totals.node_changed(RULES, old, new)
    totals.count_time()
    assert value("held_node_seconds") - before == pytest.approx(30 + 30)


def test_a_new_node_of_the_same_name_ends_the_holds_of_the_old_one():
    before, now, old = value("held_node_seconds"), 0, admit(RULES, node())
    totals = Totals([old], lambda: now)
    totals.node_changed(RULES, old, replace(old, uid="another"))
    now += 10
    totals.count_time()
    assert value("held_node_seconds") - before == pytest.approx(10)
    assert [value("hold_outcomes", rule=each, outcome="deleted") for each in "ab"] == [1, 1]
