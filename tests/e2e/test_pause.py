"""Running pods get their tolerations in place, under the real DaemonSet controller."""

import asyncio
from collections import Counter

import yaml

from tests.builders import policy_doc
from tests.chart import CHART
from tests.e2e.agents import (
    STRATEGIES,
    agent_doc,
    carried,
    listing_doc,
    revisions,
    rolled_out,
    running,
    uids,
)
from tests.e2e.harness import as_yaml, eventually
from tests.e2e.proxy import failure
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.objects.names import APP, NAMESPACE

PODS = paths.within(paths.PODS, "agents")


async def test_ten_new_gates_replace_none_of_a_thousand_pods(cluster, proxy):
    agents = {f"x{n}": list(STRATEGIES)[n % 3] for n in range(10)}
    await cluster.join_many(100)
    await cluster.given(*(agent_doc(*each) for each in agents.items()))
    for name in agents:
        await rolled_out(cluster, 100, name, seconds=300)
    before, gates = uids(cluster, *agents), [f"g{n}" for n in range(10)]
    lists = []

    async def note_lists(request):
        if request.path == PODS and not {"watch", "continue"} & request.query.keys():
            lists.append(request.query)

    proxy.intercept = note_lists

    rules = [listing_doc(gate, name) for gate, name in zip(gates, agents, strict=True)]
    assert "restart" not in await cluster.given(*rules)
    for name, strategy in agents.items():
        await rolled_out(cluster, 100, name, gates=gates, seconds=300)
        await cluster.tolerates(name, *gates)
        if strategy != "OnDelete":
            await cluster.kubectl("rollout", "status", "-n", "agents", f"ds/{name}", "--timeout=9s")

    assert (len(before), uids(cluster, *agents)) == (1000, before)
    writes = Counter(path for _, verb, path in proxy.log if verb == "PATCH" and PODS in path)
    print("pods by number of writes:", Counter(writes.values()))
    assert len(writes) == 1000
    assert max(writes.values()) <= 3
    assert len(lists) == 1


async def test_gate_after_gate_replaces_no_pod_and_undo_goes_to_the_owners_last_template(cluster):
    await running(cluster)
    await cluster.given(policy_doc(tolerations={"mode": "Enforce"}), agent_doc(version="v2"))
    await rolled_out(cluster, 3, version="v2")
    before = uids(cluster, "x")
    # The suspended override is a waiver, and brings the shared gate only once it is resumed.
    other = listing_doc("other", select={"pool": "other"})
    shared = listing_doc("shared", key="other", priority=1, suspend=True)
    await cluster.given(listing_doc("a", "x"), other, shared)
    await rolled_out(cluster, 3, version="v2", gates=["a"])
    await cluster.edit("shared", suspend=False)
    await rolled_out(cluster, 3, version="v2", gates=["a", "other"])
    assert uids(cluster, "x") == before

    async def history():
        return len(await revisions(cluster))

    await eventually(history, 2)
    await cluster.kubectl("rollout", "undo", "-n", "agents", "ds/x")
    await rolled_out(cluster, 3, version="v1", gates=["a", "other"])


async def test_pods_that_were_out_of_date_stay_so(cluster):
    await running(cluster, 2, "OnDelete")
    await cluster.given(agent_doc(strategy="OnDelete", version="v2"))

    async def history():
        return len(await revisions(cluster))

    await eventually(history, 2)
    old = [pod["metadata"]["labels"] for pod in cluster.pods("x")]
    await cluster.join("late")
    await cluster.until("ready", "x", "late")
    await cluster.given(listing_doc("a", "x"))
    await cluster.tolerates("x", "a")
    await eventually(lambda: carried(cluster), 0)
    assert [pod["metadata"]["labels"] for pod in cluster.pods("x")][:2] == old
    await cluster.given(agent_doc(version="v2"))
    await rolled_out(cluster, 3, version="v2", gates=["a"])
    assert not cluster.happened("deleted", "x", "late")


# The write at which an agent with three pods is stopped, and how many of that kind come first.
STEPS = {
    "numbering": ("pods", 1),
    "numbered": ("daemonsets", 0),
    "written": ("pods", 3),
    "relabelling": ("pods", 5),
}


async def stop_at(cluster, proxy, *steps):
    """Run an agent named for each step, and hold our writes to it there until the event is set."""
    await cluster.given(*map(agent_doc, steps))
    await cluster.join_many(3)
    for step in steps:
        await rolled_out(cluster, 3, step)
    passed, stopped, resume = Counter(), set(), asyncio.Event()

    async def hold(request):
        *_, kind, name = request.path.split("/")
        step = name.partition("-")[0]
        if request.method == "PATCH" and "dryRun" not in request.query and step in steps:
            if (kind, passed[step, kind]) == STEPS[step]:
                stopped.add(step)
                await resume.wait()
            passed[step, kind] += 1

    proxy.intercept, before = hold, uids(cluster, *steps)
    await cluster.given(listing_doc("a", *steps))
    await eventually(lambda: stopped, set(steps))
    return resume, before


async def test_an_owners_change_that_races_ours_at_any_step_reaches_every_pod(cluster, proxy):
    resume, _ = await stop_at(cluster, proxy, *STEPS)
    # Every worker that writes to pods is stuck, and a node is released all the same.
    await cluster.join(labels={"pool": "empty"})
    await cluster.held_by("a")
    await cluster.report(a="True")
    await cluster.held_by()
    await cluster.given(*(agent_doc(step, version="v2") for step in STEPS))
    resume.set()
    for step in STEPS:
        await rolled_out(cluster, 4, step, "v2", gates=["a"])


async def test_an_owners_change_after_we_are_killed_at_any_step_reaches_every_pod(cluster, proxy):
    await stop_at(cluster, proxy, *STEPS)
    await cluster.stop()
    await cluster.kubectl("set", "image", "-n", "agents", "ds", *STEPS, "main=example.com/v2")
    await cluster.product.scale_up(1)
    for step in STEPS:
        await rolled_out(cluster, 3, step, "v2", gates=["a"])


async def test_a_new_leader_carries_on_from_any_step(cluster, proxy):
    _, before = await stop_at(cluster, proxy, *STEPS)
    await cluster.stop()
    await cluster.product.scale_up(1)
    for step in STEPS:
        await rolled_out(cluster, 3, step, gates=["a"])
    assert uids(cluster, *STEPS) == before


async def test_a_new_leader_deletes_the_revision_that_the_last_one_left(cluster, proxy):
    before, reached = await running(cluster), asyncio.Event()

    async def hold(request):
        if request.method == "DELETE":
            reached.set()
            await asyncio.Event().wait()

    async def history():
        return len(await revisions(cluster))

    proxy.intercept = hold
    await cluster.given(listing_doc("a", "x"))
    await eventually(reached.is_set)
    await cluster.stop()
    assert await history() == 2
    await cluster.product.scale_up(1)
    await eventually(history, 1)
    assert uids(cluster, "x") == before


async def test_writes_that_keep_failing_hold_up_an_owners_change_on_no_other_pod(cluster, proxy):
    name = "numbered"
    resume, _ = await stop_at(cluster, proxy, name)
    failing = min(pod["metadata"]["name"] for pod in cluster.pods(name))

    async def fail(request):
        if request.method == "PATCH" and request.path.endswith((f"/{failing}", f"/{name}")):
            return failure(500)
        return None

    def updated():
        return sum(p["spec"]["containers"][0]["image"].endswith("v2") for p in cluster.pods(name))

    await cluster.stop()
    resume.set()
    await cluster.kubectl("set", "image", "-n", "agents", f"ds/{name}", "main=example.com/v2")
    proxy.intercept = fail
    cluster.product.launch(kubeconfig=proxy.kubeconfig)
    await eventually(updated, 2)
    proxy.intercept = None
    await rolled_out(cluster, 3, name, "v2", gates=["a"])


async def test_neither_a_re_apply_nor_a_new_pod_in_the_middle_upsets_it(cluster, proxy):
    name = "numbered"
    resume, before = await stop_at(cluster, proxy, name)
    manifest = as_yaml(agent_doc(name))
    for client in (["apply"], ["apply", "--server-side"], ["replace"]):
        await cluster.kubectl(*client, "-f", "-", stdin=manifest)
    assert await cluster.generation(name) == 1
    # A pod that is out of date and not Ready would be deleted at once.
    cluster.hold_pods(name)
    await cluster.join("late")
    await eventually(lambda: [p["status"]["phase"] for p in cluster.pods(name)], ["Running"] * 4)
    before, late = uids(cluster, name) | before, cluster.pods(name)[-1]
    assert carried(cluster, name) == 4
    resume.set()
    await cluster.tolerates(name, "a")
    await eventually(lambda: carried(cluster, name), 0)
    await cluster.kubelets.set_ready(late, True)
    await rolled_out(cluster, 4, name, gates=["a"])
    assert uids(cluster, name) == before
    await cluster.kubectl("apply", "--server-side", "-f", "-", stdin=manifest)
    assert await cluster.generation(name) == 2


async def as_the_uninstall_job(cluster):
    """A kubeconfig with the rights that the chart gives its Job."""
    flags = [
        "-n",
        NAMESPACE,
        "--dry-run=server",
        "--take-ownership",
        "-s",
        "templates/cleanup.yaml",
    ]
    rendered = await cluster.plane.run("helm", "template", APP, CHART, *flags)
    assert rendered.code == 0, rendered.err
    await cluster.given(*(d for d in yaml.safe_load_all(rendered.out) if d["kind"] != "Job"))
    token = await cluster.kubectl("create", "token", f"{APP}-cleanup", "-n", NAMESPACE)
    return cluster.plane.write_kubeconfig("cleanup", token.out.strip())


async def test_cleanup_finishes_our_change_and_lets_an_owners_go_ahead(cluster, proxy):
    _, before = await stop_at(cluster, proxy, "numbered", "written")
    await cluster.stop()
    await cluster.given(agent_doc("numbered", version="v2"))
    kubeconfig = await as_the_uninstall_job(cluster)
    try:
        result = await cluster.readiness("cleanup", "--yes", "--kubeconfig", kubeconfig)
        assert (result.code, "tolerations on 6 pods" in result.out) == (0, True), result
        await rolled_out(cluster, 3, "numbered", "v2")
        await rolled_out(cluster, 3, "written", gates=["a"])
        assert uids(cluster, "written") < before
    finally:
        await cluster.kubectl("apply", "-f", MANIFESTS / "install.yaml")
