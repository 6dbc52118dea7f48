"""Reads the tasks in plans' queues, whose index is by routing and then in claim order."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Text, func, select, type_coerce
from sqlalchemy.orm import aliased

from planstore.core.claims.queues import ANY_PRIORITY
from planstore.core.claims.rules.rule import Candidate
from planstore.db.sql import AnySelect, among, constant
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import CLAIM_ORDER, IS_CLAIMABLE, IS_READY

FIRST_PAGE = 16
_PAGE_GROWTH = 8


class QueuedTask(NamedTuple):
    """A task, as a search needs to know it."""

    candidate: Candidate
    pk: int
    plan_id: str
    priority: int
    sort_ordinal: int
    routing: str
    #: What the rules judge it by, as stored. Tasks that agree in it and in their routing get the
    #: same answer.
    needs: str | None

    def claim_order(self) -> tuple[int, int, int]:
        """A key that sorts as `CLAIM_ORDER` does."""
        return -self.priority, self.sort_ordinal, self.pk


def needs_of(task: Any) -> ColumnElement[str]:
    """The `needs` of `Task`, or of an alias of it."""
    return type_coerce(task.resources, Text)


def _tasks(task: Any = Task) -> AnySelect:
    candidate = columns_of(Candidate, task)
    return select(*columns_of(QueuedTask, task, candidate=candidate, needs=needs_of(task)))


def _start_of_index(plan_id: Any, size: Any) -> AnySelect:
    in_queue = select(Task.pk).where(Task.plan_id == plan_id, IS_CLAIMABLE).correlate_except(Task)
    return in_queue.order_by(Task.routing, *CLAIM_ORDER).limit(size)


@query(QueuedTask)
def ready_by_id(plan_ids: Collection[str], ids: Collection[str]) -> Executable:
    """The tasks with these ids in these plans, if their dependencies and gates are met."""
    named = select(Task.pk).where(among(Task.plan_id, plan_ids), among(Task.id, ids))
    return _tasks().where(among(Task.pk, named), IS_READY)


@query(QueuedTask, replan=True)
def some_of_each_plan(plan_ids: Collection[str], size: int) -> Executable:
    """Up to `size` tasks from each plan's queue."""
    task = aliased(Task, name="front")
    is_at_start = among(task.pk, _start_of_index(Plan.id, size))
    return _tasks(task).join_from(Plan, task, is_at_start).where(among(Plan.id, plan_ids))


@query(QueuedTask)
def first_of_each_routing(plan_ids: Collection[str]) -> Executable:
    """It steps through the index from one routing to the next, and reads no other task."""

    def first(column: Any, plan_id: Any, *conditions: ColumnElement[bool]) -> ColumnElement[Any]:
        tasks = _start_of_index(plan_id, constant(1)).where(*conditions)
        return tasks.with_only_columns(column).scalar_subquery()

    lowest = select(Plan.id.label("plan_id"), first(Task.routing, Plan.id).label("routing"))
    found = lowest.where(among(Plan.id, plan_ids)).cte("routings", recursive=True)
    following = first(Task.routing, found.c.plan_id, Task.routing > found.c.routing)
    found = found.union_all(select(found.c.plan_id, following).where(found.c.routing.is_not(None)))
    first_pk = first(Task.pk, found.c.plan_id, Task.routing == found.c.routing)
    return _tasks().where(among(Task.pk, select(first_pk).select_from(found).correlate(None)))


@query(int)
def count(plan_id: str, routing: str) -> Executable:
    """How many of a plan's queued tasks have this routing."""
    return select(func.count()).where(
        Task.plan_id == plan_id, Task.routing == routing, IS_CLAIMABLE
    )


@query(int)
def highest_priority_below(plan_id: str, routing: str, priority: int) -> Executable:
    """Among a plan's queued tasks with this routing."""
    queued = select(Task.priority).where(Task.plan_id == plan_id, Task.routing == routing)
    below = queued.where(IS_CLAIMABLE, Task.priority < priority)
    return below.order_by(Task.priority.desc()).limit(constant(1))


@query(QueuedTask)
def _front_of_routing(
    plan_id: str, routing: str, lowest_priority: int, stopped_needs: Collection[str], size: int
) -> Executable:
    may_pass = needs_of(Task).is_(None) | ~among(needs_of(Task), stopped_needs)
    in_queue = _tasks().where(Task.plan_id == plan_id, Task.routing == routing, IS_CLAIMABLE)
    front = in_queue.where(Task.priority >= lowest_priority, may_pass)
    return front.order_by(*CLAIM_ORDER).limit(size)


def in_claim_order(
    tx: Transaction,
    plan_id: str,
    routing: str,
    first: QueuedTask | None,
    lowest_priority: int = ANY_PRIORITY,
    stopped_needs: Collection[str] = (),
) -> Iterator[QueuedTask]:
    """A plan's tasks with one routing. If the `first` is given, nothing is read until the second.

    The caller adds to `stopped_needs` as it goes, and the database then passes over such tasks.
    """
    seen = set()
    if first is not None:
        if first.priority < lowest_priority:
            return
        seen.add(first.pk)
        yield first
    size = FIRST_PAGE
    while True:
        page = _front_of_routing.all(tx, plan_id, routing, lowest_priority, stopped_needs, size)
        yield from (task for task in page if task.pk not in seen)
        if len(page) < size:
            return
        seen.update(task.pk for task in page)
        size *= _PAGE_GROWTH
