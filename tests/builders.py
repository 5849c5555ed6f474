"""Minimal valid objects. A test changes only what it is about."""

from io import BytesIO

import msgspec
from msgspec.structs import replace

from webhook.fleet.snapshot import Snapshot
from webhook.gates import joining, plan
from webhook.gates.evaluate import evaluate
from webhook.gates.subject import no_room
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.node import Node
from webhook.objects.pod import DaemonSetPods, Pod, by_daemon_set
from webhook.objects.wire import timestamp
from webhook.offline import kubectl_yaml
from webhook.rules.graph import Graph
from webhook.rules.listings import resolved
from webhook.rules.rule import SIGNAL_FIELDS, Rule, Spec
from webhook.sandbox.kubelets import node_document
from webhook.signals.signal import Observations

SPEC_FIELDS = SIGNAL_FIELDS.union(Spec.__struct_encode_fields__)
NOW = 1_800_000_000
POOL = {"pool": "gpu"}
READY = {names.READY_LABEL: "true"}
WILDCARD = {"operator": "Exists"}


def as_yaml(*documents):
    kubectl_yaml.write(documents, out := BytesIO())
    return out.getvalue().decode()


def gate(name, effect="NoSchedule"):
    return f"readiness.k8s.io/{name}:{effect}"


def taint(name, effect="NoSchedule"):
    return {"key": f"readiness.k8s.io/{name}", "effect": effect}


def toleration(name, effect="NoSchedule"):
    return {**taint(name, effect), "operator": "Exists"}


def rule_doc(name, *after, key=None, effect="NoSchedule", select=POOL, agents=(), **spec):
    """Met when the condition named like its taint is True, or with `agents` when they are Ready."""
    key = key or name
    fields = {
        "nodeSelector": {"matchLabels": select},
        "taint": taint(key, effect),
        "enforcementMode": "continuous",
        "conditions": None if agents else [{"type": key, "requiredStatus": "True"}],
        "daemonSets": [{"namespace": "agents", "name": each} for each in agents] or None,
        "dependsOn": list(after) or None,
        **spec,
    }
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.RULE_KIND,
        "metadata": {"name": name},
        "spec": {field: value for field, value in fields.items() if value is not None},
    }


def bootstrap_doc(name, *after, **spec):
    return rule_doc(name, *after, enforcementMode="bootstrap-only", **spec)


def burn_in_doc(name, *after, attempts=None, template="burn-in", namespace="tests", **spec):
    """Met when a pod from the template has exited with 0."""
    test = {"namespace": namespace, "podTemplate": template}
    test |= {"attempts": attempts} if attempts else {}
    return bootstrap_doc(name, *after, **{"conditions": None, "test": test, **spec})


def template_doc(name="burn-in", namespace="tests", **fields):
    return {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"namespace": namespace, "name": name},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**fields)},
    }


def policy_doc(**spec):
    metadata = {"name": "default"}
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.POLICY_KIND,
        "metadata": metadata,
        "spec": spec,
    }


def pod_spec(*tolerations, image="example.com/app", **fields):
    spec = {"containers": [{"name": "main", "image": image}], **fields}
    return {**spec, "tolerations": list(tolerations)} if tolerations else spec


def pod_doc(name, *tolerations, namespace="default", **fields):
    metadata = {"namespace": namespace, "name": name}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": pod_spec(*tolerations, **fields),
    }


def daemon_set_doc(name, *tolerations, **fields):
    spec = pod_spec(*tolerations, **fields)
    for container in spec["containers"]:
        # A real kubelet would run the probe, so only a made-up image gets one.
        if container["image"].startswith("example.com/"):
            container["readinessProbe"] = {"tcpSocket": {"port": 8080}}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"namespace": "agents", "name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": spec,
            },
        },
    }


def node_doc(name="n", labels=POOL, taints=(), annotations=None, **conditions):
    document = node_document(name, labels)
    document["spec"] = {"taints": list(taints)} if taints else {}
    document["metadata"] |= {"annotations": annotations} if annotations else {}
    document["status"]["conditions"] += [{"type": t, "status": s} for t, s in conditions.items()]
    return document


def slice_doc(node, part=0, parts=1, generation=1, devices=8, tainted=(), driver="gpu.example.com"):
    """`tainted` has an effect for each of the first devices."""
    attributes = {name: {"string": f"{name}-of-{node}"} for name in ("uuid", "model", "driver")}
    offered = [
        {
            "name": f"gpu-{part}-{n}",
            "attributes": attributes,
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for n in range(devices)
    ]
    for device, effect in zip(offered, tainted, strict=False):
        device["taints"] = [{"key": "example.com/xid", "effect": effect}]
    pool = {"name": node, "generation": generation, "resourceSliceCount": parts}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node}-{driver}-{generation}-{part}"},
        "spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": offered},
    }


def stored(document, age=1000, deleting=False):
    """A rule as the server would have it at NOW."""
    metadata = {
        **document["metadata"],
        "uid": f"uid-{document['metadata']['name']}",
        "creationTimestamp": timestamp(NOW - age),
        "deletionTimestamp": timestamp(NOW) if deleting else None,
    }
    return Rule.parse({**document, "metadata": metadata})


def rule(name, *after, age=1000, deleting=False, **spec):
    return stored(rule_doc(name, *after, **spec), age, deleting)


def graph(*rules, now=NOW):
    return Graph(rules, now)


def node(name="n", age=0, **fields):
    """With the default age it is registering. With any other it is in service."""
    document = node_doc(name, **fields)
    document["metadata"] |= {"uid": f"uid-{name}", "creationTimestamp": timestamp(NOW - age)}
    return replace(Node.decode(msgspec.json.encode(document)), registering=age == 0)


def reporting(subject, **conditions):
    return msgspec.structs.replace(subject, conditions=node(**conditions).conditions)


def daemon_set(name, *tolerations, added=(), **fields):
    document = daemon_set_doc(name, *tolerations, **fields)
    document["metadata"]["annotations"] = {names.ADDED_TOLERATIONS: ",".join(added)}
    return msgspec.convert(document, DaemonSet)


def ready_pods(ready):
    """`ready` gives, for each DaemonSet that exists, the nodes where its pod is Ready."""
    return {
        key: DaemonSetPods(
            Pod(f"{key}-{n}", "1", n, key, ready=True, started=True, created=NOW) for n in nodes
        )
        for key, nodes in ready.items()
    }


def observed(now=NOW, ready=None, unsafe=()):
    return Observations(now, {}, ready_pods(ready or {}), unsafe, {})


def ample_room(rule, silent):
    return True


def verdicts_of(rules, subject, seen=None, previous=None, has_room=ample_room):
    return evaluate(rules, subject, seen or observed(rules.now), has_room, previous or {})


def reconcile(rules, subject, seen=None, previous=None):
    """The node after our write, and after Kubernetes has lifted its not-ready taint."""
    seen = seen or observed(rules.now)
    wanted = plan.reconciled(rules, subject, verdicts_of(rules, subject, seen, previous), seen.now)
    return replace(wanted, registering=False)


def admit(rules, sent):
    born = joining.as_created(sent, NOW)
    return plan.admitted(rules, born, verdicts_of(rules, born, has_room=no_room), NOW)


def snapshot_of(rules, nodes=(), daemon_sets=None, pods=()):
    known = daemon_sets or {}
    by_name = {each.name: each for each in nodes}
    return Snapshot(resolved(rules, known), by_name, known, by_daemon_set(known, pods), {})
