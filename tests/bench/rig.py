"""What the benchmarks share: a quiet control plane, realistic nodes and a stopwatch."""

import asyncio
import hashlib
import signal
import statistics
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.builders import node_doc
from tests.scrape import api_metrics, total
from webhook.cluster import paths
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane
from webhook.sandbox.kubelets import as_kubelet, condition
from webhook.sandbox.processes import until
from webhook.sandbox.product import installed

CONCURRENCY = 16
TURN_SECONDS = 0.1
ROOT = Path(__file__).parents[2]


class Row(NamedTuple):
    work: str
    unit: str
    ours: float
    baseline: float | None = None
    goal: str = ""
    note: str = ""

    def __str__(self):
        against = (
            f" vs {self.baseline:.4g} = {self.ours / self.baseline:.3g}x" if self.baseline else ""
        )
        goal = f" (goal {self.goal})" if self.goal else ""
        return f"{self.work}: {self.ours:.4g} {self.unit}{against}{goal} {self.note}".strip()


def middle(work, unit, pairs, goal="", note=""):
    """Of several (ours, baseline) pairs, the one with the median ratio."""
    pairs = sorted(pairs, key=lambda pair: pair[0] / pair[1])
    spread = " ".join(f"{ours / baseline:.2f}" for ours, baseline in pairs)
    return Row(work, unit, *pairs[len(pairs) // 2], goal, f"rounds {spread}; {note}".strip("; "))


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
        "nodeInfo": {"machineID": digest[:32], "bootID": digest[32:], "kubeletVersion": "v1.34.3"},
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


async def register(plane, document):
    headers = as_kubelet(document["metadata"]["name"])
    return await plane.client.request("POST", paths.NODES, document, headers=headers)


async def populate(plane, node_names, **fields):
    await each(node_names, lambda name: register(plane, realistic(name, **fields)))


@asynccontextmanager
async def bare():
    """No scheduler and no controllers, which would only add the same noise to both sides."""
    async with control_plane(await locate(), controllers=()) as plane:
        yield plane


@asynccontextmanager
async def serving(plane, rules=()):
    """One replica, bound to the Service's address so that no balancer is measured."""
    async with installed(plane) as product:
        replica = product.launch(host=product.service_ip)
        await product.scale_up(1)
        for rule in rules:
            await plane.client.save(paths.RULES, rule)
        # After a change of rules the leader opens Ready nodes itself, which is not what is timed.
        await idle(replica.process)
        await idle(replica.process)
        yield replica


def helper(plane, name, *arguments):
    command = [sys.executable, "-m", "tests.bench.baselines", name, *arguments]
    return plane.spawn(name, command, KUBECONFIG=str(plane.kubeconfig), PYTHONPATH=str(ROOT))


async def counted(plane, rule, **expected):
    """Wait until the rule's status has these counts."""

    async def reached():
        stored = await plane.client.get(paths.of(paths.RULES, rule))
        status = stored.get("status", {})
        current = status.get("observedGeneration") == stored["metadata"]["generation"]
        await asyncio.sleep(0.2)
        return current and expected.items() <= status["nodes"].items()

    await until(reached, f"{rule} to count {expected}", 180)


async def events_sent(plane, count):
    async def sent():
        await asyncio.sleep(1)
        text = await api_metrics(plane.client)
        return total(text, "apiserver_request_total", resource="events", verb="POST") >= count

    await until(sent, f"{count} Events", 300)


@contextmanager
def frozen(*processes):
    for process in processes:
        process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send(signal.SIGCONT)


@contextmanager
def thawed(*processes):
    for process in processes:
        process.send(signal.SIGCONT)
    yield
    for process in processes:
        process.send(signal.SIGSTOP)


async def in_turns(*sides):
    """The seconds that each (processes, job) takes, with the other sides' processes frozen.

    A shared machine's speed drifts by a third within seconds. Short turns give all the same share.
    """
    tasks, seconds = [asyncio.create_task(job) for _, job in sides], [0.0] * len(sides)
    with frozen(*(process for processes, _ in sides for process in processes)):
        while not all(task.done() for task in tasks):
            for n, (processes, _) in enumerate(sides):
                if not tasks[n].done():
                    began = time.perf_counter()
                    with thawed(*processes):
                        await asyncio.wait([tasks[n]], timeout=TURN_SECONDS)
                    seconds[n] += time.perf_counter() - began
    await asyncio.gather(*tasks)
    return seconds


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def peak_mib(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def p99(samples):
    return statistics.quantiles(samples, n=100)[98]


async def idle(*processes, seconds=300):
    """Wait until these processes have next to nothing to do."""

    async def quiet():
        before = sum(map(cpu_seconds, processes))
        await asyncio.sleep(2)
        return sum(map(cpu_seconds, processes)) - before < 0.3

    await until(quiet, "the control plane to be idle", seconds)
