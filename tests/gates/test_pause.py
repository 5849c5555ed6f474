import msgspec
import pytest
from msgspec.structs import replace

from tests.builders import daemon_set, daemon_set_doc, gate, graph, rule, taint, toleration
from webhook.gates import tolerations
from webhook.gates.carry_over import History, next_patch
from webhook.gates.daemonset_warnings import daemon_set_warnings, go_signal_warnings
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import GENERATION_LABEL, HASH_LABEL, PodRevision, Revision
from webhook.objects.taints import Taint

OWN = {"key": "own", "operator": "Exists"}
V1 = daemon_set_doc("x", OWN)
OURS = daemon_set_doc("x", OWN, toleration("a"))
COMING = [Taint(**taint("a"))]
CARRIED = PodRevision("agents/p", "1", "agents/x", "h1", 2, carried=True)


def history(*templates, observed=True):
    """The templates are oldest first, and have the hashes h1, h2 and so on."""
    revisions = [
        {"metadata": {"labels": {HASH_LABEL: f"h{n}"}}, "revision": n, "data": each}
        for n, each in enumerate(templates, 1)
    ]
    annotations = {
        "deprecated.daemonset.template.generation": str(len(templates)),
        names.ADDED_TOLERATIONS: gate("a"),
    }
    metadata = {"namespace": "agents", "name": "x", "generation": 9, "annotations": annotations}
    status = {"observedGeneration": 9 if observed else 8}
    return History(
        msgspec.convert({**templates[-1], "metadata": metadata, "status": status}, DaemonSet),
        tuple(Revision.decode(msgspec.json.encode(each)) for each in reversed(revisions)),
    )


def labels(pod, known, coming=()):
    patch = next_patch(pod, known, coming)
    return patch and patch["metadata"]["labels"]


@pytest.mark.parametrize(
    ("revision", "generation", "numbered"),
    [("h2", 2, True), ("h2", 1, True), ("h0", 2, True), ("h1", 1, False), ("h2", None, False)],
    ids=["by both", "by hash", "by generation", "out of date", "no generation"],
)
def test_only_a_pod_that_is_up_to_date_gets_the_next_generation(revision, generation, numbered):
    pod = PodRevision("agents/p", "1", "agents/x", revision, generation)
    ahead = {HASH_LABEL: "h2", GENERATION_LABEL: "3", names.CARRIED_LABEL: "true"}
    known = history(daemon_set_doc("x", OWN, image="old"), V1)
    assert labels(pod, known, COMING) == (ahead if numbered else None)


def test_a_carried_pod_gets_the_hash_of_our_revision():
    done = {HASH_LABEL: "h2", GENERATION_LABEL: "2", names.CARRIED_LABEL: None}
    assert labels(CARRIED, history(V1, OURS)) == done
    assert labels(CARRIED, history(V1, OURS, observed=False)) is None


@pytest.mark.parametrize(
    "owners",
    [
        [daemon_set_doc("x", OWN, toleration("a"), image="new")],
        [daemon_set_doc("x", toleration("a"))],
        [daemon_set_doc("x", OWN, toleration("a"), toleration("their-own"))],
        [],
    ],
    ids=["new image", "toleration removed", "toleration added", "our change called off"],
)
def test_a_carried_pod_is_put_back_for_any_other(owners):
    assert labels(CARRIED, history(V1, *owners)) == {
        GENERATION_LABEL: "1",
        names.CARRIED_LABEL: None,
    }


def test_only_the_revisions_that_ours_directly_follows_are_superseded():
    other = daemon_set_doc("x", image="other")
    assert [each.hash for each in history(other, V1, OURS).superseded] == ["h2"]
    assert history(V1, other, OURS).superseded == []


def test_only_the_write_that_names_the_tolerations_adds_them_to_an_unchanged_template():
    rules, stored = graph(rule("a", agents=["x"])), daemon_set("x")
    ours = tolerations.write_name(stored, COMING)
    assert tolerations.inject(rules, stored, stored, True, ours).added == [gate("a")]
    assert tolerations.inject(rules, stored, stored, True, "kubectl").added == []
    newer = rules.with_rule(rule("b"))
    assert tolerations.inject(newer, stored, stored, True, ours).added == []


def test_a_restart_is_warned_of_only_where_running_pods_would_be_rolled():
    def warned(subject):
        new = rule("a", agents=["x"])
        found = daemon_set_warnings(new, graph(), graph(new), {"agents/x": subject})
        return any("restart" in each for each in found)

    idle = history(V1).daemon_set
    busy = replace(idle, status=replace(idle.status, current_number_scheduled=1))
    uncounted = replace(busy, metadata=replace(busy.metadata, annotations=None))
    strategy = replace(busy.spec.update_strategy, type="OnDelete")
    on_delete = replace(uncounted, spec=replace(busy.spec, update_strategy=strategy))
    cases = [uncounted, busy, on_delete, replace(uncounted, status=idle.status)]
    assert [warned(each) for each in cases] == [True, False, False, False]


@pytest.mark.parametrize(
    ("mode", "keys", "warned"),
    [
        ("continuous", [names.go_signal("b")], True),
        ("continuous", ["other"], False),
        ("continuous", [names.go_signal("a")], False),
        ("bootstrap-only", [names.go_signal("b")], False),
    ],
)
def test_an_affinity_for_a_continuous_rules_own_go_signal_is_warned_of(mode, keys, warned):
    terms = [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in keys]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    agent = daemon_set("x", affinity={"nodeAffinity": required})
    listers = [rule("b", "a", agents=["x"], enforcementMode=mode)]
    assert bool(list(go_signal_warnings(listers, agent))) is warned
