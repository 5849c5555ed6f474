"""Leader election, against a real API server."""

import asyncio

import pytest

from tests.builders import pod_doc
from tests.e2e.harness import LEASE, eventually
from tests.e2e.proxy import FaultProxy, failure
from webhook.cluster import lease, paths
from webhook.cluster.client import connect
from webhook.objects.names import APP, NAMESPACE

PODS = paths.within(paths.PODS, NAMESPACE)


class Candidate:
    def __init__(self, client, pod, history):
        self.election, self._pod, self._history = (
            lease.Election(client, NAMESPACE, pod),
            pod,
            history,
        )
        self.task = asyncio.create_task(self.election.run(self._lead))

    async def _lead(self):
        self._history.append(f"{self._pod} began")
        try:
            await asyncio.Event().wait()
        finally:
            self._history.append(f"{self._pod} ended")

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
def history():
    return []


@pytest.fixture
async def stand(api, history, monkeypatch):
    """Starts a candidate in a pod. No term runs out, unless the test shortens it."""
    monkeypatch.setattr(lease, "DURATION_SECONDS", 600)
    monkeypatch.setattr(lease, "_TERM_SECONDS", 500)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.4)
    await api.admin.request("DELETE", paths.within(paths.LEASES, NAMESPACE))
    await api.admin.request("DELETE", PODS)
    for pod in ("a", "b"):
        await api.admin.save(PODS, pod_doc(pod, namespace=NAMESPACE))
    candidates = []

    def stand(pod, client=api.ours):
        candidates.append(Candidate(client, pod, history))
        return candidates[-1]

    yield stand
    await asyncio.gather(*(each.stop() for each in candidates))


async def spec(api):
    return (await api.admin.get(LEASE))["spec"]


async def renewals(api, count):
    seen = set()

    async def enough():
        seen.add((await spec(api))["renewTime"])
        return len(seen) > count

    await eventually(enough)


async def held_by(api, holder, **fields):
    document = {"metadata": {"name": APP}, "spec": {"holderIdentity": holder, **fields}}
    await api.admin.save(paths.within(paths.LEASES, NAMESPACE), document)


async def test_of_two_that_start_together_one_leads_for_as_long_as_it_renews(
    api, stand, history, monkeypatch
):
    monkeypatch.setattr(lease, "DURATION_SECONDS", 5)
    candidates = [stand("a"), stand("b")]
    await eventually(lambda: len(history), 1)
    await renewals(api, 15)
    assert sorted(each.election.leads() for each in candidates) == [False, True]
    assert (len(history), (await spec(api))["leaseTransitions"]) == (1, 0)


async def test_a_leader_that_stops_hands_over_with_no_wait_for_a_poll(
    api, stand, history, monkeypatch
):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 400)
    leader = stand("a")
    await eventually(leader.election.leads)
    async with FaultProxy(api) as proxy, connect(str(proxy.kubeconfig)) as client:
        follower = stand("b", client)
        # It has tried at its start and again on listing the Lease, and has asked to watch it.
        leases = paths.within(paths.LEASES, NAMESPACE)
        await eventually(lambda: [len(proxy.requests("GET", p)) for p in (PODS, leases)], [2, 2])
        await leader.stop()
        await eventually(lambda: history, ["a began", "a ended", "b began"])
        assert (await spec(api))["leaseTransitions"] == 1
        await follower.stop()


async def test_a_follower_that_stops_leaves_the_lease_alone(api, stand):
    await held_by(api, "elsewhere")
    follower = stand("a")
    await asyncio.sleep(0)
    await follower.stop()
    assert (await spec(api))["holderIdentity"] == "elsewhere"


async def test_a_leader_that_is_cut_off_stops_before_another_starts(
    api, stand, history, monkeypatch
):
    monkeypatch.setattr(lease, "DURATION_SECONDS", 3)
    monkeypatch.setattr(lease, "_TERM_SECONDS", 1.5)

    async def refuse(request):
        return failure(503)

    async with FaultProxy(api) as proxy, connect(str(proxy.kubeconfig)) as client:
        leader = stand("a", client)
        await eventually(lambda: history, ["a began"])
        proxy.intercept = refuse
        proxy.silence("/leases")
        stand("b")
        await eventually(lambda: history[:3], ["a began", "a ended", "b began"])
        assert not leader.election.leads()
        await leader.stop()


async def test_a_holder_whose_clock_is_far_behind_is_not_taken_for_dead(api, stand, history):
    await held_by(api, "pod/a_0", renewTime="2000-01-01T00:00:00.000000Z", leaseDurationSeconds=1)
    async with FaultProxy(api) as proxy, connect(str(proxy.kubeconfig)) as client:
        follower = stand("b", client)
        await eventually(lambda: len(proxy.requests("GET", LEASE)) > 2)
        await follower.stop()
    assert history == []


@pytest.mark.parametrize("holder", ["gone", "b", "a"], ids=["deleted", "failed", "our own"])
async def test_no_one_waits_for_a_holder_whose_container_has_ended(api, stand, history, holder):
    await api.admin.patch(f"{PODS}/b/status", {"status": {"phase": "Failed"}})
    await held_by(api, f"pod/{holder}_0")
    stand("a")
    await eventually(lambda: history, ["a began"])


async def test_a_leader_whose_lease_is_taken_stops_without_waiting_to_renew(
    api, stand, history, monkeypatch
):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 400)
    leader = stand("a")
    await eventually(lambda: history, ["a began"])
    await api.admin.patch(LEASE, {"spec": {"holderIdentity": "elsewhere"}})
    await eventually(lambda: history, ["a began", "a ended"], seconds=10)
    assert not leader.election.leads()


async def test_a_leader_that_never_saw_its_own_claim_stops_when_it_sees_another(
    api, stand, history, monkeypatch
):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 400)
    taken = asyncio.Event()

    async def delay_the_list(request):
        if (request.method, request.path) == ("GET", paths.within(paths.LEASES, NAMESPACE)):
            await taken.wait()

    async with FaultProxy(api) as proxy, connect(str(proxy.kubeconfig)) as client:
        proxy.intercept = delay_the_list
        leader = stand("a", client)
        await eventually(lambda: history, ["a began"])
        await api.admin.patch(LEASE, {"spec": {"holderIdentity": "elsewhere"}})
        taken.set()
        await eventually(lambda: history, ["a began", "a ended"], seconds=10)
        await leader.stop()
