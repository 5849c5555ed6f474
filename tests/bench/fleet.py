"""Nodes and pods of a realistic size, and filling a cluster with them."""

import asyncio
import hashlib

from tests.builders import daemon_set_doc, node_doc, pod_doc
from webhook.cluster import paths
from webhook.sandbox.kubelets import Kubelets, condition

CONCURRENCY = 16
AGENT_PODS = paths.within(paths.PODS, "agents")


def boot_id(name):
    return hashlib.sha256(name.encode()).hexdigest()[32:]


def realistic(name, pool="gpu", taints=(), **conditions):
    """About 7 KB once stored, as on a cloud provider: most of it labels, images and fields."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    labels = {
        "pool": pool,
        "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "g5.12xlarge",
        "topology.kubernetes.io/region": "region-1",
        "topology.kubernetes.io/zone": f"region-1{'abc'[int(digest[0], 16) % 3]}",
        "example.com/instance-id": digest[:17],
        **{f"feature.example.com/cpu-flag-{n}": "true" for n in range(10)},
    }
    annotations = {"csi.volume.kubernetes.io/nodeid": f'{{"disk.example.com":"{digest[:17]}"}}'}
    node = node_doc(name, labels, taints, annotations)
    pressures = dict.fromkeys(("MemoryPressure", "DiskPressure", "PIDPressure"), "False")
    node["spec"]["providerID"] = f"example:///{digest[:17]}"
    node["status"]["conditions"] += [
        {**condition(kind, status), "reason": f"Reported{kind}", "message": f"{kind} is {status}"}
        for kind, status in (pressures | conditions).items()
    ]
    node["status"] |= {
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {
            "machineID": digest[:32],
            "bootID": boot_id(name),
            "kubeletVersion": "v1.34.3",
        },
        "images": [
            {
                "names": [f"example.com/app-{n}@sha256:{digest}", f"example.com/app-{n}:v1"],
                "sizeBytes": 10**8,
            }
            for n in range(16)
        ],
    }
    return node


def names(count, prefix="node"):
    return [f"{prefix}-{n:05}" for n in range(count)]


async def each(items, job):
    remaining = iter(items)

    async def worker():
        for item in remaining:
            await job(item)

    await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))


async def populate(plane, node_names, **fields):
    """Each registers as its kubelet, and then loses the not-ready taint that it was born with."""
    kubelets = Kubelets(plane.client)
    await each(node_names, lambda name: kubelets.register(realistic(name, **fields)))
    await asyncio.gather(*kubelets.refusals)


async def add_daemon_set(plane, name, *tolerations, **fields):
    document = daemon_set_doc(name, *tolerations, **fields)
    return await plane.client.save(paths.within(paths.DAEMON_SETS, "agents"), document)


def agent_pod(owner, node, *tolerations, **fields):
    agent = owner["metadata"]["name"]
    pod = pod_doc(f"{agent}-{node}", *tolerations, namespace="agents", **fields)
    reference = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": agent, "controller": True}
    pod["metadata"] |= {
        "labels": {"app": agent, "controller-revision-hash": "1"},
        "ownerReferences": [{**reference, "uid": owner["metadata"]["uid"]}],
    }
    pod["spec"]["containers"][0]["env"] = [
        {"name": f"SETTING_{n}", "value": node} for n in range(20)
    ]
    return pod


async def add_agent(plane, name, node_names, *tolerations):
    """A DaemonSet with a Ready pod on each of these nodes, made without its controller."""
    owner, kubelets = await add_daemon_set(plane, name, *tolerations), Kubelets(plane.client)

    async def add_pod(node):
        pod = agent_pod(owner, node, *tolerations, nodeName=node)
        await kubelets.set_ready(await plane.client.save(AGENT_PODS, pod), True)

    await each(node_names, add_pod)
