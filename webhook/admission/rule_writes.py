"""Deciding on rule writes so that two which race never both get in if together they are wrong."""

import asyncio
from typing import NamedTuple

from webhook.cluster.caches import Caches
from webhook.cluster.errors import ApiError
from webhook.cluster.reservations import LIFETIME_SECONDS, Reservation, Reservations, RulesRead
from webhook.messages.fault import Fault, Outcome
from webhook.messages.wording import quoted
from webhook.rules.graph import Graph
from webhook.rules.rule import Rule
from webhook.rules.validation import validate_rule

_PATIENCE_SECONDS = 1.5
"""How long a write waits to see whether the one in its way is stored."""
_LOOK_AGAIN_SECONDS = 0.02
_BATCH_SIZE = 64


class Validated(NamedTuple):
    outcome: Outcome
    before: Graph
    after: Graph


class _PendingWrite(NamedTuple):
    rule: Rule
    reserves: bool
    patience_ends: float
    result: asyncio.Future[Validated]


class RuleWriteSerializer:
    """Takes the waiting writes in batches, since Helm sends a whole chart's rules at once."""

    def __init__(self, reservations: Reservations, caches: Caches) -> None:
        self._reservations, self._caches = reservations, caches
        self._writes: list[_PendingWrite] = []
        self._task: asyncio.Task[None] | None = None

    async def decide(self, rule: Rule, dry_run: bool) -> Validated:
        result: asyncio.Future[Validated] = asyncio.get_running_loop().create_future()
        self._writes.append(
            _PendingWrite(rule, not dry_run, self._caches.now() + _PATIENCE_SECONDS, result)
        )
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        return await result

    async def _run(self) -> None:
        while writes := [write for write in self._writes if not write.result.done()]:
            self._writes = writes
            batch = writes[:_BATCH_SIZE]
            try:
                results = await self._validate_batch(batch)
            except Exception as error:
                if isinstance(error, ApiError) and error.conflict:
                    continue
                for write in batch:
                    if not write.result.done():
                        write.result.set_exception(error)
                continue
            for write, result in results:
                if not write.result.done():
                    write.result.set_result(result)
            # Those that wait on another write go to the back.
            self._writes = self._writes[len(batch) :] + batch
            if not results:
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        self._writes = []

    async def _validate_batch(
        self, batch: list[_PendingWrite]
    ) -> list[tuple[_PendingWrite, Validated]]:
        read = await self._reservations.read()
        results = []
        added: list[Reservation] = []
        for write in batch:
            rule, now = write.rule, self._caches.now()
            pending = [each for each in read.pending + added if each.name != rule.name]
            drafts = _drafts(pending, read)
            rules = [*read.rules.values(), *(e.rule(n) for n, e in drafts.items())]
            before = Graph(rules, now, manages_daemon_sets=self._caches.manages_daemon_sets)
            after = before.with_rule(rule)
            outcome = validate_rule(rule, before, after, self._caches.policy)
            if unsettled := sorted(
                each.name for name, each in drafts.items() if {name, each.name} & outcome.involved
            ):
                if now < write.patience_ends:
                    continue
                under_way = Fault(
                    "",
                    f"A write to rule {quoted(unsettled[0])} is still under way",
                    f"If that one fails, try again in {LIFETIME_SECONDS} s.",
                )
                outcome = outcome._replace(faults=(*outcome.faults, under_way))
            stored = read.rules.get(rule.name)
            # Creating a rule whose name is taken fails after us, so there is nothing to reserve.
            doomed = stored is not None and stored.metadata.uid != rule.metadata.uid
            if write.reserves and not (outcome.faults or doomed):
                added.append(Reservation.of(rule, now))
            results.append((write, Validated(outcome, before, after)))
            await asyncio.sleep(0)
        if added:
            await self._reservations.write(read, added)
        return results


def _drafts(pending: list[Reservation], read: RulesRead) -> dict[str, Reservation]:
    """A pending edit may or may not land, so it joins the graph beside the stored version.

    Each gets a name that is free. The name is only shown, and this mapping leads back.
    """
    drafts: dict[str, Reservation] = {}
    for each in pending:
        name = each.name
        while name in read.rules or name in drafts:
            name += " (as being edited)"
        drafts[name] = each
    return drafts
