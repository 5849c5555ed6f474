"""The commands that an operator reaches for when a node is stuck."""

import itertools
import json
import sys

from tests.builders import WILDCARD, bootstrap_doc, daemon_set_doc, rule_doc
from tests.e2e.harness import eventually
from webhook.objects import names


async def test_waive_opens_one_gate_on_one_node_until_it_ends(cluster):
    await cluster.given(rule_doc("a"), rule_doc("b"))
    await cluster.join_many(2)
    command = ("waive", "a", "--node", "n000", "--for")
    preview = await cluster.readiness(*command, "2h", "--dry-run")
    assert preview.out.startswith('Using context "sandbox" at https://127.0.0.1')
    assert (preview.code, await cluster.rule_names()) == (0, {"a", "b"})
    assert (await cluster.readiness(*command, "2h", "--yes")).code == 0
    await cluster.held_by("b", node="n000")
    assert await cluster.gates("n001") == {"a", "b"}

    # A wider waiver does not clash with the first, and waiving again moves the end.
    wider = ("waive", "a", "-l", "pool in (gpu)", "--for")
    assert (await cluster.readiness(*wider, "2h", stdin="y\n")).code == 0
    await cluster.until("lifted", "a", "n001")
    for each in (wider, command):
        assert (await cluster.readiness(*each, "2s", "--yes")).code == 0
    await cluster.until("tainted", "a", "n000")


async def test_mistakes_in_a_command_are_named(cluster):
    await cluster.given(rule_doc("driver"))
    await cluster.join()
    for arguments, words in (
        (["waive", "drivr", "--node", "n", "--for", "1h"], 'Did you mean "driver"?'),
        (["waive", "driver", "--node", "n", "--for", "soon"], "is not a duration"),
        (["waive", "driver", "-l", "a=b=c", "--for", "1h"], "is not a label selector"),
        (["waive", "driver", "-l", "pool=cpu", "--for", "1h"], "governs no such node"),
        (["recheck", "driver"], "one of --node, --selector and --all"),
        (["recheck", "driver", "--all"], "no such node has passed or failed"),
    ):
        result = await cluster.readiness(*arguments, "--yes")
        assert (result.code, words in result.err) == (2, True), result.err


async def test_recheck_runs_a_test_again_within_the_budget(cluster):
    tester = daemon_set_doc("test", WILDCARD, nodeSelector={names.go_signal("test"): "true"})
    await cluster.given(bootstrap_doc("test", "*", agents=["test"]), tester)
    nodes = await cluster.join_many(8)
    await cluster.tainted_count(0)
    await eventually(lambda: cluster.pods("test"), [])
    cluster.timeline.moments.clear()
    assert (await cluster.readiness("recheck", "test", "--all", "--yes")).code == 0
    for node in nodes:
        await cluster.until("lifted", "test", node)
        await cluster.until("ready", "test", node)
        assert cluster.happened("ready", "test", node) < cluster.happened("lifted", "test", node)
    steps = [
        {"tainted": 1, "lifted": -1}.get(each.what, 0) for each in sorted(cluster.timeline.moments)
    ]
    assert max(itertools.accumulate(steps)) == 2


async def test_timeline_and_status_read_what_the_server_recorded(cluster):
    await cluster.given(rule_doc("a"), rule_doc("b", "a"))
    nodes = await cluster.join_many(3)
    await cluster.report(nodes[0], a="True")
    await cluster.held_by("b", node=nodes[0])
    await cluster.age()
    await cluster.age()
    await cluster.report(nodes[0], b="True")
    await cluster.held_by(node=nodes[0])

    async def report(*arguments):
        return json.loads((await cluster.readiness(*arguments, "-o", "json")).out)

    one, fleet = await report("timeline", nodes[0]), await report("timeline")
    assert [(each["rule"], each["ended"] > each["began"]) for each in one["turns"]][1] == (
        "b",
        True,
    )
    assert (fleet["nodes"], fleet["joining"], fleet["criticalPath"]) == (1, 2, ["a", "b"])
    assert "█" in (await cluster.readiness("timeline", nodes[0])).out
    (group,) = (await report("status"))["causes"]
    assert (group["cause"], group["nodes"]) == (
        "a: condition a is missing and must be True",
        nodes[1:],
    )


async def test_completion_offers_commands_nodes_and_rules(cluster):
    await cluster.given(rule_doc("driver"))
    await cluster.join("gpu-1")
    script = "from webhook.cli.completion import for_kubectl; for_kubectl()"
    for words, offered in (
        (["time"], "timeline"),
        (["explain", "g"], "gpu-1"),
        (["waive", ""], "driver"),
    ):
        assert (
            await cluster.plane.run(sys.executable, "-c", script, *words)
        ).out == f"{offered}\n:4\n"


async def test_the_advice_on_a_conflict_works(cluster):
    await cluster.given(rule_doc("old", key="g"))
    await cluster.join()
    refusal = await cluster.apply(rule_doc("new", key="g"), flags=["--dry-run=server"])
    assert "Give this rule a higher priority" in refusal.err
    await cluster.given(rule_doc("new", key="g", priority=1))
    await cluster.kubectl("delete", "nrr", "old")
    await cluster.counts("new", active=1)
    assert cluster.happened("lifted", "g") == []


async def test_a_selector_that_takes_no_node_or_all_of_them_is_warned_of(cluster):
    await cluster.join(a="True")
    await cluster.settle()

    async def warnings(**spec):
        return (await cluster.apply(rule_doc("a", **spec), flags=["--dry-run=server"])).err

    assert "selects none of the cluster's nodes" in await warnings(select={"pool": "gpus"})
    assert "DNS and the API server's tunnel have nowhere to run" in await warnings()
    await cluster.join("system", labels={})
    await eventually(warnings, "")
