from itertools import permutations

import msgspec
import pytest

from tests.builders import daemon_set, daemon_set_doc, gate, node, rule, taint, toleration
from webhook.agents import pause
from webhook.agents.pause import Begin, End, Wait, WritePods
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import GENERATION_LABEL, HASH_LABEL, DaemonSetPods, Pod
from webhook.objects.revisions import History, Revision, without_tolerations
from webhook.objects.taints import Taint
from webhook.rule_warnings.daemonsets import go_signal_warnings

OWN = {"key": "own", "operator": "Exists"}
OLD = daemon_set_doc("x", OWN, image="old")
V1 = daemon_set_doc("x", OWN)
OURS = daemon_set_doc("x", OWN, toleration("a"))
COMING = [Taint(**taint("a"))]
ROLLING, ON_DELETE = "RollingUpdate", "OnDelete"
NODES = {
    "n": node("n"),
    "m": node("m"),
    "cordoned": node(
        "cordoned", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]
    ),
    "tainted": node("tainted", taints=[{"key": "other", "effect": "NoSchedule"}]),
}


def stored(template=V1, strategy=ROLLING, paused=None, rolling_update=True, **status):
    annotations = {names.ADDED_TOLERATIONS: gate("a")}
    annotations |= {} if paused is None else {names.PAUSED: paused}
    update = {"type": strategy, "rollingUpdate": {} if rolling_update else None}
    document = {
        "metadata": {
            "namespace": "agents",
            "name": "x",
            "generation": 9,
            "annotations": annotations,
        },
        "spec": {**template["spec"], "updateStrategy": update},
        "status": {"observedGeneration": 9, **status},
    }
    return msgspec.convert(document, DaemonSet)


def history(*templates, **fields):
    """The templates are oldest first, and have the hashes h1, h2 and so on."""
    revisions = [
        {"metadata": {"labels": {HASH_LABEL: f"h{n}"}}, "revision": n, "data": each}
        for n, each in enumerate(templates, 1)
    ]
    decoded = (Revision.decode(msgspec.json.encode(each)) for each in reversed(revisions))
    return History(
        stored(templates[-1], **fields), tuple(decoded), without_tolerations(templates[-1])
    )


def paused(*templates, behind=0, **fields):
    """The status counts `behind` pods as out of date."""
    return history(
        *templates, strategy=ON_DELETE, paused=ROLLING, currentNumberScheduled=behind, **fields
    )


def pod(revision, on="n", **fields):
    return Pod(
        f"agents/{on}-{revision}", "1", on, "agents/x", started=True, revision=revision, **fields
    )


def step(known, *pods, **given):
    return pause.next_step(known, known.owner, DaemonSetPods(pods), NODES, **given)


def patches(found):
    writes = found.writes if isinstance(found, WritePods) else ()
    return [
        (each.patch["metadata"]["labels"], each.patch.get("spec", {}).get("tolerations"))
        for each in writes
    ]


IN_A_ROLLOUT = {"currentNumberScheduled": 2, "updatedNumberScheduled": 1}
ONE, TWO_ON_A_NODE = [pod("h1")], [pod("h0"), pod("h1")]


@pytest.mark.parametrize(
    ("fields", "pods", "waited", "begins"),
    [
        ({}, ONE, None, True),
        ({"observedGeneration": 8}, ONE, 600, False),
        ({"observedGeneration": 8}, [], None, True),
        (IN_A_ROLLOUT, ONE, None, False),
        (IN_A_ROLLOUT, ONE, 59, False),
        (IN_A_ROLLOUT, ONE, 60, True),
        ({**IN_A_ROLLOUT, "strategy": ON_DELETE}, ONE, None, True),
        ({"numberUnavailable": 1}, ONE, None, True),
        ({"numberUnavailable": 1}, ONE, 5, False),
        ({}, TWO_ON_A_NODE, 600, False),
        ({}, [pod("h0", live=False), pod("h1")], None, True),
    ],
)
def test_when_a_pause_begins(fields, pods, waited, begins):
    found = step(history(V1, **fields), *pods, coming=COMING, waited=waited)
    assert type(found) is (Begin if begins else Wait)


def test_the_rehearsal_gives_a_running_pod_the_tolerations_and_another_hash():
    found = step(history(V1), pod("h1", "m", live=False), pod("h1"), coming=COMING)
    assert found.rehearsal.pod == pod("h1")
    assert patches(WritePods([found.rehearsal])) == [({HASH_LABEL: "new"}, [toleration("a")])]


@pytest.mark.parametrize(
    ("templates", "moved"),
    [
        ([V1, OURS], True),
        ([OLD, OURS], False),
        ([V1, daemon_set_doc("x", toleration("a"))], False),
        ([V1, daemon_set_doc("x", OWN, toleration("a"), toleration("their-own"))], False),
    ],
    ids=["ours", "new image", "toleration removed", "toleration added"],
)
def test_a_pod_gets_the_new_hash_only_if_it_lacks_nothing_but_our_tolerations(templates, moved):
    expected = [({HASH_LABEL: "h2"}, [toleration("a")])] if moved else []
    assert patches(step(paused(*templates), pod("h1"))) == expected
    assert patches(step(history(*templates), pod("h1"))) == []


def test_a_pod_that_the_status_counts_waits_for_those_that_it_does_not():
    found = step(paused(V1, OURS), pod("h1", "cordoned"), pod("h1", "tainted"), pod("h1", "gone"))
    assert [each.pod.node for each in found.writes] == ["tainted", "gone"]


def test_an_outdated_pod_gets_only_what_it_needs_to_stay():
    evicting = [Taint(**taint("a", "NoExecute"))]
    found = step(history(OLD, OURS), pod("h1"), to_stay=evicting)
    assert patches(found) == [({}, [toleration("a", "NoExecute")])]


@pytest.mark.parametrize(
    ("others", "fields", "ends"),
    [
        ([], {}, True),
        ([], {"behind": 1}, False),
        ([], {"observedGeneration": 8}, False),
        ([pod("h1", "m")], {"behind": 1}, True),
        ([pod("h1", "m")], {"behind": 2}, False),
        ([pod("h1", "cordoned")], {"behind": 1}, True),
        ([pod("h1", "tainted")], {"behind": 1}, False),
        ([pod("h1", "gone")], {"behind": 1}, False),
        ([pod("h1", created=-1, live=False)], {"behind": 1}, True),
    ],
)
def test_a_pause_ends_once_the_status_counts_no_pod_of_ours_as_outdated(others, fields, ends):
    found = step(paused(OLD, V1, OURS, **fields), pod("h3"), *others)
    assert type(found) is (End if ends else Wait)


@pytest.mark.parametrize(
    ("templates", "more"),
    [([V1], {}), ([V1, OLD], {}), ([V1, OURS], {HASH_LABEL: "h2"})],
    ids=["template unchanged", "changed by its owner", "changed by that release"],
)
def test_a_pod_that_an_earlier_release_left_carried_is_put_back(templates, more):
    ((labels, _),) = patches(step(history(*templates), pod("h1", carried_from="1")))
    assert labels == {GENERATION_LABEL: "1", names.CARRIED_LABEL: None, **more}


def test_the_current_revision_is_known_by_what_it_holds_whatever_its_number():
    known = history(V1, daemon_set_doc("x", OWN, toleration("a"), image="old"), OURS)
    for revisions in permutations(known.revisions):
        assert History(known.owner, revisions, known.rest).current.hash == "h3"


def test_only_the_revisions_that_ours_directly_follows_are_superseded():
    assert [each.hash for each in history(OLD, V1, OURS).superseded] == ["h2"]
    assert history(V1, OLD, OURS).superseded == []


PAUSED = stored(strategy=ON_DELETE, paused=ROLLING)
OWNERS_ON_DELETE = stored(strategy=ON_DELETE, rolling_update=False)


@pytest.mark.parametrize(
    ("sent", "old", "write", "expected"),
    [
        (stored(), stored(), "ours", (ON_DELETE, ROLLING)),
        (OWNERS_ON_DELETE, OWNERS_ON_DELETE, "ours", (ON_DELETE, ON_DELETE)),
        (PAUSED, PAUSED, "ours", (ON_DELETE, ROLLING)),
        (stored(), stored(), "same", (ROLLING, None)),
        (stored(), PAUSED, "same", (ON_DELETE, ROLLING)),
        (stored(strategy=ON_DELETE), PAUSED, "same", (ON_DELETE, ROLLING)),
        (OWNERS_ON_DELETE, PAUSED, "same", (ON_DELETE, ON_DELETE)),
        (stored(), stored(strategy=ON_DELETE, paused=ON_DELETE), "same", (ON_DELETE, ROLLING)),
        (stored(paused=""), PAUSED, "same", (ROLLING, None)),
        (PAUSED, PAUSED, "change", (ROLLING, None)),
        (OWNERS_ON_DELETE, PAUSED, "change", (ON_DELETE, None)),
        (PAUSED, None, "change", (ROLLING, None)),
    ],
)
def test_the_strategy_and_annotation_that_are_stored(sent, old, write, expected):
    assert pause.admitted(sent, old, write == "ours", write == "same") == expected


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
