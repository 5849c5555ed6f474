"""The little that we keep of a test's PodTemplate, its Jobs and their pods."""

from hashlib import sha256
from sys import intern

import msgspec
from msgspec import Raw, Struct

from webhook.objects import names
from webhook.objects.daemonset import TemplateSpec
from webhook.objects.pod import ContainerState, PodDocument, decode_pod
from webhook.objects.wire import Condition, Json, Meta, Wire, seconds_of

_LONGEST_MESSAGE = 300
_NOT_ITS_OWN_EXIT = ("StartError", "ContainerCannotRun", "ContainerStatusUnknown", "Unknown")
"""The command could not be started, or the kubelet lost it, as in a reboot."""


def digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


class _TemplateDocument(Wire, frozen=True):
    metadata: Meta
    template: Json = {}


class Template(Struct, frozen=True):
    key: str
    version: str
    pod: Json
    spec_hash: str
    images: list[str]

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Template:
        stored = msgspec.json.decode(raw, type=_TemplateDocument)
        meta, pod = stored.metadata, stored.template
        key, spec = f"{meta.namespace}/{meta.name}", pod.get("spec") or {}
        images = msgspec.convert(spec, TemplateSpec).images
        return cls(key, meta.resource_version, pod, digest(spec), images)


class _JobStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _JobSpec(Wire, frozen=True):
    backoff_limit: int = 0


class _JobDocument(Wire, frozen=True):
    metadata: Meta
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()


class Origin(Wire, frozen=True):
    """What a Job was made from. It is the Job's annotation."""

    node: str = ""
    template: str = ""
    """The hash of the template's spec."""
    pod: str = ""
    """The hash of that, with its labels and with the rule's tolerations."""
    remade: int = 0
    """How many Jobs before it ended with no verdict."""


class Job(Struct, frozen=True, gc=False):
    key: str
    version: str
    uid: str
    node: str
    template: str
    pod: str
    remade: int
    retries: int
    ended: float | None

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Job:
        stored = msgspec.json.decode(raw, type=_JobDocument)
        meta = stored.metadata
        try:
            origin = msgspec.json.decode(
                (meta.annotations or {}).get(names.TEST_ORIGIN, ""), type=Origin
            )
        except msgspec.DecodeError:
            origin = Origin()
        ends = (
            each.since or 0
            for each in stored.status.conditions
            if each.type in ("Complete", "Failed") and each.status == "True"
        )
        return cls(
            f"{meta.namespace}/{meta.name}",
            meta.resource_version,
            intern(meta.uid),
            intern(origin.node),
            intern(origin.template),
            intern(origin.pod),
            origin.remade,
            stored.spec.backoff_limit,
            next(ends, None),
        )


class Attempt(Struct, frozen=True, gc=False):
    """One pod of a Job."""

    key: str
    version: str
    job: str
    """Its UID."""
    node: str
    exit_code: int | None = None
    """Only if the test itself ended the pod."""
    message: str = ""
    """What the test said as it failed, or why it has no exit code."""
    running_since: float | None = None
    unschedulable: bool = False

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Attempt:
        pod = decode_pod(raw)
        meta = pod.metadata
        job = next((each.uid for each in meta.owner_references if each.kind == "Job"), "")
        exit_code, message = _outcome(pod)
        return cls(
            f"{meta.namespace}/{meta.name}",
            meta.resource_version,
            intern(job),
            intern(pod.node),
            exit_code,
            message,
            _running_since(pod),
            pod.unschedulable,
        )


def _states(pod: PodDocument) -> list[ContainerState]:
    """A sidecar is not the test: it starts before its image is there, and is killed after it."""
    statuses = pod.status.init_container_statuses + pod.status.container_statuses
    return [each.state for each in statuses if each.name not in pod.spec.sidecars]


def _cannot_run(state: ContainerState) -> bool:
    """The other containers may be waiting for this one, so how they fare says nothing."""
    if state.waiting:
        return state.waiting.reason != "PodInitializing"
    return state.terminated is not None and state.terminated.reason in _NOT_ITS_OWN_EXIT


def _outcome(pod: PodDocument) -> tuple[int | None, str]:
    status = pod.status
    disrupted = any(c.type == "DisruptionTarget" and c.status == "True" for c in status.conditions)
    if disrupted or status.reason == "Evicted" or pod.metadata.deletion_timestamp:
        return None, "was evicted or deleted"
    if status.phase == "Succeeded":
        return 0, ""
    failed = [each.terminated for each in _states(pod) if each.terminated]
    failed = [each for each in failed if each.exit_code]
    if status.phase == "Failed" and failed and not any(map(_cannot_run, _states(pod))):
        # The kubelet speaks if it stopped the pod, as at its own activeDeadlineSeconds.
        said = status.message or failed[0].message.strip() or failed[0].reason
        # The end of a log says the most.
        return failed[0].exit_code, said[-_LONGEST_MESSAGE:]
    said = ": ".join(filter(None, [pod.trouble, status.message or pod.details]))
    return None, said[:_LONGEST_MESSAGE]


def _running_since(pod: PodDocument) -> float | None:
    """A kubelet's clock can be behind, but nothing starts before its pod is made."""
    starts = [seconds_of(each.running.started_at) for each in _states(pod) if each.running]
    is_over = pod.metadata.deletion_timestamp or pod.status.phase == "Failed"
    if not starts or is_over or any(map(_cannot_run, _states(pod))):
        return None
    made = pod.metadata.creation_timestamp
    return max(made.timestamp() if made else 0, min(each or 0 for each in starts))


class TestNamespace:
    """All that is known of the tests in one namespace."""

    __test__ = False

    def __init__(self) -> None:
        self.templates: dict[str, Template] = {}
        self.jobs: dict[str, Job] = {}
        self.attempts: dict[str, tuple[Attempt, ...]] = {}
        """By the UID of their Job."""

    def attempt_changed(self, old: Attempt | None, new: Attempt | None) -> None:
        if old and (rest := [each for each in self.attempts.pop(old.job) if each.key != old.key]):
            self.attempts[old.job] = tuple(rest)
        if new:
            self.attempts[new.job] = (*self.attempts.get(new.job, ()), new)
