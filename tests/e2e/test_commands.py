"""The commands, against a cluster."""

import asyncio
import json
import random
import signal
import sys
from pathlib import Path

from tests.builders import (
    WILDCARD,
    as_yaml,
    bootstrap_doc,
    daemon_set_doc,
    policy_doc,
    rule_doc,
    toleration,
)
from tests.e2e.harness import cluster_on, eventually
from webhook import MANIFESTS
from webhook.cluster import paths, snapshot
from webhook.cluster.errors import ApiError
from webhook.objects import names


async def report(cluster, *arguments):
    result = await cluster.readiness(*arguments, "-o", "json")
    assert result.out, result.err
    return result.code, json.loads(result.out)


async def failing_checks(cluster):
    code, status = await report(cluster, "status")
    failing = {
        each["name"]: each["detail"] for each in status["installation"] if not each["healthy"]
    }
    assert code == (not status["healthy"])
    return failing


async def test_the_plugin_names_the_label_that_never_came(cluster, monkeypatch):
    """NVIDIA/k8s-device-plugin 1934."""
    wanted = {
        "matchExpressions": [{"key": "example.com/gpu", "operator": "In", "values": ["true"]}]
    }
    affinity = {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [wanted]}
        }
    }
    await cluster.given(
        rule_doc("gpu", agents=["plugin"]), daemon_set_doc("plugin", affinity=affinity)
    )
    await cluster.join()
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    monkeypatch.setenv("COLUMNS", "200")
    shown = (await cluster.kubectl("readiness", "explain", "n")).out
    assert "n is held at 1 of 1 gate" in shown
    assert (
        "Root cause: gpu: DaemonSet agents/plugin runs only on nodes with example.com/gpu=true"
        in shown
    )


async def test_explain_names_the_unready_pod_and_a_budget_that_is_used_up(cluster):
    cluster.hold_pods("x")
    await cluster.join(b="False")
    await cluster.given(
        rule_doc("a", agents=["x"], gracePeriodSeconds=0),
        rule_doc("b", maxDisrupted=0),
        daemon_set_doc("x", WILDCARD),
    )
    await cluster.held_by("a")
    await eventually(lambda: [pod["status"]["phase"] for pod in cluster.pods("x")], ["Running"])
    code, explained = await report(cluster, "explain", "node/n")
    assert (code, [each["reason"] for each in explained["gates"]]) == (0, ["Unmet", "OverBudget"])
    assert explained["rootCause"].endswith("is Running but not Ready")
    assert cluster.pods("x")[0]["metadata"]["name"] in explained["nextStep"]
    assert [each["name"] for each in (await report(cluster, "graph"))[1]["rules"]] == ["a", "b"]


async def test_an_unknown_node_and_missing_permissions_exit_2(cluster):
    token = (
        await cluster.kubectl("create", "token", "daemon-set-controller", "-n", "kube-system")
    ).out
    limited = cluster.plane.write_kubeconfig("limited", token.strip())
    for arguments, words in (
        (["explain", "absent"], 'there is no node "absent"'),
        (["explain", "../pods"], "there is no node"),
        (["status", "--kubeconfig", limited], "cannot list resource"),
        (["status", "--context", "absent"], "no usable cluster"),
    ):
        result = await cluster.readiness(*arguments)
        assert (result.code, words in result.err, "Traceback" in result.err) == (2, True, False)


async def test_status_finds_a_stalled_rollout_a_running_nrc_and_a_dead_server(cluster):
    await cluster.given(
        rule_doc("a"), rule_doc("b", "a", agents=["x"]), daemon_set_doc("x", WILDCARD)
    )
    await cluster.join_many(3, "old", a="True")
    await cluster.tainted_count(0)
    await cluster.join()
    await cluster.until("gated", "x")
    code, status = await report(cluster, "status")
    assert (code, [(each["name"], each["at"]) for each in status["heldLongest"]]) == (
        0,
        [("n", ["a"])],
    )

    await cluster.given(daemon_set_doc("x", WILDCARD, image="example.com/v2"))
    await cluster.until("gated", "x", times=2)

    async def under_way():
        status = (await cluster.daemon_set("x"))["status"]
        return status["observedGeneration"] == 2 and 0 < status.get("updatedNumberScheduled", 0) < 4

    await eventually(under_way)
    await cluster.kubectl("create", "deployment", "nrc", "--image=example.com/nrc")
    await cluster.kubectl("label", "deployment", "nrc", "app.kubernetes.io/name=nrrcontroller")
    await cluster.stop()
    failing = await failing_checks(cluster)
    await cluster.kubectl("delete", "deployment", "nrc")
    assert set(failing) == {"rollouts", "NRC", "webhooks", "leader"}
    assert "agents/x (node n)" in failing["rollouts"]


async def test_status_watch_follows_the_cluster_until_ctrl_c(cluster):
    cluster.hold_pods("x")
    await cluster.given(rule_doc("a", agents=["x"], conditions=rule_doc("a")["spec"]["conditions"]))
    await cluster.given(daemon_set_doc("x"))
    command = [sys.executable, "-m", "webhook", "status", "--watch"]
    watcher = cluster.plane.spawn("watch", command, KUBECONFIG=str(cluster.plane.kubeconfig))
    await eventually(lambda: "Held: 0 of 0 nodes" in watcher.log.read_text())
    await cluster.join()
    await eventually(lambda: "Held: 1 of 1 node" in watcher.log.read_text())
    # The pod decides nothing, but it tells why the condition is missing.
    await eventually(lambda: "the pod of agents/x" in watcher.log.read_text())
    watcher.send(signal.SIGINT)
    await eventually(lambda: watcher.exit_code, 0)
    assert "Traceback" not in watcher.log.read_text()


async def test_cleanup_asks_first_and_works_with_the_server_dead(plane):
    async with cluster_on(plane) as cluster:
        await cluster.start()
        aliases = policy_doc(nodeAliases=[{"nodeSelector": {}, "names": ["ada"]}])
        rules = [
            bootstrap_doc("a"),
            rule_doc("b", "a", cordon=True),
            rule_doc("c", "b", agents=["x"]),
        ]
        await cluster.given(aliases, *rules, daemon_set_doc("x", WILDCARD))
        foreign = {"key": "dedicated", "effect": "NoSchedule"}
        born = await cluster.join("sick", a="True", b="True", taints=[foreign])
        await cluster.held_by(node="sick")
        await cluster.report("sick", b="False")
        await cluster.held_by("b", node="sick")
        await cluster.join()
        await cluster.until("gated", "x")
        await cluster.stop()

        declined = await cluster.readiness("cleanup", stdin="n\n")
        assert (declined.code, "remove 4 taints, 1 cordon" in declined.out) == (1, True)
        assert (await cluster.readiness("cleanup")).code == 2
        assert (
            "Pass --namespace readiness-system"
            in (await cluster.readiness("cleanup", "-y", "-n", "other")).err
        )
        assert await cluster.tainted() == {"sick", "n"}

        assert (await cluster.readiness("cleanup", stdin="y\n")).code == 0
        sick = await cluster.node("sick")
        assert (sick["spec"], sick["metadata"].get("annotations")) == ({"taints": [foreign]}, None)
        assert (await cluster.tainted(), sick["metadata"]["labels"]) == (
            set(),
            {**born["metadata"]["labels"], names.ALIAS_LABEL: "ada"},
        )
        await cluster.until("bound", "x")
        kept = (await snapshot.read_graph(cluster.client)).rules.values()
        assert [each.metadata.finalizers for each in kept] == [()] * 3

        await cluster.kubectl("apply", "-f", MANIFESTS / "install.yaml")
        await cluster.start()
        await cluster.tainted_count(1)
        assert (await cluster.node("sick"))["metadata"]["labels"][names.ALIAS_LABEL] == "ada"


def generated(chance, name, known):
    """Mostly sound, now and then wrong in a way that the schema, CEL or the webhook catches."""
    spec = {
        "key": chance.choice([name, name, name, *known[:2]]),
        "select": chance.choice([{"pool": "gpu"}, {"pool": "cpu"}, {"zone": "a"}]),
        "effect": chance.choice(["NoSchedule", "NoSchedule", "NoExecute"]),
        "agents": chance.sample("wxyz", chance.randint(0, 2)),
        "priority": chance.choice([0, 0, 1]),
    }
    oddities = [
        {"dryRun": True},
        {"suspend": True},
        {"nodeSelector": {}},
        {"priority": "1"},
        {"maxDisrupted": "x"},
        {"gracePeriod": 1},
        {"deadlineSeconds": 0},
        {"enforcementMode": "bootstrap-only", "conditionPolicy": "anyOf"},
        {"conditions": [{"type": "a", "requiredStatus": True}]},
        {"taint": {"key": "x", "effect": "NoSchedule"}},
        {"dependsOn": ["r0", "r0"]},
    ]
    odd = chance.choice(oddities) if chance.random() < 0.4 else {}
    return rule_doc(name, *chance.sample([*known, "*"], chance.randint(0, 2)), **{**spec, **odd})


async def test_check_and_render_agree_with_a_server_side_dry_run(cluster):
    verdicts = set()
    for seed in range(4):
        await cluster.reset()
        chance, known = random.Random(seed), [f"r{n}" for n in range(8)]
        admitted = []
        for rule in [generated(chance, name, known) for name in known]:
            offline = asyncio.create_task(
                cluster.readiness("check", "-f", "-", stdin=as_yaml(*admitted, rule))
            )
            try:
                strict = {"fieldValidation": "Strict"}
                await cluster.client.save(paths.RULES, rule, params={**strict, "dryRun": "All"})
                await cluster.client.save(paths.RULES, rule)
                admitted.append(rule)
            except ApiError:
                pass
            assert (await offline).code == (rule not in admitted), rule
            verdicts.add(rule in admitted)
        for rule in admitted:
            await cluster.seen(rule["metadata"]["name"])
        owns = [[], [WILDCARD], [toleration("r1")], [{"operator": "Exists", "effect": "NoExecute"}]]
        agents = [daemon_set_doc(name, *own) for name, own in zip("wxyz", owns, strict=True)]
        live = await cluster.apply(*agents, flags=["--dry-run=server", "-o", "json"])
        rendered = await cluster.readiness(
            "render", "-f", "-", "-o", "json", stdin=as_yaml(*admitted, *agents)
        )
        assert tolerations_in(rendered.out) == tolerations_in(live.out)
    assert verdicts == {True, False}


def tolerations_in(text):
    daemon_sets = [each for each in json.loads(text)["items"] if each["kind"] == "DaemonSet"]
    return [each["spec"]["template"]["spec"].get("tolerations") for each in daemon_sets]


async def test_scalars_are_read_as_kubectl_reads_them(cluster):
    scalars = """
        y|N|yes|Off|oN|TRUE|tRue|~|Null|0777|0o17|08|0x1F|-0x1f|0b11|1_000|_1|1e3|1.0|.5|1.|+1
        1.5e-7|1:30|2020-01-01|2020-01-01T00:00:00Z|=|1.2.3|0x|9007199254740993|'1'|"yes"|12e03
        1e999|!!str 1|!!int '3'|!!binary aGk=|{1: a, on: b, 1.5: c}|{a: 1, <<: {a: 2}}
    """
    text = "apiVersion: example.com/v1\nkind: Values\nmetadata: {name: v}\nvalues:\n"
    text += "".join(f"- {each}\n" for each in scalars.strip().replace("\n", "|").split("|"))

    async def by_kubectl(source):
        local = ("label", "--local", "-f", "-", "-o", "json", "a=b")
        return json.loads((await cluster.kubectl(*local, stdin=source)).out)["values"]

    ours = await cluster.readiness("render", "-f", "-", "-o", "json", stdin=text)
    assert json.loads(ours.out)["items"][0]["values"] == await by_kubectl(text)
    assert await by_kubectl(
        (await cluster.readiness("render", "-f", "-", stdin=text)).out
    ) == await by_kubectl(text)


async def test_what_kubectl_get_prints_passes_check(cluster):
    await cluster.given(policy_doc(), rule_doc("a", agents=["x"]), daemon_set_doc("x"))
    for form in ("yaml", "json"):
        kinds = f"nrr,{names.POLICY_KIND},daemonsets,nodes"
        listed = await cluster.kubectl("get", kinds, "-A", "-o", form, "--show-managed-fields")
        result = await cluster.readiness("check", "-f", "-", stdin=listed.out)
        assert result.out == "Checked 3 objects: 0 errors, 0 warnings.\n"
