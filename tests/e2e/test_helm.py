"""Our chart, and a user's chart of rules and DaemonSets."""

import asyncio
import shutil

from tests.builders import WILDCARD, as_yaml, daemon_set_doc, rule_doc
from tests.chart import CHART
from tests.e2e.agents import strategy
from tests.e2e.backstop import holds_unseen_nodes, until_armed
from tests.e2e.harness import cluster_on, eventually
from tests.e2e.helm import helm, run_hook
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.objects.names import APP, NAMESPACE


async def test_one_chart_of_rules_and_daemon_sets_installs_upgrades_and_uninstalls(
    cluster, tmp_path
):
    shutil.copytree(MANIFESTS / "examples" / "gpu-node", tmp_path / "templates")
    agents = tmp_path / "templates" / "agents.yaml"
    agents.write_text(agents.read_text().partition("---\n")[2])
    # Helm must own the namespace, and another test may have made the example's.
    for each in agents.parent.iterdir():
        each.write_text(each.read_text().replace("node-tests", "chart-tests"))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: gpu, version: 1.0.0}")
    await helm(cluster.plane, "install", "gpu", tmp_path)
    waits = {
        "cni": [],
        "storage": ["cni"],
        "gpu-driver": ["cni"],
        "validation": ["storage", "gpu-driver"],
    }
    await cluster.tolerates("cni", *waits)
    await cluster.tolerates("gpu-driver", "storage", "gpu-driver", "validation")
    cluster.kubelets.outcome = lambda pod: (0, "")
    await cluster.join()
    await cluster.kubelets.advertise("n", {"example.com/gpu": "1"})
    await cluster.kubelets.register_csi_driver("n", "disks.example.com")
    await cluster.until("lifted", "validation")
    await eventually(lambda: list(cluster.timeline.faults("n", waits)), [])

    listed = waits.keys() - {"validation"}
    for name in listed:
        await eventually(lambda name=name: strategy(cluster, name), ("RollingUpdate", None))
    generations = [await cluster.generation(name) for name in listed]
    for method in ("--server-side=true", "--server-side=false"):
        await helm(cluster.plane, "upgrade", "gpu", tmp_path, method)
        assert [await cluster.generation(name) for name in listed] == generations

    await cluster.join("held")
    await helm(cluster.plane, "uninstall", "gpu")
    await eventually(cluster.rule_names, set())
    await eventually(cluster.tainted, set())
    assert "annotations" not in (await cluster.node())["metadata"]


async def test_helm_uninstall_frees_every_node_and_pod_and_keeps_the_rules(plane):
    await helm(plane, "install", APP, CHART, "-n", NAMESPACE, "--create-namespace")
    async with cluster_on(plane, apply=False) as cluster:
        await cluster.start()
        await helm(plane, "upgrade", APP, CHART, "-n", NAMESPACE)
        await cluster.given(
            rule_doc("a"), rule_doc("b", "a", agents=["x"]), daemon_set_doc("x", WILDCARD)
        )
        await cluster.join()
        await cluster.until("gated", "x")
        await asyncio.gather(
            helm(plane, "uninstall", APP, "-n", NAMESPACE), run_hook(cluster, "cleanup")
        )
        await cluster.until("bound", "x")
        await eventually(lambda: cluster.product.replicas, [])
        assert (await cluster.tainted(), await cluster.rule_names()) == (set(), {"a", "b"})
        await cluster.kubectl("delete", "nrr", "--all", "--timeout=10s")


async def test_after_cleanup_a_plain_helm_upgrade_brings_everything_back(plane):
    await helm(plane, "install", APP, CHART, "-n", NAMESPACE, "--create-namespace")
    async with cluster_on(plane, apply=False) as cluster:
        await cluster.start()
        await cluster.given(rule_doc("a"))
        await until_armed(cluster.client)
        assert (await cluster.readiness("cleanup", "--yes")).code == 0
        await eventually(lambda: holds_unseen_nodes(cluster.client), False)
        await eventually(lambda: cluster.product.replicas, [])

        await helm(plane, "upgrade", APP, CHART, "-n", NAMESPACE)
        deployment = await cluster.client.get(paths.own(paths.DEPLOYMENTS, NAMESPACE))
        assert deployment["spec"]["replicas"] == 2
        await cluster.start()
        await until_armed(cluster.client)
        before = await cluster.client.get(paths.of(paths.ADMISSION_POLICIES, APP))
        for method in ("--server-side=true", "--server-side=false"):
            await helm(plane, "upgrade", APP, CHART, "-n", NAMESPACE, method)
        after = await cluster.client.get(paths.of(paths.ADMISSION_POLICIES, APP))
        assert after["metadata"]["generation"] == before["metadata"]["generation"]


async def test_kubectl_alone_installs_and_upgrades_in_one_step(plane, tmp_path):
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    for tag in ("1", "2"):
        image = {"name": f"localhost/{APP}", "newName": "example.com/r", "newTag": tag}
        overlay = {"resources": ["manifests"], "images": [image]}
        (tmp_path / "kustomization.yaml").write_text(as_yaml(overlay))
        await plane.kubectl("apply", "-k", tmp_path)
        deployment = await plane.client.get(paths.own(paths.DEPLOYMENTS, NAMESPACE))
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert container["image"] == f"example.com/r:{tag}"
        assert deployment["metadata"]["generation"] == int(tag)
