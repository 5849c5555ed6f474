"""The toleration policy, selector keys and aliases."""

import asyncio

import pytest

from tests.builders import (
    POOL,
    WILDCARD,
    daemon_set_doc,
    pod_doc,
    pod_spec,
    policy_doc,
    rule_doc,
    toleration,
)
from tests.e2e.harness import eventually
from tests.scrape import api_metrics, webhook_calls
from webhook.cluster import paths, snapshot
from webhook.objects import names
from webhook.objects.workloads import POD_SPEC_PATHS
from webhook.sandbox.kubelets import as_kubelet

DRY = ["--dry-run=server"]


def workload(version, kind, *tolerations):
    if kind == "Pod":
        return pod_doc("w", *tolerations)
    batch, labels = version == "batch/v1", {"app": "w"}
    pod = pod_spec(*tolerations, restartPolicy="Never" if batch else "Always")
    spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
    if version == "apps/v1":
        spec["selector"] = {"matchLabels": labels}
    if kind == "CronJob":
        spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "w"}, "spec": spec}


async def with_mode(cluster, mode, **more):
    async def answer():
        result = await cluster.apply(pod_doc("probe", WILDCARD), flags=DRY)
        return result.code, "skips" in result.err

    await cluster.given(rule_doc("a"), policy_doc(tolerations={"mode": mode, **more}))
    await eventually(answer, (mode == "Enforce", mode != "Off"))


async def test_each_workload_kind_is_warned_about_by_default_and_denied_under_enforce(cluster):
    offenders = [workload(*kind, toleration("a")) for kind in POD_SPEC_PATHS]
    await cluster.given(rule_doc("a"))
    warned = await cluster.apply(*offenders, flags=DRY)
    assert (warned.code, warned.err.count("skips readiness.k8s.io/a:NoSchedule")) == (
        0,
        len(offenders),
    )
    await with_mode(cluster, "Enforce")
    denied = await cluster.apply(*offenders, flags=DRY)
    assert denied.err.count("denied the request") == len(offenders)
    assert (
        "toleration {key: readiness.k8s.io/a, operator: Exists, effect: NoSchedule}" in denied.err
    )
    assert "exemptNamespaces" in denied.err
    await with_mode(cluster, "Off")


async def test_an_ordinary_pod_or_workload_never_reaches_us(cluster):
    await with_mode(cluster, "Enforce")
    before = webhook_calls(await api_metrics(cluster.client))
    other = {"key": "dedicated", "operator": "Exists"}
    kinds = [kind for kind in POD_SPEC_PATHS if kind[1] != "DaemonSet"]
    for tolerations in ([], [other]):
        result = await cluster.apply(*(workload(*kind, *tolerations) for kind in kinds), flags=DRY)
        assert (result.code, result.err) == (0, "")
    assert webhook_calls(await api_metrics(cluster.client)) == before


async def test_who_is_exempt(cluster):
    await with_mode(cluster, "Enforce", exemptNamespaces=["kube-public"])
    exempt = [
        pod_doc("p", WILDCARD, namespace=n) for n in ("kube-system", "kube-public", names.NAMESPACE)
    ]
    harmless = pod_doc("p", {"operator": "Exists", "effect": "NoExecute"})
    assert (await cluster.apply(*exempt, harmless, flags=DRY)).err == ""

    await cluster.given(rule_doc("b", agents=["listed"]))
    await cluster.given(daemon_set_doc("listed", WILDCARD))
    node = await cluster.join()
    await cluster.until("bound", "listed")

    mirror = pod_doc("mirror", WILDCARD, nodeName="n")
    owner = {
        "apiVersion": "v1",
        "kind": "Node",
        "name": "n",
        "uid": node["metadata"]["uid"],
        "controller": True,
    }
    mirror["metadata"] |= {
        "annotations": {"kubernetes.io/config.mirror": "x"},
        "ownerReferences": [owner],
    }
    assert "denied" in (await cluster.apply(mirror, flags=DRY)).err
    assert await cluster.client.save(
        paths.within(paths.PODS, "default"), mirror, headers=as_kubelet("n")
    )

    forged = pod_doc("forged", WILDCARD, namespace="agents")
    forged["metadata"]["ownerReferences"] = cluster.pods("listed")[0]["metadata"]["ownerReferences"]
    assert "denied" in (await cluster.apply(forged)).err


async def test_an_update_that_adds_no_toleration_always_passes(cluster):
    await cluster.given(daemon_set_doc("x", WILDCARD))
    await with_mode(cluster, "Enforce")
    assert (await cluster.apply(daemon_set_doc("x", WILDCARD, image="example.com/v2"))).code == 0
    assert (await cluster.apply(daemon_set_doc("x", WILDCARD, toleration("a")))).code == 1


async def test_the_daemonset_controllers_pods_are_held_to_the_policy_in_one_review(cluster):
    async def reviews():
        text = await api_metrics(cluster.client)
        hooks = ("pods", "pod-tolerations")
        return [webhook_calls(text, name=f"{hook}.readiness.node.x-k8s.io") for hook in hooks]

    async def refused():
        params = {"fieldSelector": "involvedObject.name=unlisted,reason=FailedCreate"}
        events = (await cluster.client.get(paths.EVENTS, params=params))["items"]
        return any("skips readiness.k8s.io/a:NoSchedule" in each["message"] for each in events)

    await cluster.given(daemon_set_doc("unlisted", WILDCARD))
    await with_mode(cluster, "Enforce")
    before = await reviews()
    await cluster.join()
    await eventually(refused)
    assert cluster.pods("unlisted") == []
    assert [now > then for now, then in zip(await reviews(), before, strict=True)] == [True, False]


async def test_tolerations_that_we_left_behind_stop_no_pod(cluster):
    await with_mode(cluster, "Enforce")
    await cluster.given(rule_doc("b", agents=["x"]))
    await cluster.given(daemon_set_doc("x"))
    await cluster.tolerates("x", "a", "b")
    await cluster.kubectl("delete", "nrr", "b")
    await cluster.join(a="True")
    await cluster.until("bound", "x")


async def test_selector_keys_refuse_other_labels_and_priorities(cluster):
    async def refusal(**spec):
        return (await cluster.apply(rule_doc("a", **spec), flags=DRY)).err

    async def refuses_priority():
        return "does not list priority 3" in await refusal(priority=3)

    await cluster.given(policy_doc(selectorKeys=[{"priority": 0, "keys": ["pool"]}]))
    await eventually(refuses_priority)
    assert 'does not allow "zone" at priority 0' in await refusal(select={"zone": "a"})
    assert await refusal() == ""


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({**policy_doc(), "metadata": {"name": "other"}}, 'only the policy named "default"'),
        (policy_doc(nodeAliases=[{"nodeSelector": {}, "names": ["a b"]}]), "cannot be a label"),
    ],
)
async def test_an_invalid_policy_is_refused(cluster, policy, words):
    assert words in (await cluster.apply(policy)).err


async def aliases(cluster):
    nodes = (await snapshot.read_nodes(cluster.client)).values()
    return {n.name: n.labels[names.ALIAS_LABEL] for n in nodes if names.ALIAS_LABEL in n.labels}


async def test_aliases_are_kept_for_life_and_freed_by_deletion(cluster):
    await cluster.given(
        policy_doc(nodeAliases=[{"nodeSelector": {"matchLabels": POOL}, "names": ["grace", "ada"]}])
    )
    expected = {}
    for node, alias in (("n1", "ada"), ("n2", "grace")):
        await cluster.join(node)
        await eventually(lambda: aliases(cluster), expected := {**expected, node: alias})
    await cluster.join("n3")
    assert "hashSuffix" in await cluster.event("AliasesExhausted", "n3")
    await cluster.patch_node("n2", metadata={"labels": {"pool": "cpu"}})
    await cluster.kubectl("delete", "node", "n1")
    await eventually(lambda: aliases(cluster), {"n2": "grace", "n3": "ada"})


async def test_aliases_stay_unique_across_a_change_of_leader(cluster):
    pool = {
        "nodeSelector": {"matchLabels": POOL},
        "names": [f"name{n}" for n in range(60)],
        "hashSuffix": True,
    }
    await cluster.given(policy_doc(nodeAliases=[pool]))
    leader = await cluster.leader()
    await cluster.join_many(30, "early")
    await asyncio.gather(cluster.join_many(50, "late"), leader.process.terminate())

    async def distinct():
        return len(set((await aliases(cluster)).values()))

    await eventually(distinct, 80)


async def test_under_enforce_kubectl_debug_works_in_kube_system_only(cluster):
    await cluster.given(policy_doc(tolerations={"mode": "Enforce"}), rule_doc("a"))
    await cluster.join()

    async def debug(namespace):
        command = (
            "debug",
            "node/n",
            "-n",
            namespace,
            "--image=example.com/shell",
            "--attach=false",
        )
        return (await cluster.plane.run("kubectl", *command)).code

    await eventually(lambda: debug("default"), 1)
    assert await debug("kube-system") == 0
    await cluster.kubectl("delete", "pods", "--all", "-n", "kube-system", "--force")
