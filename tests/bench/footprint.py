"""What a large fleet costs: peak memory, and the work that heartbeats cause."""

import time

from tests.bench import rig
from tests.builders import bootstrap_doc, daemon_set_doc, pod_doc, rule_doc
from tests.scrape import api_metrics, webhook_calls, writes
from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC
from webhook.cluster.snapshot import read_nodes
from webhook.objects.names import NAMESPACE
from webhook.objects.wire import timestamp
from webhook.sandbox.kubelets import Kubelets, as_kubelet
from webhook.sandbox.product import installed

NODES = rig.names(5000)
MET = {f"r{n}": "True" for n in range(10)}
RULES = [bootstrap_doc(f"r{n}", f"r{n - 1}" if n else "absent") for n in range(10)]
AGENTS = ("x", "y", "z")


async def restarted(plane, product):
    """A new process, so that its peak takes in the listing of every node."""
    for replica in product.replicas:
        replica.process.kill()
        await plane.client.request("DELETE", paths.own(paths.LEASES, NAMESPACE))
    replica = product.launch(host=product.service_ip)
    await product.scale_up(1)
    return replica.process


async def heartbeat(plane, name):
    patch = {
        "status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": timestamp(time.time())}]}
    }
    headers = {**as_kubelet(name), "Content-Type": STRATEGIC}
    await plane.client.request(
        "PATCH", f"{paths.of(paths.NODES, name)}/status", patch, headers=headers
    )


async def activity(plane):
    text = await api_metrics(plane.client)
    rules = sum(writes(text, "nodereadinessrules", part) for part in ("", "status"))
    return writes(text, "nodes") + rules + webhook_calls(text)


async def add_pod(plane, owner, node):
    agent = owner["metadata"]["name"]
    pod = pod_doc(f"{agent}-{node}", namespace="agents", nodeName=node)
    reference = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": agent, "controller": True}
    pod["metadata"] |= {
        "labels": {"app": agent},
        "ownerReferences": [{**reference, "uid": owner["metadata"]["uid"]}],
    }
    pod["spec"]["containers"][0]["env"] = [
        {"name": f"SETTING_{n}", "value": node} for n in range(20)
    ]
    stored = await plane.client.save(paths.within(paths.PODS, "agents"), pod)
    await Kubelets(plane.client).set_ready(stored, True)


async def rows(options):
    async with rig.bare() as plane, installed(plane) as product:
        await restarted(plane, product)
        for rule in RULES:
            await plane.client.save(paths.RULES, rule)
        await rig.populate(plane, NODES, **MET)
        server = await restarted(plane, product)
        await rig.counted(plane, "r9", waiting=len(NODES))
        await plane.client.patch(paths.of(paths.RULES, "r0"), {"spec": {"dependsOn": None}})
        for rule in MET:
            await rig.counted(plane, rule, ready=len(NODES))
        await rig.events_sent(plane, len(NODES) // 5)
        assert not any(node.record.held for node in (await read_nodes(plane.client)).values())
        work = "Peak memory, 5,000 nodes and 10 rules"
        yield rig.Row(work, "MiB", rig.peak_mib(server), goal="<= 128 MiB")

        before, cpu = await activity(plane), rig.cpu_seconds(server)
        await rig.each(NODES, lambda name: heartbeat(plane, name))
        note = f"{(rig.cpu_seconds(server) - cpu) * 1000 / len(NODES):.2f} ms of CPU each"
        await rig.idle(server)
        caused = await activity(plane) - before
        yield rig.Row(
            "Writes and webhook calls for 5,000 heartbeats", "", caused, goal="0", note=note
        )

        await plane.kubectl("create", "namespace", "agents")
        for agent in AGENTS:
            owner = await plane.client.save(
                paths.within(paths.DAEMON_SETS, "agents"), daemon_set_doc(agent)
            )
            await rig.each(NODES, lambda node, owner=owner: add_pod(plane, owner, node))
        server = await restarted(plane, product)
        await plane.client.save(paths.RULES, rule_doc("pods", agents=AGENTS))
        await rig.counted(plane, "pods", ready=len(NODES))
        yield rig.Row("Peak memory with 15,000 watched pods too", "MiB", rig.peak_mib(server))
