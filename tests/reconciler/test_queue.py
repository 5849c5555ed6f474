"""The work queue, with work that the test ends by hand."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY

from webhook.cluster.errors import ApiError
from webhook.reconciler.queue import WorkQueue


class Bench:
    def __init__(self, kind):
        self.kind, self.leads = kind, True
        self.started, self.reported, self.in_hand = [], [], {}
        self.queue = WorkQueue(kind, self._work, lambda: self.leads, self._report)

    async def _work(self, key):
        self.started.append(key)
        self.in_hand[key] = asyncio.get_running_loop().create_future()
        if error := await self.in_hand[key]:
            raise error

    def _report(self, key, error, count):
        self.reported.append((key, count))

    async def add(self, *keys, urgent=True):
        for key in keys:
            self.queue.add(key, urgent)
        await turns()

    async def end(self, key, error=None):
        self.in_hand.pop(key).set_result(error)
        await turns()

    def metric(self, name):
        return REGISTRY.get_sample_value(f"node_readiness_{name}", {"kind": self.kind}) or 0

    @asynccontextmanager
    async def running(self, workers=1):
        task = asyncio.create_task(self.queue.run(workers))
        await turns()
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])


async def turns():
    """Enough turns of the event loop for everything that is not waiting on the clock."""
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.fixture
def bench(request):
    return Bench(request.node.name)


@pytest.fixture(autouse=True)
async def advance(monkeypatch):
    """Time stands still, but for calls of this."""
    loop = asyncio.get_running_loop()
    now = [loop.time()]
    monkeypatch.setattr(loop, "time", lambda: now[0])

    async def advance(seconds):
        now[0] += seconds
        await turns()

    return advance


async def test_a_key_that_is_added_many_times_is_worked_on_once(bench):
    async with bench.running():
        await bench.add("a", "a", "a")
        await bench.end("a")
        assert bench.started == ["a"]


async def test_a_key_added_during_its_work_is_done_again_but_never_twice_at_once(bench):
    async with bench.running(workers=4):
        await bench.add("a")
        await bench.add("a", "a", "b")
        assert bench.started == ["a", "b"]
        await bench.end("a")
        await bench.end("a")
        assert bench.started == ["a", "b", "a"]


async def test_urgent_keys_go_first_and_news_makes_a_routine_key_urgent(bench):
    await bench.add("routine", "promoted", urgent=False)
    await bench.add("urgent", "promoted")
    async with bench.running(workers=3):
        assert bench.started == ["urgent", "promoted", "routine"]


async def test_a_failing_key_backs_off_alone_and_news_does_not_hurry_it(bench, advance):
    async with bench.running():
        await bench.add("bad", "good")
        await bench.end("bad", ApiError(500, "broken"))
        await bench.end("good")
        await bench.add("bad")
        assert bench.started == ["bad", "good"]
        await advance(0.21)
        await bench.end("bad", ValueError("a bug"))
        await advance(0.21)
        assert not bench.in_hand
        await advance(0.21)
        assert list(bench.in_hand) == ["bad"]
    assert bench.reported == [("bad", 1), ("bad", 2)]
    assert bench.metric("write_failures_total") == 2


async def test_a_success_starts_the_count_of_failures_afresh(bench, advance):
    async with bench.running():
        for _ in range(2):
            await bench.add("a")
            await bench.end("a", ApiError(500, "broken"))
            await advance(1)
            await bench.end("a")
    assert bench.reported == [("a", 1), ("a", 1)]


@pytest.mark.parametrize("status", [404, 409])
async def test_a_lost_race_is_retried_and_not_reported(bench, advance, status):
    async with bench.running():
        await bench.add("a")
        await bench.end("a", ApiError(status, "raced"))
        await advance(1)
    assert (bench.started, bench.reported) == (["a", "a"], [])
    assert bench.metric("write_failures_total") == 0


async def test_every_key_waits_out_the_longest_retry_after(bench, advance):
    async with bench.running(workers=2):
        await bench.add("a", "b", "c")
        await bench.end("a", ApiError(429, "slow down", retry_after=30))
        await bench.end("b", ApiError(429, "slow down", retry_after=1))
        await advance(29)
        assert bench.started == ["a", "b"]
        await advance(2)
        assert bench.started[2] == "c"


async def test_no_work_starts_while_we_do_not_lead(bench, advance):
    async with bench.running():
        bench.leads = False
        await bench.add("a")
        await advance(60)
        assert bench.started == []
        bench.leads = True
        await advance(1)
        assert bench.started == ["a"]


async def test_first_attempts_are_pending_and_retries_are_not(bench, advance):
    async with bench.running():
        await bench.add("a", "b")
        await bench.add("a")
        await bench.end("a")
        assert (bench.metric("pending_work"), bench.queue.busy) == (2, True)
        await bench.end("b", ApiError(500, "broken"))
        await bench.end("a")
        await advance(1)
        assert list(bench.in_hand) == ["b"]
        assert (bench.metric("pending_work"), bench.queue.busy) == (0, False)


async def test_a_queue_that_has_stopped_takes_only_its_own_share_off_the_gauge(bench):
    other = Bench(bench.kind)
    async with other.running():
        await other.add("a")
        async with bench.running():
            await bench.add("a", "b")
            assert bench.metric("pending_work") == 3
        await bench.add("late")
        assert bench.metric("pending_work") == 1
