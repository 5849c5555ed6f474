"""The public names: what we write on other people's objects, and what we install."""

from hashlib import sha256

APP = "node-readiness-webhook"
NAMESPACE = "readiness-system"

GROUP = "readiness.node.x-k8s.io"
API_VERSION = f"{GROUP}/v1alpha1"
RULE_KIND = "NodeReadinessRule"
POLICY_KIND = "NodeReadinessPolicy"
POLICY_NAME = "default"
FINALIZER = f"{GROUP}/cleanup-taints"

STARTUP_TAINT_PREFIX = "startup-taint.cluster-autoscaler.kubernetes.io/"
STATUS_TAINT_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
TAINT_PREFIXES = ("readiness.k8s.io/", STARTUP_TAINT_PREFIX, STATUS_TAINT_PREFIX)

RECORD = "readiness.k8s.io/record"
MARK_PREFIX = "readiness.k8s.io/bootstrap-completed-"
GO_SIGNAL_PREFIX = "active.readiness.k8s.io/"
EXEMPT_LABEL = "readiness.k8s.io/exempt"
CORDONED_LABEL = "readiness.k8s.io/cordoned"
OVERDUE_LABEL = "readiness.k8s.io/overdue"
FAILED_LABEL = "readiness.k8s.io/failed"
READY_LABEL = "readiness.k8s.io/ready"
ALIAS_LABEL = "readiness.k8s.io/alias"

WAIVER_LABEL = "readiness.k8s.io/waiver"
ADDED_TOLERATIONS = "readiness.k8s.io/added-tolerations"
SCHEDULING_GATE = "readiness.k8s.io/ordering"
GATED_LABEL = "readiness.k8s.io/gated"
NODE_GONE = "readiness.k8s.io/node-gone"
PAUSED = "readiness.k8s.io/paused"
END_OF_PAUSE = f"{APP}-unpause"
"""The field manager under which the leader asks the webhook to end a pause."""
CARRIED_LABEL = "readiness.k8s.io/carried"
"""An earlier release put it on pods. We only take it off."""
PREFETCH_LABEL = "readiness.k8s.io/prefetch"
TEST_LABEL = "readiness.k8s.io/test"
TEST_ORIGIN = "readiness.k8s.io/test-origin"

REPLACEMENT_REQUESTED = "ReplacementRequested"
TEST_FAILED, OVERDUE = "TestFailed", "Overdue"
"""The reasons that we give that condition."""
KARPENTER_FINALIZER = "karpenter.sh/termination"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

HOSTNAME = "kubernetes.io/hostname"
NOT_READY = "node.kubernetes.io/not-ready"
NOT_READY_GATE = f"{NOT_READY}:NoSchedule"
UNREACHABLE = "node.kubernetes.io/unreachable"
AWAITING_LABELS = {
    "node.cloudprovider.kubernetes.io/uninitialized": "the cloud controller",
    "karpenter.sh/unregistered": "Karpenter",
    "node.cluster.x-k8s.io/uninitialized": "Cluster API",
}
"""Taints that their owners lift once they have labelled a new node."""

TAINT_OWNERS = {
    "node.cilium.io/agent-not-ready": "Cilium",
    "ebs.csi.aws.com/agent-not-ready": "the EBS CSI driver",
    "efs.csi.aws.com/agent-not-ready": "the EFS CSI driver",
    "cni.istio.io/not-ready": "Istio",
    **AWAITING_LABELS,
    NOT_READY: "Kubernetes",
}
"""Other projects' startup taints."""

LABEL_LENGTH = 63


def hashed(text: str, seed: str) -> str:
    """`text-HASH`, cut to fit a label."""
    suffix = sha256(seed.encode()).hexdigest()[:8]
    return f"{text[: LABEL_LENGTH - len(suffix) - 1]}-{suffix}"


def as_label(rule: str) -> str:
    return rule if len(rule) <= LABEL_LENGTH else hashed(rule, rule)


def go_signal(rule: str) -> str:
    return GO_SIGNAL_PREFIX + as_label(rule)
