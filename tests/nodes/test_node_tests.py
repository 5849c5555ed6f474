"""A rule's `test`, in real containers. Each case has a rule of its own, and all run at once."""

import asyncio
from functools import partial

from tests.builders import POOL, WILDCARD, burn_in_doc, gate, pod_doc, template_doc
from tests.e2e.harness import ALLOW_TESTS
from tests.nodes.cluster import RULES, eventually
from tests.nodes.images import BUSYBOX
from tests.nodes.test_plugins import NAMES, PLUGGED, plugin_doc
from webhook.cluster import paths
from webhook.cluster.nodes import read_node
from webhook.objects.names import FAILED_LABEL, OVERDUE_LABEL, TEST_LABEL, WAIVER_LABEL
from webhook.objects.states import failure_of

EVERY_DEVICE = {"limits": {NAMES["devices"]: "2"}}
DEADLINE = 8


def shell(script):
    return ["sh", "-c", script]


class Case:
    """One rule, with a template of the same name, for one node."""

    def __init__(self, cluster, name, node):
        self.cluster, self.name, self.node = cluster, name, node
        self.disk = cluster.plane.folder / node / "lib" / name
        """The test sees this folder as /disk."""

    def template(self, command, **container):
        volume = {"path": f"/var/lib/{self.name}", "type": "DirectoryOrCreate"}
        volumes = [{"name": "disk", "hostPath": volume}]
        document = template_doc(
            self.name, image=BUSYBOX, volumes=volumes, terminationGracePeriodSeconds=1
        )
        mounts = [{"name": "disk", "mountPath": "/disk"}]
        main = document["template"]["spec"]["containers"][0]
        main |= {"command": command, "volumeMounts": mounts, **container}
        return document

    async def begin(self, template, **spec):
        select = {"kubernetes.io/hostname": self.node}
        rule = burn_in_doc(self.name, "storage", template=self.name, select=select, **spec)
        await self.cluster.apply(template, rule)

    async def pods(self):
        return await self.cluster.pods("tests", f"{TEST_LABEL}={self.name}")

    async def states(self):
        """Why each pod's container has ended or waits, or "running"."""
        statuses = (pod["status"].get("containerStatuses", ()) for pod in await self.pods())
        states = (state for pod in statuses for each in pod for state in each["state"].items())
        return sorted(details.get("reason", kind) for kind, details in states)

    async def until_state(self, *any_of):
        async def found():
            return not set(any_of).isdisjoint(await self.states())

        await eventually(found)

    async def counts(self, **expected):
        async def found():
            rule = await self.cluster.client.get(paths.of(paths.RULES, self.name))
            return {key: rule.get("status", {}).get("nodes", {}).get(key) for key in expected}

        await eventually(found, expected)

    async def is_held(self):
        return gate(self.name) in await self.cluster.taints(self.node)

    async def until_passed(self):
        await self.until_state("Completed")
        await eventually(self.is_held, False)

    async def failure(self):
        await self.counts(failed=1)
        node = await read_node(self.cluster.client, self.node)
        assert node.labels[FAILED_LABEL] == "true"
        assert await self.is_held()
        return failure_of(node.record.state(gate(self.name)))

    async def until_devices_are_free(self):
        """Both the scheduler and the kubelet must give them all to another pod."""
        there = {"kubernetes.io/hostname": self.node}
        pod = pod_doc("next", WILDCARD, image=BUSYBOX, restartPolicy="Never", nodeSelector=there)
        pod["spec"]["containers"][0] |= {"command": ["true"], "resources": EVERY_DEVICE}
        await self.cluster.client.save(paths.within(paths.PODS, "default"), pod)
        path = paths.of(paths.PODS, "default/next")

        async def phase():
            return (await self.cluster.client.get(path))["status"]["phase"]

        await eventually(phase, "Succeeded")
        await self.cluster.client.request("DELETE", path)


async def passes(case):
    await case.begin(case.template(shell("until [ -e /disk/go ]; do sleep 0.2; done; echo fine")))
    await case.until_state("running")
    assert await case.is_held()
    (case.disk / "go").touch()
    await case.until_passed()
    [pod] = await case.pods()
    log = await case.cluster.kubectl("logs", "--namespace=tests", pod["metadata"]["name"])
    assert log.out == "fine\n"


async def fails(case):
    await case.begin(case.template(shell("echo GPU 2: ECC error; exit 3")))
    failure = await case.failure()
    assert (failure.exit_code, failure.message) == (3, "GPU 2: ECC error")

    async def told():
        params = {"fieldSelector": f"involvedObject.name={case.node},reason=TestFailed"}
        events = (await case.cluster.client.get(paths.EVENTS, params=params))["items"]
        return ["exited with code 3: GPU 2: ECC error" in each["message"] for each in events]

    await eventually(told, [True])
    await case.cluster.kubectl(
        "wait", "--namespace=tests", "--for=condition=Failed", "job", f"-l{TEST_LABEL}={case.name}"
    )
    assert await case.states() == ["Error"]


async def passes_at_the_second_attempt(case):
    await case.begin(case.template(shell("! mkdir /disk/tried")), attempts=2)
    await case.until_passed()
    assert await case.states() == ["Completed", "Error"]


async def is_evicted(case):
    script = "[ -e /disk/ran ] || { touch /disk/ran; sleep infinity; }"
    await case.begin(case.template(shell(script)))
    await eventually((case.disk / "ran").exists)
    await case.until_state("running")
    [pod] = await case.pods()
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    await case.cluster.client.save(f"{paths.of(paths.PODS, f'tests/{name}')}/eviction", eviction)
    await case.until_passed()
    [second] = (each for each in await case.pods() if each["metadata"]["name"] != name)
    assert second["metadata"]["ownerReferences"] == pod["metadata"]["ownerReferences"]


async def cannot_start(case, *reasons, command=("true",), **container):
    await case.begin(case.template(list(command), **container), deadlineSeconds=DEADLINE)
    await case.until_state(*reasons)
    await case.counts(active=1, overdue=1, failed=0)
    labels = (await case.cluster.node(case.node))["metadata"]["labels"]
    assert not labels.keys() & {FAILED_LABEL, OVERDUE_LABEL}
    await case.cluster.apply(case.template(["true"]))
    await case.until_passed()


async def takes_every_device(case):
    """It hangs, and is Failed. It then runs again until a waiver, and after that it passes."""
    greedy = partial(case.template, resources=EVERY_DEVICE)
    await case.begin(greedy(["sleep", "infinity"]), deadlineSeconds=DEADLINE)
    assert str(await case.failure()) == f"the test still ran after {DEADLINE}s"
    await case.until_devices_are_free()
    assert await case.failure()

    await case.begin(greedy(["sleep", "3600"]), deadlineSeconds=3600)
    await case.until_state("running")
    await case.cluster.readiness("waive", case.name, "--node", case.node, "--for=1h", "--yes")
    await case.until_devices_are_free()
    assert await case.pods() == []

    await case.cluster.apply(greedy(["true"]))
    await case.cluster.kubectl("delete", "nodereadinessrules", f"--selector={WAIVER_LABEL}")
    await case.until_passed()
    await case.until_devices_are_free()


async def test_each_way_that_a_test_can_end(installed):
    await installed.kubectl("create", "namespace", "tests")
    await installed.kubectl(*ALLOW_TESTS.split())
    await installed.apply(plugin_doc("devices"))
    case = partial(Case, installed)
    cases = (
        takes_every_device(case("devices", "greedy")),
        fails(case("fails", "faulty")),
        passes(case("passes", "sound")),
        passes_at_the_second_attempt(case("twice", "sound")),
        is_evicted(case("evicted", "sound")),
        cannot_start(case("misspelt", "sound"), "StartError", command=["ture"]),
        cannot_start(
            case("no-image", "sound"), "ErrImagePull", "ImagePullBackOff", image="localhost/no:1"
        ),
    )

    async def rule_count():
        return len(await installed.passed())

    async with asyncio.TaskGroup() as tasks:
        for each in cases:
            tasks.create_task(each)
        await eventually(rule_count, len(RULES) + len(cases))
        installed.add_node("sound")
        installed.add_node("faulty")
        (installed.add_node("greedy", POOL | PLUGGED).disk / "lib" / "allow-devices").touch()
    params = {"fieldSelector": "involvedObject.name=sound,reason=TestFailed"}
    assert (await installed.client.get(paths.EVENTS, params=params))["items"] == []
