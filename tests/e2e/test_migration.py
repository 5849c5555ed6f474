"""Installing over what node-readiness-controller leaves behind."""

import json

from tests.builders import as_yaml, bootstrap_doc, node_doc, rule_doc, taint
from tests.e2e.harness import cluster_on, eventually
from webhook.cluster import paths
from webhook.objects import names
from webhook.sandbox.kubelets import Kubelets

# Stands in for NRC's definition: the same names, and a schema that stores whatever NRC would.
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"nodereadinessrules.{names.GROUP}"},
    "spec": {
        "group": names.GROUP,
        "scope": "Cluster",
        "names": {"kind": names.RULE_KIND, "plural": "nodereadinessrules"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}
STATUS = {
    "observedGeneration": 1,
    "appliedNodes": ["held"],
    "nodeEvaluations": [{"nodeName": "held", "taintStatus": "Present", "conditionResults": []}],
}


async def test_no_finished_node_is_tainted_and_no_held_node_is_released(plane):
    await plane.kubectl("apply", "-f", "-", stdin=as_yaml(DEFINITION))
    await plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    rules = [
        bootstrap_doc("boot"),
        rule_doc("live", effect="NoExecute"),
        # NRC's webhook is optional, so its users have stored rules that ours would refuse.
        bootstrap_doc("lax", nodeSelector={}, conditionPolicy="anyOf"),
        rule_doc("dry", dryRun=True),
    ]
    uids = {}
    for rule in rules:
        rule["metadata"]["finalizers"] = [names.FINALIZER]
        stored = await plane.client.save(paths.RULES, {**rule, "status": STATUS})
        uids[rule["metadata"]["name"]] = stored["metadata"]["uid"]
    by_uid = {names.MARK_PREFIX + uids["boot"]: json.dumps({"rule-name": "boot"})}
    by_name = {names.MARK_PREFIX + "boot": "true"}
    fine = {"live": "True", "lax": "True"}
    evicting = [taint("live", "NoExecute")]
    for node in (
        node_doc("finished", annotations=by_uid, boot="False", **fine),
        node_doc("finished-long-ago", annotations=by_name, **fine),
        node_doc("held", taints=[taint("boot")], **fine),
        *(node_doc(f"sick-{n}", annotations=by_uid, taints=evicting, lax="True") for n in range(3)),
    ):
        await Kubelets(plane.client).register(node)

    async with cluster_on(plane) as cluster:
        await cluster.start()
        await cluster.counts("boot", active=1, ready=5)
        await cluster.counts("live", active=3, ready=3)
        assert "readiness.k8s.io/boot" in await cluster.event("TaintAdopted", "held")
        assert [
            each for each in cluster.timeline.moments if each.what in ("tainted", "lifted")
        ] == []
        assert [(await cluster.rule(each["metadata"]["name"]))["spec"] for each in rules] == [
            each["spec"] for each in rules
        ]
        assert (await cluster.apply(*rules)).code == 0

        if await cluster.minor_version() > 30:
            for selector, name in (
                ("spec.dryRun=true", "dry"),
                ("spec.taint.key=readiness.k8s.io/lax", "lax"),
            ):
                found = await cluster.kubectl(
                    "get", "nrr", "--field-selector", selector, "-o", "name"
                )
                assert found.out.split("/")[1:] == [f"{name}\n"]

        await cluster.report("held", boot="True")
        await cluster.held_by(node="held")
        assert by_uid.keys() <= (await cluster.node("held"))["metadata"]["annotations"].keys()
        await cluster.kubectl("delete", "nrr", "--all", "--timeout=30s")
        await eventually(cluster.tainted, set())
        assert "annotations" not in (await cluster.node("finished-long-ago"))["metadata"]
