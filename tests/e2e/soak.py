"""A seeded mix of faults on a changing fleet, with invariants checked from a watch of its own."""

import argparse
import asyncio
import itertools
import math
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from tests.builders import POOL, bootstrap_doc, gate, node_doc, policy_doc, rule_doc
from tests.e2e.backstop import until_armed
from tests.e2e.harness import WITH_NODE_LIFECYCLE, eventually, new_cluster, short_gates, tracebacks
from webhook.cluster import paths
from webhook.cluster.errors import ApiError
from webhook.objects import names
from webhook.sandbox.kubelets import as_kubelet

CHAIN, BUDGET, STEADY, NEWEST = "abc", 5, 30, 60
FOREIGN = {"key": "dedicated", "effect": "NoSchedule"}
STEADY_POOL = {"pool": "steady"}
HEALTH = rule_doc("health", select=STEADY_POOL, cordon=True, maxDisrupted=BUDGET)
ALWAYS_SICK = [{"type": "Ready", "requiredStatus": "False"}]
MISTAKES = {
    "typo": rule_doc("typo", select=STEADY_POOL),
    "inverted": rule_doc("inverted", select=STEADY_POOL, conditions=ALWAYS_SICK),
    "inverted-too": rule_doc("inverted-too", select=STEADY_POOL, conditions=ALWAYS_SICK),
}
QUARTER = math.ceil(STEADY / 4)


async def persistently(request):
    """As a kubelet does, while the API server is away."""
    while True:
        try:
            return await request()
        except ApiError as error:
            if error.gone or error.conflict:
                return None
            await asyncio.sleep(0.2)


class Soak:
    def __init__(self, cluster, seed):
        self.cluster, self.seed = cluster, seed
        self.tally, self.violations, self.joined = Counter(), [], []
        self.admitting = True
        """False during the faults in which a node may be admitted without us."""

    def check(self, old, new):
        if new is None:
            return
        watch = self.cluster.timeline.nodes
        nodes = [] if watch.listing else watch.items.values()
        aliases = Counter(each.labels.get(names.ALIAS_LABEL) for each in nodes)
        broken = {
            "foreign taint lost": "dedicated:NoSchedule" not in new.taints,
            "over budget": sum(gate("health") in each.taints for each in nodes) > BUDGET,
            "over the default budget": sum(
                any(gate(name) in each.taints for name in MISTAKES) for each in nodes
            )
            > QUARTER,
            "more than one silent node": sum(gate("typo") in each.taints for each in nodes) > 1,
            "alias shared": any(alias and count > 1 for alias, count in aliases.items()),
            "opened before its gates": names.NOT_READY_GATE not in new.taints
            and new.labels.get("pool") == POOL["pool"]
            and not any(gate(each) in new.taints for each in CHAIN)
            and not all(each in new.conditions for each in CHAIN),
            "released early": any(
                old
                and gate(name) in old.taints.keys() - new.taints.keys()
                and not all(each in new.conditions for each in CHAIN[: CHAIN.index(name) + 1])
                for name in CHAIN
            ),
        }
        self.violations += [
            f"{what}: {new.name} at {new.version}" for what, found in broken.items() if found
        ]
        self.tally["node changes checked"] += 1
        if old and old.has_birth_taint and not new.has_birth_taint:
            self.tally["nodes opened by Kubernetes"] += 1

    async def join(self):
        chance, cluster = random.Random(self.seed + 1), self.cluster
        for name in (f"n{n}" for n in itertools.count()):
            expected, document = self.admitting, node_doc(name, taints=[FOREIGN])
            self.joined.append(name)
            born = await persistently(
                partial(cluster.client.save, paths.NODES, document, headers=as_kubelet(name))
            )
            self.tally["nodes joined"] += 1
            if born and short_gates(born) != set(CHAIN):
                self.tally["nodes admitted without us"] += 1
                if expected and self.admitting:
                    self.violations.append(f"born without its taints: {name}")
            for condition in chance.sample(CHAIN, chance.choice([2, 3, 3])):
                await asyncio.sleep(chance.random() / 10)
                await persistently(partial(cluster.report, name, **{condition: "True"}))
            if len(self.joined) > NEWEST:
                await persistently(
                    partial(cluster.client.request, "DELETE", paths.of(paths.NODES, self.joined[0]))
                )
                del self.joined[0]

    async def flap(self, steady):
        chance = random.Random(self.seed + 2)
        while True:
            status = str(chance.random() < 0.6)
            await persistently(partial(self.cluster.report, chance.choice(steady), health=status))
            await asyncio.sleep(chance.random() / 5)

    async def restart_a_replica(self, chance):
        old = chance.choice(self.cluster.product.replicas)
        await self.cluster.product.launch().until_ready()
        await old.process.terminate()

    async def delete_the_secret(self, chance):
        with suppress(ApiError):
            await self.cluster.client.request("DELETE", paths.own(paths.SECRETS, names.NAMESPACE))

    async def edit_a_rule(self, chance):
        await persistently(
            partial(
                self.cluster.edit, chance.choice(CHAIN), deadlineSeconds=chance.randint(600, 900)
            )
        )

    async def change_a_budgeted_rule(self, chance):
        """Each would once have made the young steady nodes joining ones, or added a budget."""
        cluster, name = self.cluster, chance.choice(["health", *MISTAKES])
        if name == "health":
            changes = [
                {"suspend": True},
                {"dryRun": True},
                {"nodeSelector": {"matchLabels": {"pool": "none"}}},
            ]
            for spec in (
                chance.choice(changes),
                HEALTH["spec"] | {"suspend": False, "dryRun": False},
            ):
                await persistently(partial(cluster.edit, name, **spec))
                await asyncio.sleep(chance.uniform(0, 3))
        elif name in await cluster.rule_names():
            await cluster.plane.run("kubectl", "delete", "nrr", name, "--wait=false")
        else:
            await cluster.apply(MISTAKES[name])

    async def kill_the_leader(self, chance):
        self.admitting = False
        (await self.cluster.leader()).process.kill()

    async def freeze_the_leader(self, chance):
        self.admitting = False
        (leader := await self.cluster.leader()).process.send(signal.SIGSTOP)
        await asyncio.sleep(chance.uniform(1, 20))
        leader.process.send(signal.SIGCONT)

    async def kill_every_replica(self, chance):
        self.admitting = False
        for replica in self.cluster.product.replicas:
            replica.process.kill()
        await asyncio.sleep(chance.uniform(0, 5))

    async def restart_the_api_server(self, chance):
        self.admitting = False
        self.cluster.plane.api_server.kill()
        await asyncio.sleep(chance.uniform(0, 10))
        self.cluster.plane.api_server.start()
        await self.cluster.plane.until_ready()

    async def strike(self, seconds):
        chance, ends = random.Random(self.seed), time.monotonic() + seconds
        faults = [
            self.restart_a_replica,
            self.delete_the_secret,
            self.edit_a_rule,
            *[self.change_a_budgeted_rule] * 4,
            self.kill_the_leader,
            self.freeze_the_leader,
            self.kill_every_replica,
            self.restart_the_api_server,
        ]
        while time.monotonic() < ends:
            await asyncio.sleep(chance.uniform(0, 6))
            fault = chance.choice(faults)
            print(fault.__name__.replace("_", " "), flush=True)
            self.tally[fault.__name__] += 1
            await fault(chance)
            await self.cluster.product.scale_up(2)
            self.admitting = True

    async def converged(self, steady):
        """With the faults over, each node must end up exactly where its conditions put it."""

        def misplaced():
            nodes = self.cluster.timeline.nodes.items
            wrong = [
                name
                for name in nodes.keys() - set(steady)
                for n, each in enumerate(CHAIN)
                if (gate(each) in nodes[name].taints)
                == all(c in nodes[name].conditions for c in CHAIN[: n + 1])
            ]
            wrong += [
                f"{name} never opened" for name, node in nodes.items() if node.has_birth_taint
            ]
            sick = {name for name in steady if nodes[name].conditions["health"].status == "False"}
            out = {name for name in steady if gate("health") in nodes[name].taints}
            cordoned = {name for name in steady if nodes[name].unschedulable}
            return wrong + ["health"] * (
                not out <= sick or out != cordoned or len(out) != min(BUDGET, len(sick))
            )

        await self.cluster.kubectl("delete", "nrr", "--ignore-not-found", *MISTAKES)
        await self.cluster.settle()
        await eventually(misplaced, [])


async def soak(seed, seconds):
    async with new_cluster(WITH_NODE_LIFECYCLE) as cluster:
        await cluster.given(
            *(bootstrap_doc(name, *CHAIN[:n][-1:]) for n, name in enumerate(CHAIN)),
            HEALTH,
            policy_doc(
                nodeAliases=[
                    {"nodeSelector": {"matchLabels": POOL}, "names": [f"a{n}" for n in range(50)]}
                ]
            ),
        )
        steady = await cluster.join_many(
            STEADY, "steady", labels={"pool": "steady"}, taints=[FOREIGN], health="True"
        )
        await until_armed(cluster.client)
        run = Soak(cluster, seed)
        cluster.timeline.nodes.listeners.append(run.check)
        async with asyncio.TaskGroup() as tasks:
            load = [tasks.create_task(run.join()), tasks.create_task(run.flap(steady))]
            await run.strike(seconds)
            for task in load:
                task.cancel()
        cluster.timeline.nodes.listeners.remove(run.check)
        await run.converged(steady)
        logs = cluster.plane.folder.glob("replica-*.log")
        run.violations += [f"crash: {each}" for log in logs for each in tracebacks(log.read_text())]
        return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=600)
    result = asyncio.run(soak(**vars(parser.parse_args())))
    print(*(f"{count} {what}" for what, count in sorted(result.tally.items())), sep="\n")
    kinds = Counter(each.partition(":")[0] for each in result.violations)
    early = {each.split()[-3] for each in result.violations if each.startswith("opened before")}
    print(f"{len(early)} nodes opened for work before their gates")
    print(f"{len(result.violations)} violations {dict(kinds)}", *result.violations[:20], sep="\n")
    sys.exit(bool(result.violations))
