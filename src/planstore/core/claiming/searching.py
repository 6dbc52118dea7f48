"""Searches plans' queues for the tasks that the claim rules allow."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Text, select, type_coerce
from sqlalchemy.orm import aliased

from planstore.core.claiming.fruitless_searches import FruitlessSearches, SearchNotes
from planstore.core.claiming.queues import ANY_PRIORITY, PlanQueue
from planstore.core.claiming.request import Claimant
from planstore.core.claiming.rules import ClaimRules
from planstore.db.sql import AnySelect, among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import CLAIM_ORDER, IS_CLAIMABLE, IS_READY

_FIRST_PAGE = 16
_PAGE_GROWTH = 8


class QueuedTask(NamedTuple):
    """A `Candidate` for the rules."""

    pk: int
    id: str
    plan_id: str
    resources: tuple[str, ...]
    not_before: datetime | None
    #: What the rules judge it by, as stored. Tasks that agree in it get the same answer.
    needs: str | None


def needs_of(task: Any) -> ColumnElement[str]:
    """The `needs` of `Task`, or of an alias of it."""
    return type_coerce(task.resources, Text)


def _tasks(task: Any = Task) -> AnySelect:
    return select(*columns_of(QueuedTask, task, needs=needs_of(task)))


@query(QueuedTask)
def ready_tasks(plan_ids: Collection[str], ids: Collection[str]) -> Executable:
    """The tasks with these ids in these plans, if their dependencies and gates are met."""
    named = select(Task.pk).where(among(Task.plan_id, plan_ids), among(Task.id, ids))
    return _tasks().where(among(Task.pk, named), IS_READY)


@query(QueuedTask)
def _front_of_queue(
    plan_id: str, lowest_priority: int, stopped_needs: Collection[str], size: int
) -> Executable:
    may_pass = needs_of(Task).is_(None) | ~among(needs_of(Task), stopped_needs)
    in_queue = (Task.plan_id == plan_id) & IS_CLAIMABLE & (Task.priority >= lowest_priority)
    return _tasks().where(in_queue, may_pass).order_by(*CLAIM_ORDER).limit(size)


@query(QueuedTask, replan=True)
def _fronts_of_queues(plan_ids: Collection[str], size: int) -> Executable:
    in_queue = select(Task.pk).where(Task.plan_id == Plan.id, IS_CLAIMABLE).correlate(Plan)
    front, task = in_queue.order_by(*CLAIM_ORDER).limit(size), aliased(Task, name="front")
    return _tasks(task).join_from(Plan, task, among(task.pk, front)).where(among(Plan.id, plan_ids))


class Search:
    """Some plans' queues under the claim rules. With `fruitless`, no such search is repeated."""

    def __init__(
        self,
        tx: Transaction,
        claimant: Claimant,
        queues: Collection[PlanQueue],
        *,
        lock: bool,
        fruitless: FruitlessSearches | None,
    ) -> None:
        self._tx = tx
        self._to_search = [queue for queue in queues if queue.needs_search]
        self._notes = SearchNotes(tx, fruitless, claimant.provider, self._to_search)
        #: The queues that are known to have no allowed task.
        self._ruled_out = {q for q in queues if q.is_empty or self._notes.was_fruitless(q)}
        self._has_ruled_out_short_queues = False
        plans = {queue.plan: queue.rules for queue in queues if queue not in self._ruled_out}
        self.rules = ClaimRules(tx, claimant, plans, lock=lock)

    def room(self, queue: PlanQueue) -> int:
        """How many more tasks the plan may hand out, as far as is known without a search."""
        return 0 if queue in self._ruled_out else self.rules.room(queue.plan)

    def has_allowed_task(self, queue: PlanQueue) -> bool:
        """Whether a claim on the plan is worth trying."""
        if not self.room(queue):
            return False
        if queue.has_due_tasks or not queue.needs_search:
            return True
        return any(self.allowed_tasks(queue, ANY_PRIORITY))

    def allowed_tasks(self, queue: PlanQueue, lowest_priority: int) -> Iterator[QueuedTask]:
        """In claim order, the plan's tasks that no rule stops when their turn comes."""
        plan = queue.plan
        stopped_needs: set[str] = set()  # The database passes over such tasks by itself.
        offered: set[int] = set()
        size = _FIRST_PAGE
        while True:
            page = _front_of_queue.all(self._tx, plan.id, lowest_priority, stopped_needs, size)
            for task in page:
                if self.rules.why_not(plan, task):
                    stopped_needs.add(task.needs or "")
                elif task.pk not in offered:
                    offered.add(task.pk)
                    yield task
            if len(page) < size:
                break
            size *= _PAGE_GROWTH
        if offered:
            return
        if lowest_priority == ANY_PRIORITY:
            self._ruled_out.add(queue)
            if size > _FIRST_PAGE:  # A short queue is cheap to search again.
                self._notes.note_fruitless(queue)
        if not self._has_ruled_out_short_queues:
            self._rule_out_short_queues()

    def _rule_out_short_queues(self) -> None:
        """One path can stop many plans, and a statement for each would add up."""
        self._has_ruled_out_short_queues = True
        queues = {q.plan.id: q for q in self._to_search if self.room(q) and not q.has_due_tasks}
        fronts = defaultdict(list)
        for task in _fronts_of_queues.all(self._tx, queues, _FIRST_PAGE) if queues else ():
            fronts[queues[task.plan_id]].append(task)
        for queue, tasks in fronts.items():
            is_whole_queue = len(tasks) < _FIRST_PAGE
            if is_whole_queue and all(self.rules.why_not(queue.plan, task) for task in tasks):
                self._ruled_out.add(queue)
