import pytest

from tests.builders import NOW, node, observed, rule
from webhook.objects.pod import DaemonSetPods, Pod
from webhook.signals.signal import Observations


@pytest.mark.parametrize(
    ("conditions", "met", "reports"),
    [
        ({"a": "True"}, True, ()),
        ({"a": "False"}, False, ("a",)),
        ({"a": "Unknown"}, False, ()),
        ({}, False, ()),
    ],
)
def test_a_condition_is_met_reported_unmet_or_silent(conditions, met, reports):
    reading = rule("a").read(node(**conditions), observed())
    assert (reading.met, reading.reports) == (met, reports)


@pytest.mark.parametrize(
    ("pod", "met", "reports"),
    [
        ({"ready": True, "started": True}, True, ()),
        ({"started": True}, False, ("agents/x",)),
        ({}, False, ()),
        (None, False, ()),
    ],
    ids=["Ready", "unready", "not scheduled", "no pod"],
)
def test_a_pod_is_met_reported_unmet_or_silent(pod, met, reports):
    pods = [] if pod is None else [Pod("agents/p", "1", "n", "agents/x", **pod)]
    seen = Observations(NOW, {}, {"agents/x": DaemonSetPods(pods)}, (), {})
    reading = rule("a", agents=["x"]).read(node(), seen)
    assert (reading.met, reading.reports, reading.lacks_source) == (met, reports, False)


def test_only_pods_that_decide_are_watched():
    listed = [{"namespace": "agents", "name": "x"}]
    assert rule("a", agents=["x"]).pods.watched_daemon_sets == ("agents/x",)
    assert rule("a", daemonSets=listed).pods.watched_daemon_sets == ()
