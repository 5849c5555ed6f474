"""The Job that a test calls for, when it is deleted, and what its pod says of the node."""

import msgspec
import pytest
from msgspec.structs import replace

from tests import builders
from tests.builders import NOW, burn_in_doc, gate, template_doc, toleration
from webhook.agents import jobs
from webhook.objects.jobs import Attempt, Job, Template, TestNamespace
from webhook.objects.pod import decode_pod
from webhook.objects.record import Record
from webhook.objects.states import OPEN, Failed, Failure, Held, Owed
from webhook.objects.wire import timestamp

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HERE = [{"key": "metadata.name", "operator": "In", "values": ["n"]}]
ELSEWHERE = [{"key": "metadata.name", "operator": "In", "values": ["other"]}]
ZONE = [{"key": "zone", "operator": "Exists"}]
GRAPH = builders.graph(builders.stored(burn_in_doc("a", attempts=2)))
encode = msgspec.json.encode


def made(**fields):
    """The Job for a joining node, that node, and what is known once the Job exists."""
    known, template = TestNamespace(), Template.decode(encode(template_doc(**fields)))
    known.templates[template.key] = template
    seen = replace(builders.observed(), tests={"tests": known})
    node = builders.reconcile(GRAPH, builders.node(), seen)
    [make] = jobs.to_make(GRAPH, node, builders.verdicts_of(GRAPH, node, seen), seen)
    return make.document, node, seen


def affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"restartPolicy": "Always"}, {"restartPolicy": "Never"}),
        ({"nodeName": "other"}, {"nodeName": None, "affinity": affinity({"matchFields": HERE})}),
        (
            {"affinity": affinity({"matchExpressions": ZONE}, {"matchFields": ELSEWHERE})},
            {
                "affinity": affinity(
                    {"matchExpressions": ZONE, "matchFields": HERE}, {"matchFields": HERE}
                )
            },
        ),
        (
            {"affinity": {"podAntiAffinity": {REQUIRED: []}}},
            {"affinity": {"podAntiAffinity": {REQUIRED: []}, **affinity({"matchFields": HERE})}},
        ),
        ({"nodeSelector": {"zone": "a"}}, {"nodeSelector": {"zone": "a"}}),
        ({"activeDeadlineSeconds": 5}, {"activeDeadlineSeconds": 5}),
        ({"tolerations": [toleration("b")]}, {"tolerations": [toleration("b"), toleration("a")]}),
        (
            {"initContainers": [{"name": "i"}]},
            {
                "initContainers": [
                    {"name": "i", "terminationMessagePolicy": "FallbackToLogsOnError"}
                ]
            },
        ),
    ],
)
def test_the_pod_is_the_templates_but_pinned_to_the_node(given, expected):
    pod = msgspec.json.decode(encode(made(**given)[0]))["spec"]["template"]
    assert {field: pod["spec"].get(field) for field in expected} == expected
    assert decode_pod(encode({**pod, "metadata": {}})).node == "n"


def failed(hold):
    return Failed(hold, Failure())


@pytest.mark.parametrize(
    ("state", "exit_codes", "is_deleted"),
    [
        (Held, [None], False),
        (failed, [None], True),
        (failed, [1, None], True),
        (failed, [1, 1], False),
        (Owed, [None], True),
        (Owed, [1, 1], False),
        (lambda hold: OPEN, [], True),
        (lambda hold: OPEN, [1, 0], False),
    ],
)
def test_an_unfinished_job_stays_while_it_can_decide_or_is_about_to_end(
    state, exit_codes, is_deleted
):
    document, node, seen = made()
    job = Job.decode(encode(document))
    attempts = tuple(Attempt("", "", job.uid, "n", code) for code in exit_codes)
    seen.tests["tests"].attempts[job.uid] = attempts
    node = replace(node, record=Record({gate("a"): state(node.record.held[gate("a")])}))
    assert list(jobs.to_delete(GRAPH, node, [job], seen)) == [job] * is_deleted


RUNNING = {"running": {"startedAt": timestamp(NOW)}}
EVICTED = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
NOTHING = None, None


def waiting(reason):
    return {"waiting": {"reason": reason}}


def ended(code, reason="Error", message=""):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message}}


def attempt(phase, *states, init=None, sidecar=None, **status):
    pod = builders.pod_doc(
        "p", nodeName="n", initContainers=[{"name": "sidecar", "restartPolicy": "Always"}]
    )
    first = {"init": init, "sidecar": sidecar}
    status |= {
        "phase": phase,
        "containerStatuses": [{"name": "main", "state": each} for each in states],
        "initContainerStatuses": [{"name": n, "state": s} for n, s in first.items() if s],
    }
    return Attempt.decode(encode({**pod, "status": status}))


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (attempt("Succeeded", ended(0), sidecar=ended(137)), (0, None)),
        (attempt("Failed", ended(0), ended(3)), (3, None)),
        (attempt("Failed", waiting("PodInitializing"), init=ended(4)), (4, None)),
        (attempt("Running", RUNNING), (None, NOW)),
        (attempt("Running", RUNNING, ended(1)), (None, NOW)),
        (attempt("Pending", waiting("PodInitializing"), init=RUNNING), (None, NOW)),
        (attempt("Pending", waiting("ErrImagePull"), sidecar=RUNNING), NOTHING),
        (attempt("Pending", RUNNING, waiting("ImagePullBackOff")), NOTHING),
        (attempt("Running", RUNNING, ended(128, "StartError")), NOTHING),
        (attempt("Failed", ended(1), ended(128, "StartError")), NOTHING),
        (attempt("Failed", ended(1), waiting("ImagePullBackOff")), NOTHING),
        (attempt("Failed", ended(255, "Unknown")), NOTHING),
        (attempt("Failed", reason="OutOfcpu"), NOTHING),
        (attempt("Failed", ended(137), **EVICTED), NOTHING),
        (attempt("Succeeded", ended(0), **EVICTED), NOTHING),
    ],
)
def test_only_a_test_that_could_run_gives_an_exit_code_or_can_hang(found, expected):
    assert (found.exit_code, found.running_since) == expected


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (attempt("Failed", ended(1, message="x" * 500 + "y" * 300 + "\n")), "y" * 300),
        (attempt("Failed", ended(137, "OOMKilled")), "OOMKilled"),
        (attempt("Failed", ended(137, message="log"), message="past deadline"), "past deadline"),
    ],
)
def test_a_failure_has_the_most_telling_words(found, expected):
    assert found.message == expected
