"""The image that the Dockerfile builds, under the restricted Pod Security level."""

import json

from tests.builders import pod_doc
from tests.nodes.cluster import DEPLOYMENT
from webhook.objects.names import NAMESPACE


async def users(cluster):
    names = [pod["metadata"]["name"] for pod in await cluster.replicas()]
    answers = [
        await cluster.kubectl("exec", "-n", NAMESPACE, each, "--", "id", "-u") for each in names
    ]
    return [int(each.out) for each in answers]


async def test_it_serves_as_its_own_user_and_as_one_that_openshift_would_assign(cluster):
    unrestricted = json.dumps(pod_doc("unrestricted", namespace=NAMESPACE))
    cluster.add_node("a")
    await cluster.install()
    refusal = await cluster.plane.run("kubectl", "create", "-f", "-", stdin=unrestricted)
    assert 'violates PodSecurity "restricted' in refusal.err
    assert await users(cluster) == [65532, 65532]

    assigned = {"runAsUser": 1000680000, "fsGroup": 1000680000}
    patch = {"spec": {"template": {"spec": {"securityContext": assigned}}}}
    await cluster.kubectl("patch", *DEPLOYMENT, "--patch", json.dumps(patch))
    await cluster.until_rolled_out()

    assert await users(cluster) == [1000680000, 1000680000]
    await cluster.submit_workload("b")
    cluster.add_node("b")
    assert await cluster.workload_found_storage("b")
    assert cluster.happened("b", "born", "storage")
