"""The webhooks that need only the caches, called in this process over caches filled by hand."""

from types import SimpleNamespace

from tests.builders import (
    WILDCARD,
    daemon_set,
    daemon_set_doc,
    gate,
    node,
    node_doc,
    pod_doc,
    policy_doc,
    rule,
    rule_doc,
    taint,
    toleration,
)
from webhook.admission.app import admission_app
from webhook.cluster.caches import Caches
from webhook.cluster.clock import Clock
from webhook.cluster.errors import ApiError
from webhook.objects import names

caches = Caches(SimpleNamespace(clock=Clock()))
caches.rules.items |= {
    "a": rule("a", effect="NoExecute", agents=["x"]),
    "b": rule("b", "a", agents=["y"]),
}
caches.nodes.items["n"] = node()
caches.daemon_sets.items["agents/x"] = daemon_set("x")


async def _no_answer(*_, **__):
    raise ApiError(0, "there is no API server")


app = admission_app(SimpleNamespace(request=_no_answer), caches, names.NAMESPACE)


def review(new, old=None):
    request = {"uid": "u", "operation": "UPDATE" if old else "CREATE", "namespace": "agents"}
    return {"request": {**request, "userInfo": {"username": "u"}, "object": new, "oldObject": old}}


_pod = pod_doc("p", WILDCARD | {"effect": "NoSchedule"}, namespace="agents")
_pod["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "y", "controller": True}]
_pinned = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
_required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_pinned]}}
_pod["spec"]["affinity"] = {"nodeAffinity": _required}
_applied = daemon_set_doc("x")
_applied["spec"]["updateStrategy"] = {"type": "RollingUpdate", "rollingUpdate": {}}
_stored = daemon_set_doc("x", toleration("a", "NoExecute"))
_stored["metadata"]["annotations"] = {
    names.ADDED_TOLERATIONS: gate("a", "NoExecute"),
    names.PAUSED: "RollingUpdate",
}
_stored["spec"]["updateStrategy"] = {"type": "OnDelete", "rollingUpdate": {}}
_record = {names.RECORD: '{"held":{"readiness.k8s.io/a:NoExecute":{"since":1}},"passed":["x"]}'}
_policy = policy_doc(nodeAliases=[{"nodeSelector": {"matchLabels": {"a": "b"}}, "names": ["x"]}])
SAMPLES = {
    "nodes": review(node_doc(taints=[taint("b")], annotations=_record, a="True")),
    "pods": review(_pod),
    "own-pods": review(_pod),
    "daemonsets": review(_applied, _stored),
    "workloads": review(_pod, pod_doc("p")),
    "rule-deletions": review(None, rule_doc("a", "b", maxDisrupted="1%")),
    "policies": review(_policy, policy_doc()),
}


async def call(path, body):
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    headers = [(b"content-length", b"%d" % len(body))]
    await app(
        {"type": "http", "method": "POST", "path": f"/{path}", "headers": headers}, receive, send
    )
    return sent[0]["status"], sent[1]["body"]
