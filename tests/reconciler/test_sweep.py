"""The sweep, over a set of names."""

import asyncio

import pytest

from tests.e2e.harness import eventually
from webhook.reconciler.sweep import Sweep


class Fleet:
    def __init__(self):
        self.nodes = ["a", "b", "c", "d"]
        self.visits, self.in_line = [], []
        self.being_written = set()
        self.sweep = Sweep(self.nodes, self._check, self._next_in_line)

    def _check(self, name):
        self.visits.append(name)
        if name not in self.being_written:
            self.sweep.checked(name)

    def _next_in_line(self):
        found, self.in_line = self.in_line, []
        return found

    async def turns(self, count=50):
        for _ in range(count):
            await asyncio.sleep(0)


@pytest.fixture
async def fleet():
    """Its first sweep is over."""
    fleet = Fleet()
    assert not fleet.sweep.complete
    task = asyncio.create_task(fleet.sweep.run())
    await fleet.turns()
    assert (fleet.visits, fleet.sweep.complete) == (fleet.nodes, True)
    fleet.visits.clear()
    yield fleet
    task.cancel()


async def test_requests_that_come_together_cost_one_sweep_of_the_nodes_there_are_now(fleet):
    fleet.nodes[0] = "new"
    fleet.sweep.request()
    fleet.sweep.request()
    assert not fleet.sweep.complete
    await fleet.turns()
    assert (fleet.visits, fleet.sweep.complete) == (["new", "b", "c", "d"], True)


async def test_other_tasks_get_a_turn_after_every_node(fleet):
    fleet.sweep.request()
    progress = set()
    for _ in range(50):
        progress.add(len(fleet.visits))
        await fleet.turns(1)
    assert progress == {0, 1, 2, 3, 4}


async def test_a_request_in_mid_sweep_checks_the_rest_first_and_then_the_others_again(fleet):
    fleet.sweep.request()
    while len(fleet.visits) < 2:
        await fleet.turns(1)
    fleet.sweep.request()
    while not fleet.sweep.complete:
        await fleet.turns(1)
    assert fleet.visits == ["a", "b", "c", "d", "a", "b"]


async def test_a_node_whose_check_is_put_off_keeps_the_sweep_open_but_not_the_line_waiting(fleet):
    fleet.being_written, fleet.in_line = {"b"}, ["waiting"]
    fleet.sweep.request()
    await eventually(lambda: sorted(fleet.visits), [*fleet.nodes, "waiting"])
    assert not fleet.sweep.complete
    fleet.sweep.checked("b")
    assert fleet.sweep.complete


async def test_news_of_one_node_moves_the_line_without_a_sweep(fleet):
    fleet.in_line = ["c"]
    fleet.sweep.checked("a")
    await eventually(lambda: fleet.visits, ["c"])
