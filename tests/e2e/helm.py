"""Verbs for tests that install the chart, and play the kubelet for its pods."""

from tests.builders import daemon_set_doc, rule_doc
from tests.e2e.harness import eventually
from webhook.cluster import paths
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox.processes import until


async def helm(plane, *arguments):
    result = await plane.run("helm", *arguments)
    assert result.code == 0, result.err
    return result


async def start_as_deployed(cluster):
    """One replica in place of all, with those of the Deployment's flags that need no pod."""
    deployment = await cluster.client.get(paths.own(paths.DEPLOYMENTS, NAMESPACE))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    await cluster.stop()
    cluster.product.launch(*(each for each in container["args"][1:] if "$(" not in each))
    await cluster.product.scale_up(1)
    await cluster.leader()
    return container


async def run_hook(cluster, name):
    """Run the Job's arguments under the Job's account. Returns its container."""
    path = paths.of(paths.JOBS, f"{NAMESPACE}/{APP}-{name}")

    def own_pods():
        pods = (each.document for each in cluster.kubelets.pods.items.values())
        running = (each for each in pods if each["status"]["phase"] == "Running")
        return [each for each in running if each["metadata"]["name"].startswith(f"{APP}-{name}")]

    pod = (await until(lambda: cluster.client.find(path), "the Job"))["spec"]["template"]["spec"]
    assert pod["securityContext"]["runAsNonRoot"] and {"operator": "Exists"} in pod["tolerations"]
    token = await cluster.kubectl("create", "token", pod["serviceAccountName"], "-n", NAMESPACE)
    kubeconfig = cluster.plane.write_kubeconfig(name, token.out.strip())
    result = await cluster.readiness(*pod["containers"][0]["args"], "--kubeconfig", kubeconfig)
    assert result.code == 0, result.err
    await eventually(lambda: len(own_pods()), 1)
    await cluster.kubelets.run(own_pods()[0], (0, ""))
    return pod["containers"][0]


async def main_job(cluster, tolerations=lambda name: ()):
    """A node joins and is held, its agents start in order, and each taint lifts in its turn."""
    waits = {"cni": [], "gpu": ["cni"]}
    cluster.hold_pods(*waits)
    await cluster.given(*(rule_doc(name, *after, agents=[name]) for name, after in waits.items()))
    await cluster.given(*(daemon_set_doc(name, *tolerations(name)) for name in waits))
    await cluster.join()
    await cluster.held_by("cni", "gpu")
    await cluster.make_ready("cni")
    await cluster.held_by("gpu")
    await cluster.make_ready("gpu")
    await cluster.until("lifted", "gpu")
    assert list(cluster.timeline.faults("n", waits)) == []
