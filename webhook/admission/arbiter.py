"""Deciding on rule writes so that two which race never both get in if together they are wrong."""

import asyncio
import time
from typing import NamedTuple

from webhook.cluster.caches import Caches
from webhook.cluster.errors import ApiError
from webhook.cluster.reservations import LIFETIME_SECONDS, Reservation, Reservations, Snapshot
from webhook.rules.graph import Graph
from webhook.rules.model import Rule
from webhook.rules.outcome import Outcome
from webhook.rules.validation import validate_rule

_PATIENCE_SECONDS = 1.5
"""How long a write waits to see whether the one in its way is stored."""
_LOOK_AGAIN_SECONDS = 0.02
_BATCH_SIZE = 64


class Ruling(NamedTuple):
    outcome: Outcome
    before: Graph
    after: Graph


class _Case(NamedTuple):
    rule: Rule
    reserves: bool
    patience_ends: float
    ruling: asyncio.Future[Ruling]


class Arbiter:
    """Takes the waiting writes in batches, since Helm sends a whole chart's rules at once."""

    def __init__(self, reservations: Reservations, caches: Caches) -> None:
        self._reservations, self._caches = reservations, caches
        self._cases: list[_Case] = []
        self._session: asyncio.Task[None] | None = None

    async def decide(self, rule: Rule, dry_run: bool) -> Ruling:
        ruling = asyncio.get_running_loop().create_future()
        self._cases.append(_Case(rule, not dry_run, time.time() + _PATIENCE_SECONDS, ruling))
        if self._session is None or self._session.done():
            self._session = asyncio.create_task(self._sit())
        result: Ruling = await ruling
        return result

    async def _sit(self) -> None:
        while cases := [case for case in self._cases if not case.ruling.done()]:
            self._cases = cases
            batch = cases[:_BATCH_SIZE]
            try:
                rulings = await self._hear(batch)
            except Exception as error:
                if isinstance(error, ApiError) and error.conflict:
                    continue
                for case in batch:
                    if not case.ruling.done():
                        case.ruling.set_exception(error)
                continue
            for case, ruling in rulings:
                if not case.ruling.done():
                    case.ruling.set_result(ruling)
            # Those that wait on another write go to the back.
            self._cases = self._cases[len(batch) :] + batch
            if not rulings:
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        self._cases = []

    async def _hear(self, batch: list[_Case]) -> list[tuple[_Case, Ruling]]:
        snapshot = await self._reservations.read()
        rulings = []
        added: list[Reservation] = []
        for case in batch:
            rule, now = case.rule, time.time()
            pending = [each for each in snapshot.pending + added if each.name != rule.name]
            before = Graph(_stored_and(pending, snapshot), now)
            after = before.with_rule(rule)
            outcome = validate_rule(rule, before, after, self._caches.policy)
            involved = {name.partition(" ")[0] for name in outcome.involved}
            if unsettled := sorted(involved.intersection(each.name for each in pending)):
                if now < case.patience_ends:
                    continue
                advice = (
                    f'A write to rule "{unsettled[0]}" is still under way. If that one fails, '
                    f"try again in {LIFETIME_SECONDS} s."
                )
                outcome = outcome._replace(faults=(*outcome.faults, advice))
            stored = snapshot.rules.get(rule.name)
            # Creating a rule whose name is taken fails after us, so there is nothing to reserve.
            doomed = stored is not None and stored.metadata.uid != rule.metadata.uid
            if case.reserves and not (outcome.faults or doomed):
                added.append(Reservation.of(rule, now))
            rulings.append((case, Ruling(outcome, before, after)))
            await asyncio.sleep(0)
        if added:
            await self._reservations.write(snapshot, added)
        return rulings


_EDITED = " (as being edited)"


def _stored_and(pending: list[Reservation], snapshot: Snapshot) -> list[Rule]:
    """A pending edit may or may not land, so every version of its rule has to be reckoned with."""
    rules = dict(snapshot.rules)
    for each in pending:
        name = each.name
        while name in rules:
            name += _EDITED
        rules[name] = each.rule(name)
    return list(rules.values())
