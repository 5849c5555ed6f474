"""Rule writes that race, through two replicas' serializers and a real API server."""

import asyncio

import pytest

from tests.builders import rule_doc
from tests.e2e.harness import eventually
from webhook.admission import rule_writes
from webhook.admission.rule_writes import RuleWriteSerializer
from webhook.cluster import paths, reservations
from webhook.cluster.caches import Caches
from webhook.cluster.errors import ApiError
from webhook.cluster.reservations import Reservations
from webhook.objects.names import NAMESPACE
from webhook.rules.rule import Rule

CONFIG_MAP = paths.own(paths.CONFIG_MAPS, NAMESPACE)


class Replica:
    def __init__(self, client, namespace=NAMESPACE):
        self.caches = Caches(client)
        self.reservations = Reservations(client, namespace, self.caches.rules)
        self._serializer = RuleWriteSerializer(self.reservations, self.caches)

    async def refusal(self, document, dry_run=False):
        """Empty if the write is admitted. A new rule gets what the API server would give it."""
        made = {"uid": f"uid-{document['metadata']['name']}", "generation": 1}
        rule = Rule.parse({**document, "metadata": made | document["metadata"]})
        outcome = (await self._serializer.decide(rule, dry_run)).outcome
        return " ".join(map(str, outcome.faults))

    async def pending(self):
        return sorted(each.name for each in (await self.reservations.read()).pending)


@pytest.fixture
async def replicas(api, monkeypatch):
    monkeypatch.setattr(rule_writes, "_PATIENCE_SECONDS", 0.1)

    async def webhook_is_gone():
        try:
            return bool(await api.admin.save(paths.RULES, rule_doc("probe")))
        except ApiError:
            return False

    await eventually(webhook_is_gone)
    await api.admin.request("DELETE", paths.RULES)
    if await api.admin.find(CONFIG_MAP):
        await api.admin.patch(CONFIG_MAP, {"data": None})
    both = [Replica(api.ours), Replica(api.ours)]
    for each in both:
        await each.caches.fill()
    yield both
    for each in both:
        each.caches.stop()


async def store(api, replicas, document):
    """No review has reserved it, so the replicas learn of it only from their watches."""
    stored = await api.admin.save(paths.RULES, document)
    name = stored["metadata"]["name"]
    await eventually(lambda: all(name in each.caches.rules.items for each in replicas))
    return stored


def edited(stored, *after):
    metadata = {**stored["metadata"], "generation": stored["metadata"]["generation"] + 1}
    return {**rule_doc(metadata["name"], *after), "metadata": metadata}


@pytest.mark.parametrize("second", [0, 1], ids=["one replica", "two replicas"])
async def test_of_two_writes_that_together_form_a_cycle_exactly_one_gets_in(replicas, second):
    refusals = await asyncio.gather(
        replicas[0].refusal(rule_doc("a", "b")), replicas[second].refusal(rule_doc("b", "a"))
    )
    admitted, refused = sorted(refusals)
    assert admitted == ""
    assert "cycle" in refused
    assert "still under way" in refused


async def test_more_sound_writes_than_fit_a_batch_all_get_in(replicas, monkeypatch):
    monkeypatch.setattr(rule_writes, "_BATCH_SIZE", 4)
    names = [f"r{n:02}" for n in range(20)]
    writes = (replicas[n % 2].refusal(rule_doc(name)) for n, name in enumerate(names))
    assert set(await asyncio.gather(*writes)) == {""}
    assert await replicas[0].pending() == names


async def test_a_dry_run_a_refusal_and_a_name_that_is_taken_reserve_nothing(api, replicas):
    await store(api, replicas, rule_doc("taken"))
    assert await replicas[0].refusal(rule_doc("tried"), dry_run=True) == ""
    assert await replicas[0].refusal(rule_doc("loop", "loop")) != ""
    assert await replicas[0].refusal(rule_doc("taken")) == ""
    assert await replicas[1].pending() == []


async def test_a_write_waits_for_the_one_in_its_way_and_is_then_told_the_plain_cause(
    api, replicas, monkeypatch
):
    monkeypatch.setattr(rule_writes, "_PATIENCE_SECONDS", 60)
    edit = edited(await store(api, replicas, rule_doc("a")), "b")
    assert await replicas[0].refusal(edit) == ""
    waiting = asyncio.create_task(replicas[1].refusal(rule_doc("b", "a")))
    assert await replicas[1].refusal(rule_doc("bystander")) == ""
    await api.admin.save(paths.RULES, edit)
    assert "cycle" in await waiting
    assert "under way" not in waiting.result()
    assert await replicas[1].pending() == ["bystander"]


async def test_an_edit_that_may_yet_fail_does_not_free_what_the_stored_rule_holds(api, replicas):
    stored = await store(api, replicas, rule_doc("a", "b"))
    assert await replicas[0].refusal(edited(stored)) == ""
    assert "cycle" in await replicas[1].refusal(rule_doc("b", "a"))


async def test_a_replica_whose_cache_is_behind_still_sees_what_was_stored(api, replicas):
    stored = await api.admin.save(paths.RULES, rule_doc("a"))
    await replicas[1].caches.rules.catch_up()
    replicas[1].caches.stop()
    edit = edited(stored, "b")
    assert await replicas[0].refusal(edit) == ""
    await api.admin.save(paths.RULES, edit)
    await eventually(replicas[0].pending, [])
    # This write clears the reservation of the edit away.
    assert await replicas[0].refusal(rule_doc("other")) == ""
    assert "cycle" in await replicas[1].refusal(rule_doc("b", "a"))


async def test_a_rule_that_came_and_went_is_in_no_ones_way(api, replicas):
    edit = edited(await api.admin.save(paths.RULES, rule_doc("a")), "b")
    assert await replicas[0].refusal(edit) == ""
    await eventually(lambda: "a" in replicas[1].caches.rules.items)
    await api.admin.request("DELETE", paths.of(paths.RULES, "a"))
    await eventually(lambda: "a" in replicas[1].caches.rules.items, False)
    await eventually(lambda: replicas[1].refusal(rule_doc("b", "a")), "", seconds=5)


async def test_a_write_that_is_never_stored_stops_being_in_the_way(replicas, monkeypatch):
    monkeypatch.setattr(reservations, "LIFETIME_SECONDS", 0.5)
    assert await replicas[0].refusal(rule_doc("a", "b")) == ""
    await eventually(lambda: replicas[1].refusal(rule_doc("b", "a")), "", seconds=10)


async def test_reservations_that_someone_has_garbled_are_started_afresh(api, replicas):
    assert await replicas[0].refusal(rule_doc("a")) == ""
    await api.admin.patch(CONFIG_MAP, {"data": {"reservations": "{not json"}})
    assert await replicas[0].refusal(rule_doc("b")) == ""
    assert await replicas[1].pending() == ["b"]


async def test_no_write_is_admitted_when_the_reservations_cannot_be_read(api):
    replica = Replica(api.ours, namespace="default")
    writes = (replica.refusal(rule_doc(name)) for name in "ab")
    assert [each.status for each in await asyncio.gather(*writes, return_exceptions=True)] == [
        403
    ] * 2
