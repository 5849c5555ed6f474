"""Storing, refusing and deleting rules."""

import asyncio
import itertools
import random

import pytest

from tests.builders import as_yaml, bootstrap_doc, daemon_set_doc, rule_doc, taint
from tests.e2e.agents import templates_are_written
from tests.e2e.harness import eventually, short_gates
from tests.scrape import total
from webhook.cluster import paths
from webhook.cluster.errors import ApiError
from webhook.objects import names


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"dependsOn": ["b"]}, "a -> b -> a. Remove one"),
        ({"key": "b"}, 'conflicts with "b"'),
        (
            {"taint": {"key": "dedicated", "effect": "NoSchedule"}},
            "Start it with readiness.k8s.io/",
        ),
        ({"taint": {**taint("a"), "value": "a b"}}, "spec.taint.value"),
        ({"conditions": None}, "Add conditions or daemonSets"),
        ({"dependsOn": [f"r{n}" for n in range(65)]}, "at most 64 items"),
        ({"agents": [f"d{n}" for n in range(65)]}, "at most 64 items"),
        ({"maxDisrupted": "many"}, "spec.maxDisrupted"),
    ],
)
async def test_an_invalid_rule_is_refused_with_its_cause(cluster, spec, words):
    await cluster.client.save(paths.RULES, rule_doc("b", "a"))
    result = await cluster.apply(rule_doc("a", **spec))
    assert (result.code, await cluster.rule_names()) == (1, {"b"})
    assert words in result.err


async def test_the_taint_and_the_mode_are_immutable(cluster):
    await cluster.given(rule_doc("a"))
    for change in (rule_doc("a", key="other"), bootstrap_doc("a")):
        assert "immutable. Create a new rule" in (await cluster.apply(change)).err


async def stored(cluster, rule, **options):
    try:
        return bool(await cluster.client.save(paths.RULES, rule, **options))
    except ApiError as error:
        if "could not be checked" in str(error) or "failed calling webhook" in str(error):
            # On a busy machine a review can run out of time, which asks for another try.
            return await stored(cluster, rule, **options)
        assert "cycle" in str(error) or "conflicts with" in str(error)
        return False


async def test_of_200_racing_pairs_exactly_one_half_of_each_is_stored(cluster):
    async def reviews():
        texts = [(await each.ask("/metrics"))[1] for each in cluster.product.replicas]
        return [
            total(text, "node_readiness_admission_requests_total", webhook="rules")
            for text in texts
        ]

    def halves(n):
        select = {"pool": f"p{n}"}
        if n >= 200:
            return [rule_doc(f"{side}{n}", key=f"g{n}", select=select) for side in "xy"]
        return [rule_doc(f"{a}{n}", f"{b}{n}", select=select) for a, b in ("xy", "yx")]

    before, results = await reviews(), []
    for start in range(0, 220, 10):
        racers = [half for n in range(start, start + 10) for half in halves(n)]
        results += await asyncio.gather(*(stored(cluster, each) for each in racers))
    assert [a + b for a, b in zip(results[::2], results[1::2], strict=True)] == [1] * 220
    assert len(await cluster.rule_names()) == 220

    async def both_took_part():
        return all(now - was > 20 for now, was in zip(await reviews(), before, strict=True))

    await eventually(both_took_part)


async def test_racing_edits_cannot_close_a_cycle(cluster):
    for name in ("a", "b", "c"):
        await cluster.client.save(paths.RULES, rule_doc(name))
    for _ in range(10):
        edits = [cluster.edit(a, dependsOn=[b]) for a, b in ("ab", "bc", "ca")]
        errors = [each for each in await asyncio.gather(*edits, return_exceptions=True) if each]
        assert len(errors) == 1
        assert "cycle" in str(errors[0])
        for name in ("a", "b", "c"):
            await cluster.edit(name, dependsOn=None)


async def test_a_refused_dry_run_or_deleted_write_blocks_nothing(cluster):
    assert await stored(cluster, rule_doc("a", "b"), params={"dryRun": "All"})
    assert not await stored(cluster, rule_doc("a", "b", "a"))
    assert await stored(cluster, rule_doc("b", "a"))
    await cluster.kubectl("delete", "nrr", "b")
    assert await stored(cluster, rule_doc("a", "b"))
    with pytest.raises(ApiError, match="already exists"):
        await cluster.client.save(paths.RULES, rule_doc("a", "c"))
    assert await stored(cluster, rule_doc("c", "a"))


async def test_a_folder_applies_and_deletes_in_any_order(cluster):
    rules = [bootstrap_doc("a"), bootstrap_doc("b", "a"), bootstrap_doc("c", "b", "*")]
    await cluster.join(a="True")
    orders = list(itertools.permutations(rules))
    for creation, deletion in zip(orders, random.Random(1).sample(orders, 6), strict=True):
        await cluster.given(*creation)
        await cluster.held_by("b", "c")
        await cluster.kubectl("delete", "--timeout=30s", "-f", "-", stdin=as_yaml(*deletion))
        left = (await cluster.node())["metadata"].get("annotations", {})
        assert not any(key.startswith(names.MARK_PREFIX) for key in left)
    await cluster.held_by()
    assert "annotations" not in (await cluster.node())["metadata"]


async def test_a_deleted_rule_stays_enforced_while_another_depends_on_it(cluster):
    await cluster.given(rule_doc("a"), rule_doc("b", "a"), rule_doc("c", "b"))
    warnings = (await cluster.kubectl("delete", "nrr", "a", "b", "--wait=false")).err
    assert "depend on it: b, c. To open its gate now, set spec.suspend" in warnings
    await cluster.reason("a", "Terminating")
    assert short_gates(await cluster.join()) == {"a", "b", "c"}
    await cluster.report(b="True", c="True")
    await cluster.edit("a", suspend=True)
    await cluster.held_by()
    await cluster.kubectl("delete", "nrr", "c")
    await eventually(cluster.rule_names, set())


async def test_bad_stored_rules_say_so_and_stop_no_other(cluster):
    """The conflict is NRC 260."""
    await cluster.given(rule_doc("older", key="g"))
    await cluster.age()
    async with cluster.unvalidated():
        await cluster.given(
            rule_doc("newer", key="g", conditions=[{"type": "g", "requiredStatus": "False"}]),
            rule_doc("x", "y"),
            rule_doc("y", "x"),
            rule_doc("invalid", taint={**taint("invalid"), "value": "a b"}),
            rule_doc("all", nodeSelector={}),
        )
    reasons = {
        "older": "Enforced",
        "newer": "Conflict",
        "x": "Cycle",
        "y": "Cycle",
        "invalid": "Invalid",
    }
    for name, reason in reasons.items():
        await cluster.reason(name, reason)
    assert short_gates(await cluster.join()) == {"g", "x", "y", "all"}
    await cluster.report(g="True", x="True", y="True", all="True")
    await cluster.held_by()
    await cluster.edit("x", deadlineSeconds=5)
    await cluster.edit("all", suspend=True)
    await cluster.settle()
    assert (len(cluster.happened("lifted", "g")), cluster.happened("tainted", "g")) == (1, [])


async def test_a_dry_run_rule_reports_and_touches_nothing(cluster):
    await cluster.given(daemon_set_doc("x"))
    await cluster.join("unmet")
    await cluster.join("met", taints=[taint("a")], a="True")
    await cluster.age()
    listed = [{"namespace": "agents", "name": "x"}]
    assert "restart" not in await cluster.given(rule_doc("a", dryRun=True, daemonSets=listed))
    results = (await cluster.rule("a"))["status"]["dryRunResults"]
    del results["summary"]
    assert results == {
        "affectedNodes": 2,
        "taintsToAdd": 1,
        "taintsToRemove": 1,
        "riskyOperations": 1,
    }
    assert short_gates(await cluster.join()) == set()
    await templates_are_written(cluster)
    await cluster.kubectl("delete", "nrr", "a")
    assert (await cluster.tainted(), await cluster.generation("x")) == ({"met"}, 1)


async def test_a_status_is_written_at_most_once_in_two_seconds(cluster):
    await cluster.given(rule_doc("a"))
    assert (await cluster.rule("a"))["metadata"]["finalizers"] == [names.FINALIZER]
    versions, clock = set(), asyncio.get_running_loop().time
    began = clock()
    for n in range(40):
        await cluster.join(f"n{n}")
        versions.add((await cluster.rule("a"))["metadata"]["resourceVersion"])
    assert len(versions) <= 2 + (clock() - began) / 2
    await cluster.counts("a", selected=40, active=40)
    assert len((await cluster.rule("a"))["status"]["nodeEvaluations"]) == 20


async def test_rules_are_refused_while_we_are_down_but_can_be_deleted(cluster):
    await cluster.given(rule_doc("a"))
    await cluster.join()
    await cluster.stop()
    assert "failed calling webhook" in (await cluster.apply(rule_doc("b"))).err
    await cluster.kubectl("delete", "nrr", "a", "--wait=false")
    await cluster.start()
    await eventually(cluster.rule_names, set())
    await cluster.held_by()
