"""A sandbox with the product installed, and the verbs that the tests are written in."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager, suppress
from functools import partial

from tests.builders import as_yaml, node_doc, rule_doc
from tests.e2e.outstanding import lagging_replicas, newest_versions, outstanding
from tests.scrape import total
from webhook.cluster import paths, snapshot
from webhook.cluster.client import STRATEGIC
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import read_node
from webhook.objects import names
from webhook.objects.taints import is_ours
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import CONTROLLERS, control_plane
from webhook.sandbox.kubelets import kubelets
from webhook.sandbox.product import balanced, installed
from webhook.sandbox.timeline import recording

LEASE = paths.own(paths.LEASES, names.NAMESPACE)
ALLOW_TESTS = (
    f"-n tests create rolebinding {names.APP}-tests --clusterrole={names.APP}-tests "
    f"--serviceaccount={names.NAMESPACE}:{names.APP}"
)
WITH_NODE_LIFECYCLE = (*CONTROLLERS, "nodelifecycle")


async def eventually(get, expected=True, seconds=45):
    """Wait until `get` gives `expected`. On giving up, the assertion shows what it last gave."""
    deadline = asyncio.get_running_loop().time() + seconds
    while True:
        found = await result if asyncio.iscoroutine(result := get()) else result
        if found == expected or asyncio.get_running_loop().time() > deadline:
            assert found == expected, f"still {found!r}, and not {expected!r}"
            return
        await asyncio.sleep(0.05)


def tracebacks(log):
    """uvloop logs one, and goes on, if a TLS peer hung up while the process was frozen."""
    lines = log.splitlines()
    return [each for each in lines if "Traceback" in each and "error on SSL protocol" not in each]


def short_gates(node):
    """The names of our taints on a Node document."""
    taints = node["spec"].get("taints", ())
    return {each["key"].partition("/")[2] for each in taints if is_ours(each["key"])}


class Cluster:
    def __init__(self, plane, product, kubelets, timeline):
        self.plane, self.product, self.kubelets, self.timeline = plane, product, kubelets, timeline
        self.client, self.kubectl = plane.client, plane.kubectl

    async def apply(self, *documents, flags=()):
        """kubectl's result, refused or not."""
        return await self.plane.run(
            "kubectl", "apply", "-f", "-", *flags, stdin=as_yaml(*documents)
        )

    async def given(self, *documents):
        """Apply, and wait until each rule has been seen. Returns the warnings."""
        result = await self.apply(*documents)
        assert result.code == 0, result.err
        await self.heard_by_every_replica()
        for document in documents:
            if document["kind"] == names.RULE_KIND:
                await self.seen(document["metadata"]["name"])
        return result.err

    async def seen(self, name):
        async def current():
            rule = await self.rule(name)
            return (
                rule.get("status", {}).get("observedGeneration") == rule["metadata"]["generation"]
            )

        await eventually(current)
        await self.heard_by_every_replica()

    async def heard_by_every_replica(self):
        """A status tells only what the leader knows, and a review can go to either replica."""
        newest = await newest_versions(self.client)
        await eventually(lambda: lagging_replicas(self.product.replicas, newest), [])

    async def rule(self, name):
        return await self.client.get(paths.of(paths.RULES, name))

    async def minor_version(self):
        return int((await self.client.get("/version"))["minor"])

    async def rule_names(self):
        return set((await snapshot.read_graph(self.client)).rules)

    async def edit(self, name, **spec):
        await self.client.patch(paths.of(paths.RULES, name), {"spec": spec})

    async def counts(self, name, **expected):
        async def found():
            nodes = (await self.rule(name)).get("status", {}).get("nodes", {})
            return {key: nodes.get(key) for key in expected}

        await eventually(found, expected)

    async def reason(self, name, expected):
        async def found():
            return [
                each["reason"]
                for each in (await self.rule(name)).get("status", {}).get("conditions", ())
            ]

        await eventually(found, [expected])

    async def join(self, name="n", **fields):
        """Returns the node as it was born. Unless we are down, Kubernetes has since opened it."""
        born = await self.kubelets.register(node_doc(name, **fields))

        async def closed():
            return (await read_node(self.client, name)).has_birth_taint

        # The API server can still hold it for a moment, for the sake of the last test's rules.
        if self.kubelets.refusals and any(each.ready for each in self.product.replicas):
            await eventually(closed, False)
        return born

    async def join_many(self, count, prefix="n", **fields):
        nodes = [f"{prefix}{n:03}" for n in range(count)]
        for start in range(0, count, 8):
            await asyncio.gather(*(self.join(name, **fields) for name in nodes[start : start + 8]))
        return nodes

    async def age(self):
        """Let the API server's clock tick, so that rules made next are newer than every node."""

        async def now():
            probe = {"metadata": {"name": "clock"}}
            stored = await self.client.save(paths.NODES, probe, params={"dryRun": "All"})
            return stored["metadata"]["creationTimestamp"]

        async def ticked():
            return await now() > began

        began = await now()
        await eventually(ticked)

    async def report(self, name="n", **conditions):
        await self.kubelets.report(name, conditions)

    async def machine_reports(self, name="n", **info):
        """Its bootID or its machineID."""
        path = f"{paths.of(paths.NODES, name)}/status"
        await self.client.patch(path, {"status": {"nodeInfo": info}}, STRATEGIC)

    async def node(self, name="n"):
        return await self.client.get(paths.of(paths.NODES, name))

    async def patch_node(self, name="n", **patch):
        await self.client.patch(paths.of(paths.NODES, name), patch)

    async def gates(self, name="n"):
        return short_gates(await self.node(name))

    async def held_by(self, *expected, node="n", seconds=45):
        await eventually(lambda: self.gates(node), set(expected), seconds)

    async def tainted(self):
        nodes = (await snapshot.read_nodes(self.client)).values()
        return {node.name for node in nodes if any(map(is_ours, node.taints))}

    async def tainted_count(self, expected):
        async def count():
            return len(await self.tainted())

        await eventually(count, expected)

    def happened(self, what, subject, node="n"):
        return self.timeline.revisions(node, what, subject)

    async def until(self, what, subject, node="n", times=1):
        await eventually(lambda: len(self.happened(what, subject, node)) >= times)

    async def settle(self, but_for=None):
        """Return once the leader has dealt with every earlier change, and all caches have seen it.

        This writes nothing. It does not wait for retries, nor for what the leader has put off on a
        timer, such as a status or an Event, nor for work on the kind `but_for`.
        """

        async def left():
            # A scrape is not one instant, so work that moves between queues can slip past one.
            return await outstanding(self, but_for) or await outstanding(self, but_for)

        await eventually(left, [])

    async def daemon_set(self, name):
        return await self.client.get(paths.of(paths.DAEMON_SETS, f"agents/{name}"))

    async def generation(self, name):
        return (await self.daemon_set(name))["metadata"]["generation"]

    async def tolerates(self, name, *expected):
        async def found():
            pod = (await self.daemon_set(name))["spec"]["template"]["spec"]
            keys = (each.get("key", "") for each in pod.get("tolerations", ()))
            return {key.partition("/")[2] for key in keys if is_ours(key)}

        await eventually(found, set(expected))

    def pods(self, app):
        pods = (each.document for each in self.kubelets.pods.items.values())
        return [pod for pod in pods if pod["metadata"].get("labels", {}).get("app") == app]

    def hold_pods(self, *apps):
        """Pods of these DaemonSets run, but are not Ready until `make_ready`."""
        self.kubelets.start_time = lambda pod: (
            None if pod["metadata"].get("labels", {}).get("app") in apps else 0
        )

    async def make_ready(self, app):
        await eventually(lambda: [pod["status"]["phase"] for pod in self.pods(app)], ["Running"])
        await self.kubelets.set_ready(self.pods(app)[0], True)

    async def jobs(self):
        return (await self.client.get(paths.within(paths.JOBS, "tests")))["items"]

    async def running_test(self, node="n"):
        """The pod of the attempt that is running on the node, once there is one."""

        def running():
            pods = (each for each in self.pods("burn-in") if each["status"]["phase"] == "Running")
            pods = (each for each in pods if "deletionTimestamp" not in each["metadata"])
            return [each for each in pods if each["spec"]["nodeName"] == node]

        await eventually(lambda: len(running()), 1)
        return running()[0]

    async def end_test(self, exit_code, message="", node="n"):
        pod = await self.running_test(node)
        await self.kubelets.run(pod, (exit_code, message))
        version = pod["metadata"]["resourceVersion"]
        await eventually(
            lambda: version not in (p["metadata"]["resourceVersion"] for p in self.pods("burn-in"))
        )

    async def events(self, reason, name="n"):
        uid = (await self.node(name))["metadata"]["uid"]
        params = {"fieldSelector": f"involvedObject.uid={uid},reason={reason}"}
        return [
            each["message"]
            for each in (await self.client.get(paths.EVENTS, params=params))["items"]
        ]

    async def event(self, reason, name="n"):
        async def sent():
            return bool(await self.events(reason, name))

        await eventually(sent)
        return "\n".join(await self.events(reason, name))

    async def metric(self, name, **labels):
        texts = [(await each.ask("/metrics"))[1] for each in self.product.replicas]
        return sum(total(text, f"node_readiness_{name}", **labels) for text in texts)

    async def leader(self):
        async def leading():
            replicas = self.product.replicas
            texts = await asyncio.gather(*(each.ask("/metrics") for each in replicas))
            found[:] = [
                r
                for r, (_, text) in zip(replicas, texts, strict=True)
                if total(text, "node_readiness_leader")
            ]
            return len(found)

        found = []
        await eventually(leading, 1)
        return found[0]

    async def stop(self):
        """Kill every replica. Their Lease goes too, to save the wait for it to lapse."""
        for replica in self.product.replicas:
            replica.process.kill()
        if await self.client.find(LEASE):
            await self.client.request("DELETE", LEASE)

    async def start(self):
        await self.product.scale_up(2)
        await self.leader()

    @asynccontextmanager
    async def unvalidated(self):
        """Rules are stored unchecked inside this block, as under a tool with no webhook."""

        async def select(selector, expected_code):
            hook = {"name": "rules.readiness.node.x-k8s.io", "objectSelector": selector}
            await self.client.patch(configuration, {"webhooks": [hook]}, STRATEGIC)

            async def code():
                return (await self.apply(rule_doc("loop", "loop"), flags=["--dry-run=server"])).code

            await eventually(code, expected_code)

        configuration = paths.of(paths.WEBHOOK_CONFIGURATIONS[1], names.APP)
        await select({"matchLabels": {"never": "true"}}, 0)
        try:
            yield
        finally:
            await select({"matchLabels": None}, 1)

    async def readiness(self, *arguments, stdin=""):
        return await self.plane.run(sys.executable, "-m", "webhook", *arguments, stdin=stdin)

    async def explain(self, node="n"):
        return json.loads((await self.readiness("explain", node, "-o", "json")).out)

    async def reset(self):
        self.hold_pods()
        self.kubelets.outcome = lambda pod: None
        if len(self.product.replicas) != 2:
            await self.stop()
            await self.start()
        everything = [paths.RULES, paths.POLICIES, paths.NODES]
        everything += [paths.within(each, "tests") for each in (paths.JOBS, paths.POD_TEMPLATES)]
        for namespace in ("agents", "default", "tests"):
            everything += [
                paths.within(each, namespace) for each in (paths.DAEMON_SETS, paths.PODS)
            ]

        async def leftovers():
            # On a busy machine, clearing away a thousand pods takes longer than a request may.
            ask = partial(self.client.get, params={"limit": "1"}, timeout=120)
            found = [path for path in everything if (await ask(path))["items"]]
            for path in found:
                with suppress(ApiError):
                    at_once = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                    await self.client.request("DELETE", path, at_once, timeout=120)
            return found

        await eventually(leftovers, [], seconds=180)
        # The backstop's worker rests for half a second after a write, which every test would pay.
        await self.settle(but_for="ValidatingAdmissionPolicy")
        self.timeline.moments.clear()

    def logs(self):
        files = sorted(
            self.plane.folder.glob("replica-*.log"), key=lambda each: each.stat().st_mtime
        )
        return "\n".join(f"{each.name}:\n{each.read_text()[-3000:]}" for each in files[-3:])


@asynccontextmanager
async def cluster_on(plane, apply=True):
    """With no replica started yet."""
    async with (
        installed(plane, apply) as product,
        balanced(product),
        kubelets(plane.client) as simulated,
        recording(plane.client) as timeline,
    ):
        await plane.kubectl("create", "namespace", "agents")
        await plane.kubectl("create", "namespace", "tests")
        await plane.kubectl(*ALLOW_TESTS.split())
        yield Cluster(plane, product, simulated, timeline)


@asynccontextmanager
async def new_cluster(controllers=CONTROLLERS, api_flags=()):
    async with (
        control_plane(await locate(), controllers, api_flags) as plane,
        cluster_on(plane) as cluster,
    ):
        await cluster.start()
        yield cluster
