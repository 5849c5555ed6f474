"""The backstop, against Kubernetes' own node lifecycle controller."""

import asyncio
import json
import random
from functools import partial

import pytest

from tests.builders import POOL, bootstrap_doc, gate, node_doc, pod_doc, rule, rule_doc
from tests.chart import CHART
from tests.e2e.backstop import POLICY, may_open, until_armed
from tests.e2e.harness import WITH_NODE_LIFECYCLE, cluster_on, eventually, new_cluster
from tests.e2e.helm import helm, run_hook
from webhook.cluster import paths
from webhook.cluster.client import STRATEGIC
from webhook.cluster.errors import ApiError
from webhook.cluster.nodes import read_node
from webhook.gates import backstop
from webhook.objects import names
from webhook.objects.names import APP, NAMESPACE
from webhook.objects.selectors import OPERATORS
from webhook.objects.wire import timestamp
from webhook.rules.graph import Graph
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane
from webhook.sandbox.kubelets import as_kubelet, condition


@pytest.fixture(scope="module")
async def shared():
    async with new_cluster(WITH_NODE_LIFECYCLE) as cluster:
        yield cluster


async def register(cluster, name="n", **fields):
    """The kubelet's part alone. The real controller tries to lift the not-ready taint."""
    await cluster.client.save(paths.NODES, node_doc(name, **fields), headers=as_kubelet(name))


async def closed(cluster, name="n"):
    return names.NOT_READY_GATE in (await read_node(cluster.client, name)).taints


async def opens(cluster, name="n"):
    await eventually(lambda: closed(cluster, name), False)


async def is_refused(cluster, name="n"):
    """Wait until the controller has tried to open the node, and failed."""
    log = cluster.plane.folder / "kube-controller-manager.log"

    def refused():
        lines = log.read_text().replace("\\", "").splitlines()
        return any(f'"{name}"' in line and APP in line for line in lines)

    await eventually(refused)
    assert await closed(cluster, name)


async def down_with(cluster, *rules):
    await cluster.given(*rules)
    await until_armed(cluster.client)
    await cluster.stop()


async def test_a_node_that_joins_while_we_are_down_takes_no_work_until_its_gates_pass(cluster):
    await cluster.given(pod_doc("work"))
    # By the time that we return, its age alone would make it a node in service.
    await down_with(cluster, rule_doc("a", deadlineSeconds=1, maxDisrupted=0))
    await register(cluster, "early")
    await is_refused(cluster, "early")
    for _ in range(2):
        await cluster.age()

    with pytest.raises(ApiError, match=r'rule "a"\. Bring the server back, label the node'):
        await cluster.patch_node("early", spec={"taints": None})
    status = await cluster.readiness("status", "-o", "json")
    (check,) = (c for c in json.loads(status.out)["installation"] if c["name"] == "backstop")
    assert (status.code, check["healthy"]) == (1, False)
    assert "holds 1 node that the server has not seen: early" in check["detail"]
    explained = json.loads((await cluster.readiness("explain", "early", "-o", "json")).out)
    assert explained["rootCause"].startswith("the backstop keeps")

    await cluster.start()
    await opens(cluster, "early")
    assert await cluster.gates("early") == {"a"}
    await cluster.report("early", a="True")
    await cluster.until("bound", "work", "early")
    await cluster.until("lifted", "a", "early")
    assert cluster.happened("lifted", "a", "early") < cluster.happened("bound", "work", "early")


async def test_a_copy_of_a_node_that_passed_is_held_also_while_we_are_down(cluster):
    await cluster.given(bootstrap_doc("a"))
    await register(cluster, "original", a="True")
    await opens(cluster, "original")
    await cluster.settle()
    annotations = (await cluster.node("original"))["metadata"]["annotations"]
    await down_with(cluster, bootstrap_doc("a"))
    await register(cluster, "copy", annotations=annotations)
    await is_refused(cluster, "copy")
    assert (await cluster.explain("copy"))["rootCause"].startswith("the backstop keeps")
    await cluster.start()
    await opens(cluster, "copy")
    assert await cluster.gates("copy") == {"a"}
    await cluster.report("copy", a="True")
    await cluster.held_by(node="copy")


async def test_it_holds_no_unselected_exempt_or_working_node(cluster):
    # No record names their gate: one meets a later rule, one is labelled while we are down.
    await register(cluster, "old", a="True")
    await register(cluster, "relabelled", labels={})
    for name in ("old", "relabelled"):
        await opens(cluster, name)
    await cluster.age()
    await down_with(
        cluster,
        rule_doc("a"),
        rule_doc("dry", select={"pool": "dry"}, dryRun=True),
        rule_doc("off", select={"pool": "off"}, suspend=True),
        rule_doc("soft", select={"pool": "soft"}, effect="PreferNoSchedule"),
    )
    await cluster.patch_node("relabelled", metadata={"labels": POOL})
    for name in ("old", "relabelled"):
        assert not (await read_node(cluster.client, name)).record.mentions(gate("a"))
        await cluster.report(name, Ready="False")
        await eventually(lambda name=name: closed(cluster, name))
        await cluster.report(name, Ready="True")
        await opens(cluster, name)

    for pool in ("cpu", "dry", "off", "soft"):
        await register(cluster, pool, labels={"pool": pool})
        await opens(cluster, pool)
    await register(cluster, "later-exempt")
    await is_refused(cluster, "later-exempt")
    await cluster.kubectl("label", "node", "later-exempt", f"{names.EXEMPT_LABEL}=true")
    await opens(cluster, "later-exempt")


async def test_a_node_that_we_admitted_opens_also_if_it_is_waived_or_marked(cluster):
    waiver = rule_doc("waiver", key="a", priority=1, suspend=True, select={"zone": "a"})
    await cluster.given(bootstrap_doc("a"), waiver)
    await until_armed(cluster.client)
    await register(cluster, "held")
    await register(cluster, "passed", a="True")
    await register(cluster, "waived", labels={**POOL, "zone": "a"})
    await register(cluster, "marked", annotations={names.MARK_PREFIX + "a": "true"})
    for name in ("held", "passed", "waived", "marked"):
        await opens(cluster, name)


async def test_a_node_that_reboots_while_we_are_down_stays_closed_until_we_have_seen_it(cluster):
    async def report(name, ready, boot):
        status = {"conditions": [condition("Ready", ready)], "nodeInfo": {"bootID": boot}}
        await cluster.client.patch(
            f"{paths.of(paths.NODES, name)}/status", {"status": status}, STRATEGIC
        )

    async def unreachable(name):
        return f"{names.UNREACHABLE}:NoSchedule" in (await read_node(cluster.client, name)).taints

    async def recorded(name):
        return (await read_node(cluster.client, name)).record.boot

    await cluster.given(rule_doc("a", recheckAfter=["Reboot"]))
    for name in ("rebooted", "cut-off"):
        await register(cluster, name, a="True")
        await report(name, "True", "first")
        await eventually(partial(recorded, name), "first")
        await opens(cluster, name)
    await until_armed(cluster.client)
    await cluster.stop()
    for name, boot in (("rebooted", "second"), ("cut-off", "first")):
        await report(name, "Unknown", "first")
        await eventually(partial(unreachable, name))
        await report(name, "True", boot)
    await eventually(partial(unreachable, "cut-off"), False)
    assert (await unreachable("rebooted"), await may_open(cluster.client, "rebooted")) == (
        True,
        False,
    )
    await cluster.start()
    await eventually(partial(unreachable, "rebooted"), False)
    assert (await cluster.gates("rebooted"), await cluster.gates("cut-off")) == ({"a"}, set())


async def test_a_node_opens_once_the_rule_that_held_it_is_gone(cluster):
    await down_with(cluster, rule_doc("a"))
    await cluster.kubectl("delete", "nrr", "a", "--wait=false")
    await register(cluster, "stranded")
    await is_refused(cluster, "stranded")
    await cluster.start()
    await opens(cluster, "stranded")


async def test_a_policy_that_is_wiped_is_filled_in_again(cluster):
    await cluster.given(rule_doc("a"))
    await until_armed(cluster.client)
    wanted = (await cluster.client.get(POLICY))["spec"]
    await cluster.client.patch(POLICY, {"spec": {"validations": None}})

    async def spec():
        return (await cluster.client.get(POLICY))["spec"]

    await eventually(spec, wanted)


def random_selector(chance, words):
    def expression():
        operator = chance.choice(OPERATORS)
        values = chance.sample(words, chance.randint(1, 3)) if "In" in operator else []
        return {"key": chance.choice(words[1:]), "operator": operator, "values": values}

    return {
        "matchLabels": {
            chance.choice(words[1:]): chance.choice(words) for _ in range(chance.randint(0, 1))
        },
        "matchExpressions": [expression() for _ in range(chance.randint(0, 3))],
    }


async def refusals(cluster, rules, nodes):
    """Store the policy for `rules`, and have the API server say which nodes it holds."""
    marker = {"round": str(random.random())}
    graph = Graph([*rules, rule("marker", select=marker)], now=0)
    await cluster.client.patch(POLICY, {"spec": backstop.policy_fields(graph)})

    async def loaded():
        patch = {"metadata": {"labels": marker}, "spec": {"taints": None}}
        try:
            await cluster.client.patch(
                paths.of(paths.NODES, nodes[0]), patch, params={"dryRun": "All"}
            )
        except ApiError as error:
            return '"marker"' in str(error)

    await eventually(loaded)
    return graph, [
        not each for each in await asyncio.gather(*map(partial(may_open, cluster.client), nodes))
    ]


async def unready_nodes(cluster, label_sets):
    """They are not Ready, so the controller leaves them as they were born."""
    await cluster.stop()
    for number, labels in enumerate(label_sets):
        metadata = {"name": f"n{number}", "labels": labels}
        unready = {"conditions": [{"type": "Ready", "status": "False"}]}
        await cluster.client.save(paths.NODES, {"metadata": metadata, "status": unready})
    return [f"n{number}" for number in range(len(label_sets))]


async def test_the_api_server_agrees_with_our_matcher_on_random_selectors(cluster):
    chance, words = random.Random(7), ["", "a", "true", "in", "x.y-z_0"]
    label_sets = [
        {key: chance.choice(words) for key in words[1:] if chance.random() < 0.6} for _ in range(40)
    ]
    nodes = await unready_nodes(cluster, [{}, *label_sets])
    answers = []
    for _ in range(12):
        rules = [rule(f"r{n}", nodeSelector=random_selector(chance, words)) for n in range(2)]
        graph, refused = await refusals(cluster, rules, nodes)
        selectors = [each.spec.node_selector for each in rules]
        assert refused[1:] == [any(s.matches(labels) for s in selectors) for labels in label_sets]
        stored = [await read_node(cluster.client, name) for name in nodes]
        assert refused == [bool(backstop.awaited(graph, node)) for node in stored]
        answers += refused
    assert 100 < sum(answers) < len(answers) - 100


async def test_a_labels_text_cannot_change_the_expression(cluster):
    nodes = await unready_nodes(cluster, [{"a": "b"}, POOL])
    texts = ['b"] || true || "" in ["', "b') || true || ('", "b\\", "\\u0062", 'b\n"""', "😀"]
    selectors = [{"matchLabels": each} for text in texts for each in ({"a": text}, {text: "b"})]
    rules = [rule(f"r{n}", nodeSelector=each) for n, each in enumerate(selectors)]
    assert (await refusals(cluster, rules, nodes))[1] == [False, False]
    assert all(each.defects for each in rules)
    # Such rules are never in force. The quoting must hold even if one were.
    for each in rules:
        vars(each)["defects"] = ()
    assert (await refusals(cluster, [*rules, rule("z")], nodes))[1] == [False, True]


async def test_a_rule_that_expires_while_we_are_down_holds_no_later_node(cluster):
    nodes = await unready_nodes(cluster, [{}, POOL])
    born = (await read_node(cluster.client, nodes[1])).created
    for expiry, held in ((born + 1, True), (born, False)):
        rules = [rule("a", expiresAt=timestamp(expiry))]
        assert (await refusals(cluster, rules, nodes))[1] == [False, held]


async def test_a_thousand_rules_fit_in_the_policy_and_an_endless_selector_spoils_no_other(cluster):
    nodes = await unready_nodes(cluster, [{}, {"pool": "p998"}, {"pool": "other"}])
    hosts = {"key": "host", "operator": "In", "values": [f"{n:063}" for n in range(2000)]}
    rules = [rule(f"r{n}", select={"pool": f"p{n}"}) for n in range(999)]
    rules.append(rule("endless", nodeSelector={"matchExpressions": [hosts]}))
    assert (await refusals(cluster, rules, nodes))[1] == [False, True, False]


@pytest.mark.parametrize("way", ["cleanup", "helm uninstall", "delete the namespace"])
async def test_each_way_of_removing_us_frees_the_nodes_behind_it(way):
    async with control_plane(await locate(), WITH_NODE_LIFECYCLE) as plane:
        await helm(plane, "install", APP, CHART, "-n", NAMESPACE, "--create-namespace")
        async with cluster_on(plane, apply=False) as cluster:
            await cluster.start()
            await down_with(cluster, rule_doc("a"))
            await register(cluster)
            await is_refused(cluster)
            unready = node_doc("unready")
            unready["status"]["conditions"][0]["status"] = "False"
            await cluster.client.save(paths.NODES, unready, headers=as_kubelet("unready"))

            if way == "cleanup":
                assert (await cluster.readiness("cleanup", "--yes")).code == 0
            elif way == "helm uninstall":
                uninstall = helm(plane, "uninstall", APP, "-n", NAMESPACE)
                await asyncio.gather(uninstall, run_hook(cluster, "cleanup"))
            else:
                await cluster.kubectl("delete", "namespace", NAMESPACE, "--wait=false")
                await eventually(lambda: may_open(cluster.client, "n"))
                # Nobody is left to touch the node, so it opens at its kubelet's next report.
                await cluster.report(Heartbeat="True")
                await opens(cluster)
            assert (await closed(cluster), await closed(cluster, "unready")) == (False, True)
            await cluster.report("unready", Ready="True")
            await opens(cluster, "unready")


async def test_explain_names_the_backstop_for_a_rule_that_went_while_we_were_down(cluster):
    await cluster.given(rule_doc("a"))
    await until_armed(cluster.client)
    await cluster.stop()
    await register(cluster, "orphan")
    await is_refused(cluster, "orphan")
    await cluster.kubectl("delete", "nrr", "a", "--wait=false")
    report = json.loads((await cluster.readiness("explain", "orphan", "-o", "json")).out)
    assert report["held"] and report["rootCause"].startswith("the backstop keeps the node closed")
    assert "kubectl readiness cleanup" in report["nextStep"]
    await cluster.start()
    await opens(cluster, "orphan")
