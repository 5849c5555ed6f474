"""Pulling ahead, with real kubelets and a slow registry."""

import json

from tests.builders import bootstrap_doc, pod_doc
from tests.nodes.cluster import eventually
from tests.nodes.registry import HOST, PASSWORD, slow_registry
from webhook.objects.names import NAMESPACE, PREFETCH_LABEL

WITH_PREFETCH = (
    "--set=prefetch.enabled=true,prefetch.imagePullSecrets[0].name=registry",
    r"--set=nodeSelector.kubernetes\.io/hostname=old",
)


async def test_images_are_pulled_but_never_run_and_no_trouble_holds_a_node_or_leaves_a_pod(cluster):
    async def pulling():
        pods = await cluster.pods(NAMESPACE, PREFETCH_LABEL)
        return sorted(pod["spec"]["nodeName"] for pod in pods)

    def pulled(name):
        return lambda: registry.pulled_on(cluster.machines[name])

    async def wanted(*images):
        rule = bootstrap_doc("storage", "cni", agents=["storage"], prefetchImages=images)
        await cluster.apply(rule)

    async def opens(name):
        cluster.machines[name].mend_storage()
        await cluster.until_open(name)
        await eventually(pulling, [])

    async with slow_registry() as registry:
        cluster.add_node("old")
        await cluster.install(*WITH_PREFETCH)
        as_root, as_user = registry.add("root", 1), registry.add("user", 1, user="1000")
        private, last = registry.add("private", 1), registry.add("last", 1)

        # A missing image and a private one are passed over, as is each on a node that is full.
        await wanted(f"{HOST}/missing:1", as_root, private, as_user, last)
        cluster.add_node("new", storage=False)
        cluster.add_node("full", storage=False, flags=["--max-pods=2"])
        await eventually(pulled("new"), ["root", "user", "last"])
        await cluster.until_running("full", "storage")
        await eventually(pulling, [])
        cluster.machines["full"].mend_storage()
        await cluster.until_open("full")

        # With the Secret, the private one comes too.
        login = json.dumps({"auths": {HOST: {"auth": PASSWORD}}})
        secret = ("secret", "generic", "registry", "--type=kubernetes.io/dockerconfigjson")
        await cluster.kubectl(
            "create", *secret, "-n", NAMESPACE, f"--from-literal=.dockerconfigjson={login}"
        )
        await wanted(registry.add("private-too", 1), registry.add("slow", 20), registry.add("x", 1))
        await eventually(pulled("new"), ["root", "user", "last", "private-too", "slow"])

        # The leader dies during a pull, and the node is ready before another leads.
        await cluster.kill_replicas()
        assert await pulling() == ["new"]
        cluster.machines["new"].mend_storage()
        await cluster.until_running("new", "storage", ready=True)
        await cluster.revive_replicas()
        await cluster.until_open("new")
        await eventually(pulling, [])

        # Nothing has run, although each of these says so when it does.
        assert registry.ran == []
        for name, image in (("root", as_root), ("user", as_user)):
            pod = pod_doc(name, image=image, nodeName="new", restartPolicy="Never")
            await cluster.apply(pod)
        await eventually(lambda: sorted(registry.ran), ["root", "user"])
        assert pulled("new")() == ["root", "user", "last", "private-too", "slow"]

        # The API server refuses our pod.
        await cluster.until_serving()
        await cluster.kubectl("create", "quota", "none", "--hard=pods=0", "-n", NAMESPACE)
        cluster.add_node("refused", storage=False)
        await cluster.until_running("refused", "storage")
        await opens("refused")
        assert pulled("refused")() == []
        await cluster.kubectl("delete", "quota", "none", "-n", NAMESPACE)

        await wanted(registry.add("endless", 300))
        cluster.add_node("late", storage=False)
        await eventually(pulled("late"), ["endless"])
        await cluster.helm("uninstall")
        assert await pulling() == []
