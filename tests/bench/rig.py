"""What the benchmarks share: a quiet control plane, a replica on it, and ways to measure them."""

import asyncio
import itertools
import signal
import statistics
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from tests.bench import fleet
from tests.scrape import api_metrics, total
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.objects.names import APP, NAMESPACE
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane
from webhook.sandbox.processes import until
from webhook.sandbox.product import installed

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


@asynccontextmanager
async def bare(controllers=()):
    """With no `controllers` there is no scheduler either, which would only add noise."""
    async with control_plane(await locate(), controllers) as plane:
        await plane.client.save("/api/v1/namespaces", {"metadata": {"name": "agents"}})
        yield plane


@asynccontextmanager
async def installed_with(plane, rules):
    """The rules are stored first, as the webhook would refuse them with no replica running."""
    await plane.kubectl("apply", "-f", MANIFESTS / "chart" / "definitions")
    await plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    await fleet.each(rules, lambda rule: plane.client.save(paths.RULES, rule))
    async with installed(plane) as product:
        yield product


async def start(plane, product, *arguments):
    """One replica, bound to the Service's address so that no balancer is measured."""
    for replica in product.replicas:
        replica.process.kill()
        await plane.client.request("DELETE", paths.own(paths.LEASES, NAMESPACE))
    replica = product.launch(*arguments, host=product.service_ip)
    await product.scale_up(1)

    async def has_backstop():
        policy = await plane.client.get(paths.of(paths.ADMISSION_POLICIES, APP))
        return "firstOpening" in str(policy["spec"].get("variables"))

    await until(has_backstop, "the backstop")
    await settled(replica)
    return replica


@asynccontextmanager
async def serving(plane, rules=()):
    async with installed_with(plane, rules) as product:
        yield await start(plane, product)


async def settled(replica):
    """Wait until the leader has checked every node, and has no write left to make."""
    spell = 0

    async def done():
        nonlocal spell
        await asyncio.sleep(0.7)
        replica.process.require_running()
        text = (await replica.ask("/metrics"))[1]
        swept = total(text, "node_readiness_sweep_complete")
        spell = spell + 1 if swept and not total(text, "node_readiness_pending_work") else 0
        # Longer than a status waits for its turn, and than the leader waits to open nodes.
        return spell == 4

    await until(done, "the leader to finish its work", 600)


def helper(plane, name, *arguments):
    command = [sys.executable, "-m", "tests.bench.baselines", name, *arguments]
    return plane.spawn(name, command, KUBECONFIG=str(plane.kubeconfig), PYTHONPATH=str(ROOT))


async def edit(plane, rule, **spec):
    await plane.client.patch(paths.of(paths.RULES, rule), {"spec": spec})


async def keep_editing(plane, rules):
    """Twice a second, and each edit has every node checked again."""
    clock = asyncio.get_running_loop().time
    for seconds, rule in enumerate(itertools.cycle(rules), 1000):
        began = clock()
        await edit(plane, rule, deadlineSeconds=seconds)
        await asyncio.sleep(began + 0.5 - clock())


async def counted(plane, rule, **expected):
    """Wait until the rule's status has these counts."""

    async def reached():
        stored = await plane.client.get(paths.of(paths.RULES, rule))
        status = stored.get("status", {})
        current = status.get("observedGeneration") == stored["metadata"]["generation"]
        await asyncio.sleep(0.2)
        return current and expected.items() <= status["nodes"].items()

    await until(reached, f"{rule} to count {expected}", 600)


async def events_sent(plane, count):
    async def sent():
        await asyncio.sleep(1)
        text = await api_metrics(plane.client)
        return total(text, "apiserver_request_total", resource="events", verb="POST") >= count

    await until(sent, f"{count} Events", 300)


async def in_turns(*sides, seconds=0.1):
    """The samples of each (processes, async generator), with the other sides' processes frozen.

    A shared machine's speed drifts by a third within seconds. Short turns give all the same share.
    """
    samples, running = [[] for _ in sides], dict(enumerate(sides))
    everything = [process for processes, _ in sides for process in processes]
    _send(signal.SIGSTOP, everything)
    try:
        while running:
            for n, (processes, sampler) in list(running.items()):
                _send(signal.SIGCONT, processes)
                ends = time.perf_counter() + seconds
                async for sample in sampler:
                    samples[n].append(sample)
                    if time.perf_counter() >= ends:
                        break
                else:
                    del running[n]
                _send(signal.SIGSTOP, processes)
    finally:
        _send(signal.SIGCONT, everything)
    return samples


def _send(number, processes):
    for process in processes:
        process.send(number)


async def slices(job):
    """Makes a sampler of one long job. The samples add up to the seconds that it took."""
    task = asyncio.create_task(job)
    while not task.done():
        began = time.perf_counter()
        await asyncio.wait([task], timeout=0.05)
        yield time.perf_counter() - began
    await task


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def mib(process, field="VmHWM"):
    """Its peak resident size, or with VmRSS its present one."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def p99(samples):
    return statistics.quantiles(samples, n=100, method="inclusive")[98]


async def idle(*processes, seconds=300):
    """Wait until these processes have next to nothing to do."""

    async def quiet():
        before = sum(map(cpu_seconds, processes))
        await asyncio.sleep(2)
        return sum(map(cpu_seconds, processes)) - before < 0.3

    await until(quiet, "the control plane to be idle", seconds)
