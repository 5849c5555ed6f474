"""Running pods get their tolerations in place, under the real DaemonSet controller."""

from collections import Counter
from itertools import product

import pytest
import yaml

from tests.builders import as_yaml, policy_doc
from tests.chart import CHART
from tests.e2e.agents import (
    STRATEGIES,
    agent_doc,
    listing_doc,
    revisions,
    rolled_out,
    running,
    strategy,
    uids,
)
from tests.e2e.harness import eventually
from tests.e2e.helm import helm
from tests.e2e.proxy import failure
from webhook import MANIFESTS
from webhook.cluster import paths
from webhook.objects.names import APP, NAMESPACE

PODS = paths.within(paths.PODS, "agents")


async def test_new_gates_cost_each_pod_one_write_and_replace_none(cluster, proxy):
    agents = {f"x{n}": each for n, each in enumerate(STRATEGIES)}
    await cluster.join_many(20)
    await cluster.given(*(agent_doc(*each) for each in agents.items()))
    for name in agents:
        await rolled_out(cluster, 20, name)
    before, gates = uids(cluster, *agents), [f"g{n}" for n in range(3)]
    strategies = [(await cluster.daemon_set(name))["spec"]["updateStrategy"] for name in agents]
    lists, writes = [], Counter()

    async def note(request):
        if request.path == PODS and not {"watch", "continue"} & request.query.keys():
            lists.append(request.query)
        if request.method == "PATCH" and PODS in request.path and "dryRun" not in request.query:
            writes[request.path] += 1

    proxy.intercept = note
    await cluster.given(*map(listing_doc, gates, agents, strict=True))
    for name, own in zip(agents, strategies, strict=True):
        await rolled_out(cluster, 20, name, gates=gates)
        assert (await cluster.daemon_set(name))["spec"]["updateStrategy"] == own
    await cluster.kubectl("rollout", "status", "-n", "agents", "ds/x0", "--timeout=30s")
    assert uids(cluster, *agents) == before
    assert (Counter(writes.values()), len(lists)) == ({1: 60}, 1)


async def test_undo_goes_to_the_owners_last_template_and_spares_the_pods_that_still_run_it(cluster):
    await running(cluster)
    await cluster.given(policy_doc(tolerations={"mode": "Enforce"}), agent_doc(version="v2"))
    await rolled_out(cluster, 3, version="v2")
    before, gates = uids(cluster, "x"), []
    for gate, listed in (("z", ["x"]), ("a", []), ("gone", [])):
        await cluster.given(listing_doc(gate, *listed))
        await rolled_out(cluster, 3, version="v2", gates=(gates := [*gates, gate]))
    await cluster.kubectl("delete", "nrr", "gone")
    assert (uids(cluster, "x"), len(await revisions(cluster))) == (before, 2)

    def images():
        return sorted(pod["spec"]["containers"][0]["image"][-2:] for pod in cluster.pods("x"))

    undo, revert = ["rollout", "undo", "-n", "agents", "ds/x"], ["replace", "-f", "-"]
    cluster.kubelets.start_time = lambda pod: None if "example.com/v9" in str(pod) else 0
    for back in (undo, revert):
        await cluster.given(agent_doc(version="v9"))
        await eventually(images, ["v2", "v2", "v9"])
        healthy = before & uids(cluster, "x")
        await cluster.kubectl(*back, stdin=as_yaml(agent_doc(version="v2")))
        await rolled_out(cluster, 3, version="v2", gates=gates)
        before = uids(cluster, "x")
        assert (len(healthy), healthy < before) == (2, True)


async def test_a_daemon_set_that_is_made_again_keeps_its_pods_and_rolls_out_to_them_all(cluster):
    before = await running(cluster)
    for gate, listed in (("z", ["x"]), ("a", [])):
        await cluster.given(listing_doc(gate, *listed))
        await rolled_out(cluster, 3, gates=[gate])
    await cluster.kubectl("delete", "-n", "agents", "ds/x", "--cascade=orphan")
    await cluster.given(agent_doc())
    await rolled_out(cluster, 3, gates=["a", "z"])
    assert uids(cluster, "x") == before
    for version in ("v2", "v3"):
        await cluster.given(agent_doc(version=version))
        await rolled_out(cluster, 3, version=version, gates=["a", "z"])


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
    await eventually(lambda: strategy(cluster), ("OnDelete", None))
    assert [pod["metadata"]["labels"] for pod in cluster.pods("x")][:2] == old
    await cluster.given(agent_doc(version="v2"))
    await rolled_out(cluster, 3, version="v2", gates=["a"])
    assert not cluster.happened("deleted", "x", "late")


# The write at which an agent with two pods is stopped, and how many of that kind come first.
STEPS = {
    "rehearsed": ("daemonsets", 0),
    "paused": ("pods", 0),
    "halfway": ("pods", 1),
    "written": ("daemonsets", 1),
}
CLIENTS = {
    "apply": ["kubectl", "apply"],
    "serverside": ["kubectl", "apply", "--server-side"],
    "replace": ["kubectl", "replace"],
    "helm": ["helm", "--server-side=true"],
    "helmclient": ["helm", "--server-side=false"],
}
AGENTS = [f"{client}.{step}" for client, step in product(CLIENTS, STEPS)]


class Owners:
    """Each kind of client owns one agent for each step, whose manifest names its strategy."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder

    async def write(self, version="v1", first=False):
        for client, (program, *arguments) in CLIENTS.items():
            manifest = as_yaml(*(agent_doc(f"{client}.{step}", version=version) for step in STEPS))
            if program == "helm":
                (self.folder / "templates").mkdir(exist_ok=True)
                (self.folder / "templates" / "agents.yaml").write_text(manifest)
                (self.folder / "Chart.yaml").write_text("{apiVersion: v2, name: a, version: 1.0.0}")
                arguments = ["upgrade", "--install", client, self.folder, *arguments]
            else:
                arguments = ["create"] if first and client == "replace" else arguments
                arguments = [*arguments, "-f", "-"]
            result = await self.cluster.plane.run(program, *arguments, stdin=manifest)
            assert result.code == 0, result.err

    async def strategies(self):
        return {name: await strategy(self.cluster, name) for name in AGENTS}

    async def see_rolled_out(self, version, replaced):
        """Each node's pod was replaced that many times, and we own no field."""
        cluster = self.cluster
        for name in AGENTS:
            await rolled_out(cluster, 2, name, version, gates=["a"])
            stored = await cluster.daemon_set(name)
            assert not [e for e in stored["metadata"]["managedFields"] if APP in e["manager"]]
        assert await self.strategies() == dict.fromkeys(AGENTS, ("RollingUpdate", None))
        deletions = Counter(
            (each.subject, each.node) for each in cluster.timeline.moments if each.what == "deleted"
        )
        assert deletions == Counter(dict.fromkeys(product(AGENTS, ("n000", "n001")), replaced))


STOPPED = {
    name: ("RollingUpdate", None) if "rehearsed" in name else ("OnDelete", "RollingUpdate")
    for name in AGENTS
}


@pytest.fixture
async def owners(cluster, proxy, tmp_path):
    """Our writes to each agent fail at its step, until `proxy.intercept` is cleared."""
    await cluster.join_many(2)
    await (owners := Owners(cluster, tmp_path)).write(first=True)
    for name in AGENTS:
        await rolled_out(cluster, 2, name)
    passed, stopped = Counter(), set()

    async def fail(request):
        *_, kind, name = request.path.split("/")
        name = name.partition("-")[0]
        if request.method == "PATCH" and "dryRun" not in request.query and name in AGENTS:
            if (kind, passed[name, kind]) == STEPS[name.partition(".")[2]]:
                stopped.add(name)
                return failure(503)
            passed[name, kind] += 1
        return None

    proxy.intercept = fail
    await cluster.given(listing_doc("a", *AGENTS[:10]), listing_doc("b", *AGENTS[10:]))
    await eventually(lambda: stopped, set(AGENTS))
    assert await owners.strategies() == STOPPED
    yield owners
    await cluster.plane.run("helm", "uninstall", "helm", "helmclient")


async def test_a_re_apply_at_any_step_keeps_the_pause_and_a_new_leader_ends_it(cluster, owners):
    await owners.write()
    assert await owners.strategies() == STOPPED
    await cluster.stop()
    await cluster.product.scale_up(1)
    await owners.see_rolled_out("v1", replaced=0)


async def test_an_owners_change_at_any_step_ends_the_pause(cluster, proxy, owners):
    await owners.write("v2")
    assert await owners.strategies() == dict.fromkeys(AGENTS, ("RollingUpdate", None))
    proxy.intercept = None
    await owners.see_rolled_out("v2", replaced=1)


async def test_an_owners_change_after_we_are_killed_at_any_step_reaches_every_pod(cluster, owners):
    await cluster.stop()
    await owners.write("v2")
    await cluster.product.scale_up(1)
    await owners.see_rolled_out("v2", replaced=1)


async def rights_to_uninstall(cluster):
    """What the chart adds to the server's account for its Job."""
    flags = ["--dry-run=server", "--take-ownership", "--show-only=templates/cleanup.yaml"]
    rendered = await helm(cluster.plane, "template", APP, CHART, "-n", NAMESPACE, *flags)
    return [each for each in yaml.safe_load_all(rendered.out) if each["kind"] != "Job"]


async def test_cleanup_finishes_a_pause_from_any_step(cluster, owners):
    before = uids(cluster, *AGENTS)
    await cluster.stop()
    rights, kubeconfig = await rights_to_uninstall(cluster), cluster.product.kubeconfig
    await cluster.given(*rights)
    try:
        result = await cluster.readiness("cleanup", "--yes", "--kubeconfig", kubeconfig)
        assert (result.code, "tolerations on 15 DaemonSets" in result.out) == (0, True), result
        for name in AGENTS:
            await rolled_out(cluster, 2, name, gates=[] if "rehearsed" in name else ["a"])
            stored = await cluster.daemon_set(name)
            assert not [e for e in stored["metadata"]["managedFields"] if APP in e["manager"]]
        assert await owners.strategies() == dict.fromkeys(AGENTS, ("RollingUpdate", None))
        assert uids(cluster, *AGENTS) == before
    finally:
        await cluster.kubectl("delete", "-f-", stdin=as_yaml(*rights))
        await cluster.kubectl("apply", "-f", MANIFESTS / "install.yaml")
