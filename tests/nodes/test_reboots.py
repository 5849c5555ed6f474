"""After a reboot a node takes no new work until its storage is up again."""

from contextlib import asynccontextmanager

from tests.builders import as_yaml, gate
from tests.nodes import backstop
from tests.nodes.cluster import UNREACHABLE, eventually, is_ready
from webhook.cluster import paths
from webhook.cluster.client import MERGE
from webhook.cluster.errors import ApiError


async def add_working_node(cluster, name):
    machine = cluster.add_node(name)
    await cluster.until_open(name)
    await eventually(lambda: bool(cluster.happened(name, "lifted", "storage")))
    cluster.timeline.moments.clear()
    machine.break_storage()
    return machine


async def boot_with_work_pending(cluster, name):
    """Once Kubernetes has given the node up."""

    async def unreachable():
        return UNREACHABLE in await cluster.taints(name)

    await eventually(unreachable)
    await cluster.submit_workload(name)
    cluster.machines[name].boot()


async def agents_ready(cluster, node):
    return {pod["metadata"]["labels"]["app"] for pod in await cluster.agents(node) if is_ready(pod)}


async def assert_waits_for_storage(cluster, node):
    await eventually(lambda: cluster.taints(node), {gate("storage")})
    await eventually(lambda: agents_ready(cluster, node), {"cni"})
    assert not cluster.happened(node, "lifted", "storage")
    assert not cluster.happened(node, "bound", f"work-{node}")
    cluster.machines[node].mend_storage()
    assert await cluster.workload_found_storage(node)


@asynccontextmanager
async def pod_statuses_frozen(cluster, node):
    """A kubelet corrects its pods just after it reports its boot. This makes that moment last."""
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "frozen"}}
    writes = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [{**writes, "resources": ["pods/status"]}]},
        "validations": [{"expression": f"object.spec.?nodeName.orValue('') != '{node}'"}],
    }
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    documents = (
        {**common, "kind": "ValidatingAdmissionPolicy", "spec": policy},
        {**common, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    pod = (await cluster.agents(node))[0]["metadata"]["name"]

    async def refused():
        path = paths.of(paths.PODS, f"agents/{pod}") + "/status"
        try:
            await cluster.client.request(
                "PATCH", path, {}, params={"dryRun": "All"}, headers={"Content-Type": MERGE}
            )
        except ApiError as error:
            return "'frozen'" in str(error)
        return False

    await cluster.apply(*documents)
    await eventually(refused)
    yield
    await cluster.kubectl("delete", "-f-", stdin=as_yaml(*documents))


async def test_a_node_that_returns_from_not_ready_waits_for_its_storage(installed):
    machine = await add_working_node(installed, "slow")
    machine.cut_power()

    await boot_with_work_pending(installed, "slow")

    await assert_waits_for_storage(installed, "slow")


async def test_with_both_replicas_dead_the_backstop_keeps_a_rebooted_node_closed(installed):
    machine = await add_working_node(installed, "unseen")
    machine.cut_power()
    await installed.kill_replicas()

    await boot_with_work_pending(installed, "unseen")

    await backstop.until_holding(installed, "unseen")
    await eventually(lambda: agents_ready(installed, "unseen"), {"cni"})
    assert not installed.happened("unseen", "tainted", "storage"), "a replica was up after all"
    await installed.revive_replicas()
    await assert_waits_for_storage(installed, "unseen")


async def test_a_quick_reboot_closes_the_gates_while_the_pods_still_read_as_ready(installed):
    machine = await add_working_node(installed, "quick")

    async with pod_statuses_frozen(installed, "quick"):
        machine.cut_power()
        machine.boot()
        await eventually(lambda: installed.taints("quick"), {gate("cni"), gate("storage")})
        assert await agents_ready(installed, "quick") == {"cni", "storage"}
    await installed.submit_workload("quick")

    await assert_waits_for_storage(installed, "quick")
    assert not installed.happened("quick", "reported", "Ready=Unknown"), "Kubernetes noticed"
