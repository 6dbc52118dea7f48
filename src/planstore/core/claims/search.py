"""Searches plans' queues for the tasks that the claim rules allow.

A search that found nothing is remembered, so that an idle store does not repeat it.
"""

import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Executable, func, select

from planstore.core import event_log
from planstore.core.claims import holds, queues
from planstore.core.claims.queues import ANY_PRIORITY, FIRST_PAGE, PlanQueue, QueuedTask
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import ClaimRules
from planstore.core.claims.rules.routing import fits
from planstore.core.lookups import PlanRow
from planstore.core.tasks import routing_keys
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Task
from planstore.models.tasks import UNROUTED
from planstore.records import WaitReason

#: The seconds after which a queue is searched anyway, since an edit through the ORM logs nothing.
_TRUSTED_FOR = 30

#: For each routing that fits the claimant, its first task, if that has been read.
_Firsts = dict[str, QueuedTask | None]


class _Tasks(NamedTuple):
    last_pk: int
    held: int


class _Circumstances(NamedTuple):
    """While these stay the same, no call has let a stopped task through, nor has a delay ended."""

    queue: PlanQueue
    last_event_id: int
    tasks: _Tasks


class _Note(NamedTuple):
    circumstances: _Circumstances
    trusted_until: float


@query(_Tasks)
def _tasks_of_store(now: datetime) -> Executable:
    held = holds.held_tasks(now).with_only_columns(func.count()).scalar_subquery()
    return select(*columns_of(_Tasks, last_pk=func.max(Task.pk), held=held))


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
    """Each plan's circumstances, unless an earlier event of its project may be still to commit."""
    position, of_store = event_log.position.send(tx), _tasks_of_store.send(tx, tx.now)
    last_event_ids = event_log.last_ids(tx, {queue.plan.project_id for queue in queues})
    horizon, tasks = position.all()[0].horizon, of_store.all()[0]
    found = {}
    for queue in queues:
        last_event_id = last_event_ids.get(queue.plan.project_id, 0)
        if horizon is None or last_event_id <= horizon:
            # A reservation alone switches the budget rule on, and that changes no search.
            without_rules = queue._replace(rule_bits=0)
            found[queue.plan.id] = _Circumstances(without_rules, last_event_id, tasks)
    return found


class Search:
    """Some plans' queues under the claim rules. With `fruitless`, no such search is repeated."""

    def __init__(
        self,
        tx: Transaction,
        claimant: Claimant,
        in_scope: Collection[PlanQueue],
        *,
        lock: bool,
        fruitless: FruitlessSearches | None,
    ) -> None:
        self._tx, self._claimant = tx, claimant
        self._to_search = [queue for queue in in_scope if queue.needs_search]
        self._notes = SearchNotes(tx, fruitless, claimant, self._to_search)
        #: The queues that are known to have no allowed task.
        self._ruled_out = {q for q in in_scope if q.is_empty or self._notes.was_fruitless(q)}
        self._has_ruled_out_short_queues = False
        open_queues = [queue for queue in in_scope if queue not in self._ruled_out]
        self.rules = ClaimRules(tx, claimant, {q.plan: q.rules for q in open_queues}, lock=lock)
        self._firsts_by_plan: Callable[[], dict[str, _Firsts]] = dict
        if routed := [queue.plan.id for queue in open_queues if queue.has_routed_tasks]:
            firsts = queues.first_of_each_routing.send(tx, routed)
            self._firsts_by_plan = firsts.into(self._fitting_by_plan)

    def room(self, queue: PlanQueue) -> int:
        """How many more tasks the plan may hand out, as far as is known without a search."""
        return 0 if queue in self._ruled_out else self.rules.room(queue.plan)

    def top_priority(self, queue: PlanQueue) -> int | None:
        """That of the plan's first task that fits the claimant, or None if it has none."""
        if not queue.has_routed_tasks:
            return queue.top_unrouted_priority
        return max((task.priority for task in self._firsts(queue).values() if task), default=None)

    def highest_priority_below(self, queue: PlanQueue, priority: int) -> int | None:
        """The next lower priority among the plan's tasks that fit the claimant."""
        replies = [
            queues.highest_priority_below.send(self._tx, queue.plan.id, routing, priority)
            for routing in self._firsts(queue)
        ]
        return max((found for reply in replies for found in reply.all()), default=None)

    def has_allowed_task(self, queue: PlanQueue) -> bool:
        """Whether a claim on the plan is worth trying."""
        if not self.room(queue):
            return False
        if queue.has_due_tasks or not queue.needs_search:
            return True
        return any(self.allowed_tasks(queue, ANY_PRIORITY))

    def allowed_tasks(self, queue: PlanQueue, lowest_priority: int) -> Iterator[QueuedTask]:
        """In claim order, the plan's tasks that no rule stops when their turn comes."""
        tx, plan = self._tx, queue.plan
        stopped_needs: set[str] = set()
        of_each_routing = []
        for routing, first in self._firsts(queue).items():
            tasks = queues.in_claim_order(
                tx, plan.id, routing, first, lowest_priority, stopped_needs
            )
            of_each_routing.append(self._while_shared_path_is_free(plan, first, tasks))
        has_allowed_one, stopped = False, 0
        for task in heapq.merge(*of_each_routing, key=QueuedTask.claim_order):
            if why := self.rules.why_not(plan, task.candidate):
                if why.reason == WaitReason.RESOURCE_HELD:
                    stopped_needs.add(task.needs or "")
                stopped += 1
            else:
                has_allowed_one = True
                yield task
        if has_allowed_one:
            return
        if lowest_priority == ANY_PRIORITY:
            self._ruled_out.add(queue)
            if stopped >= FIRST_PAGE:  # A short queue is cheap to search again.
                self._notes.note_fruitless(queue)
        if stopped and not self._has_ruled_out_short_queues:
            self._rule_out_short_queues()

    def _while_shared_path_is_free(
        self, plan: PlanRow, first: QueuedTask | None, tasks: Iterator[QueuedTask]
    ) -> Iterator[QueuedTask]:
        path = first and routing_keys.shared_path(first.routing, first.candidate.resources)
        if not (first and path):
            yield from tasks
            return
        with_that_path_only = first.candidate._replace(resources=(path,))
        while True:
            why = self.rules.why_not(plan, with_that_path_only)
            if why and why.reason == WaitReason.RESOURCE_HELD:
                return
            if (task := next(tasks, None)) is None:
                return
            yield task

    def _firsts(self, queue: PlanQueue) -> _Firsts:
        if queue in self._ruled_out:
            return {}
        return self._firsts_by_plan()[queue.plan.id] if queue.has_routed_tasks else {UNROUTED: None}

    def _fitting_by_plan(self, firsts: list[QueuedTask]) -> dict[str, _Firsts]:
        fitting: dict[str, _Firsts] = defaultdict(dict)
        for task in firsts:
            if fits(self._claimant, task.candidate):
                fitting[task.plan_id][task.routing] = task
        return fitting

    def _rule_out_short_queues(self) -> None:
        """One path can stop many plans, and a statement for each would add up."""
        self._has_ruled_out_short_queues = True
        queue_of = {q.plan.id: q for q in self._to_search if self.room(q) and not q.has_due_tasks}
        tasks_of = defaultdict(list)
        some = queues.some_of_each_plan.all(self._tx, queue_of, FIRST_PAGE) if queue_of else []
        for task in some:
            tasks_of[queue_of[task.plan_id]].append(task.candidate)
        for queue, tasks in tasks_of.items():
            is_whole_queue = len(tasks) < FIRST_PAGE
            if is_whole_queue and all(self.rules.why_not(queue.plan, task) for task in tasks):
                self._ruled_out.add(queue)
