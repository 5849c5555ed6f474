"""Where the API server keeps what we use."""

from urllib.parse import quote

from webhook.objects.names import API_VERSION, APP

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
POD_TEMPLATES = "/api/v1/podtemplates"
JOBS = "/apis/batch/v1/jobs"
DAEMON_SETS = "/apis/apps/v1/daemonsets"
REVISIONS = "/apis/apps/v1/controllerrevisions"
DEPLOYMENTS = "/apis/apps/v1/deployments"
LEASES = "/apis/coordination.k8s.io/v1/leases"
SECRETS = "/api/v1/secrets"
CONFIG_MAPS = "/api/v1/configmaps"
EVENTS = "/api/v1/events"
ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
RULES = f"/apis/{API_VERSION}/nodereadinessrules"
POLICIES = f"/apis/{API_VERSION}/nodereadinesspolicies"
ADMISSION_POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
ADMISSION_BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
WEBHOOK_CONFIGURATIONS = (
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
)


def within(collection: str, namespace: str) -> str:
    prefix, _, plural = collection.rpartition("/")
    return f"{prefix}/namespaces/{quote(namespace, safe='')}/{plural}"


def of(collection: str, key: str) -> str:
    """One object, by `name` or `namespace/name`."""
    namespace, _, name = key.rpartition("/")
    return f"{within(collection, namespace) if namespace else collection}/{quote(name, safe='')}"


def own(collection: str, namespace: str) -> str:
    """Each object that we install or make has the same name."""
    return of(collection, f"{namespace}/{APP}")
