"""Spares an idle store from searching a long queue again and again, for those who wait on it."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Executable, func, select

from planstore.core import event_reading
from planstore.core.claims.queues import PlanQueue
from planstore.core.claims.request import Claimant
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.models import Task

#: The seconds after which a queue is searched anyway, since an edit through the ORM logs nothing.
_TRUSTED_FOR = 30


class _Circumstances(NamedTuple):
    """While these stay the same, no call has let a stopped task through, nor has a delay ended."""

    queue: PlanQueue
    last_event_id: int
    last_task_pk: int


class _Note(NamedTuple):
    circumstances: _Circumstances
    trusted_until: float


@query(int)
def _last_task_pk() -> Executable:
    return select(func.max(Task.pk))


class FruitlessSearches:
    """By plan and kind of worker, a store's last search in which the rules stopped every task."""

    def __init__(self) -> None:
        # Replaced and never changed, so that threads need no lock.
        self.notes: dict[tuple[str, Claimant], _Note] = {}


class SearchNotes:
    """One transaction's use of `FruitlessSearches`. It must be made before the rules read."""

    def __init__(
        self,
        tx: Transaction,
        searches: FruitlessSearches | None,
        claimant: Claimant,
        queues: Collection[PlanQueue],
    ) -> None:
        self._searches = searches or FruitlessSearches()
        self._claimant = claimant.without_reservation()
        self._circumstances = _read_circumstances(tx, queues) if searches and queues else {}

    def was_fruitless(self, queue: PlanQueue) -> bool:
        """Whether a search of the queue would find nothing again."""
        note = self._searches.notes.get((queue.plan.id, self._claimant))
        if note is None or note.trusted_until < time.monotonic():
            return False
        return note.circumstances == self._circumstances.get(queue.plan.id)

    def note_fruitless(self, queue: PlanQueue) -> None:
        """Remember that a search of the whole queue has found nothing."""
        if circumstances := self._circumstances.get(queue.plan.id):
            now, searches = time.monotonic(), self._searches
            notes = {key: note for key, note in searches.notes.items() if note.trusted_until > now}
            notes[queue.plan.id, self._claimant] = _Note(circumstances, now + _TRUSTED_FOR)
            searches.notes = notes


def _read_circumstances(
    tx: Transaction, queues: Collection[PlanQueue]
) -> dict[str, _Circumstances]:
    """By plan. A plan has none while an earlier event of its project may be still to commit."""
    position, last_task = event_reading.position.send(tx), _last_task_pk.send(tx)
    last_event_ids = event_reading.last_ids(tx, {queue.plan.project_id for queue in queues})
    horizon, last_task_pk = position.all()[0].horizon, last_task.all()[0]
    found = {}
    for queue in queues:
        last_event_id = last_event_ids.get(queue.plan.project_id, 0)
        if horizon is None or last_event_id <= horizon:
            # A reservation alone switches the budget rule on, and that changes no search.
            without_rules = queue._replace(rule_bits=0)
            found[queue.plan.id] = _Circumstances(without_rules, last_event_id, last_task_pk)
    return found
