"""Each plan's queue of claimable tasks: how it stands, and the tasks in it.

Its index is by routing, and then in claim order.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Integer, Text, case, func, select, type_coerce
from sqlalchemy.orm import aliased

from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import RULES, delay
from planstore.core.claims.rules.routing import HAS_ROUTED_TASKS, RoutingRule
from planstore.core.claims.rules.rule import Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import AnySelect, among, constant, is_true
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import CLAIM_ORDER, IS_CLAIMABLE, IS_READY, IS_UNROUTED
from planstore.records import PlanStatus
from planstore.records.validation import MAX_INTEGER

ANY_PRIORITY = -MAX_INTEGER
OLDEST_FIRST = (Plan.created_at, Plan.number)
#: The priority of the first unrouted task in the queue of the `Plan` of an enclosing query.
TOP_UNROUTED_PRIORITY = (
    select(Task.priority)
    .where(Task.plan_id == Plan.id, IS_CLAIMABLE, IS_UNROUTED)
    .order_by(Task.priority.desc())
    .limit(constant(1))
    .correlate(Plan)
    .scalar_subquery()
)

FIRST_PAGE = 16
_PAGE_GROWTH = 8


class PlanQueue(NamedTuple):
    """A plan, and how its queue stands for one claimant."""

    plan: PlanRow
    #: None if the queue has no unrouted task.
    top_unrouted_priority: int | None
    has_due_tasks: bool
    first_retry_at: datetime | None
    first_start_at: datetime | None
    #: For each of `RULES`, a bit that says whether it applies.
    rule_bits: int

    @property
    def rules(self) -> list[type[Rule]]:
        """The rules that apply."""
        return [rule for index, rule in enumerate(RULES) if self.rule_bits & (1 << index)]

    @property
    def has_routed_tasks(self) -> bool:
        """Whether some of its tasks are not for every worker, or share a path."""
        return RoutingRule in self.rules

    @property
    def is_empty(self) -> bool:
        """Whether it has no task, even once its due ones are queued."""
        has_unrouted_tasks = self.top_unrouted_priority is not None
        return not (has_unrouted_tasks or self.has_routed_tasks or self.has_due_tasks)

    @property
    def needs_search(self) -> bool:
        """Whether a rule may stop one of its tasks and pass the next."""
        return any(rule.never_stops is not None for rule in self.rules)


def includes(rule_bits: int, rule: type[Rule]) -> ColumnElement[bool]:
    """Whether a statement's argument, which is a `PlanQueue.rule_bits`, has a rule's bit."""
    bit = constant(1 << RULES.index(rule))
    return type_coerce(rule_bits, Integer).bitwise_and(bit) == bit


def is_active_in(project_id: str | None) -> ColumnElement[bool]:
    """Whether a `Plan` hands out tasks to those who name no plan."""
    return (Plan.status == constant(PlanStatus.ACTIVE)) & is_in(project_id)


def is_in(project_id: str | None) -> ColumnElement[bool]:
    """Whether a `Plan` is in the project, if one is given."""
    return type_coerce(project_id, Text).is_(None) | (Plan.project_id == project_id)


def _queues(provider: str | None, is_reserving: bool, now: datetime) -> AnySelect:
    claimant = ClaimantSql(provider, is_true(is_reserving), now)
    bits = (
        case((rule.applies(claimant), constant(1 << index)), else_=constant(0))
        for index, rule in enumerate(RULES)
    )
    columns = columns_of(
        PlanQueue,
        plan=columns_of(PlanRow, Plan),
        top_unrouted_priority=TOP_UNROUTED_PRIORITY,
        has_due_tasks=delay.has_due_tasks(now),
        first_retry_at=delay.FIRST_RETRY,
        first_start_at=delay.FIRST_START,
        rule_bits=sum(bits, start=constant(0)),
    )
    return select(*columns)


@query(PlanQueue)
def _queues_of_plans(
    ids: Collection[str], provider: str | None, is_reserving: bool, now: datetime
) -> Executable:
    return _queues(provider, is_reserving, now).where(among(Plan.id, ids), ~Plan.pruning)


@query(PlanQueue)
def _active_queues_with_tasks(
    project_id: str | None, provider: str | None, is_reserving: bool, now: datetime
) -> Executable:
    has_tasks = TOP_UNROUTED_PRIORITY.is_not(None) | HAS_ROUTED_TASKS | delay.has_due_tasks(now)
    active = _queues(provider, is_reserving, now).where(is_active_in(project_id), has_tasks)
    return active.order_by(*OLDEST_FIRST)


def of_plans(tx: Transaction, claimant: Claimant, ids: Collection[str]) -> list[PlanQueue]:
    """The queues of those of the plans that exist."""
    if not ids:
        return []
    return _queues_of_plans.all(tx, ids, claimant.provider, any(claimant.reservation), tx.now)


def of_active_plans(tx: Transaction, claimant: Claimant, project_id: str | None) -> list[PlanQueue]:
    """The active plans' queues that are not empty, the oldest plan first."""
    is_reserving = any(claimant.reservation)
    return _active_queues_with_tasks.all(tx, project_id, claimant.provider, is_reserving, tx.now)


class QueuedTask(NamedTuple):
    """A task, as a search needs to know it."""

    candidate: Candidate
    pk: int
    plan_id: str
    priority: int
    sort_ordinal: int
    routing: str
    #: Its paths, as stored. If they stop one task, they stop all that have the same.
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
    """Each routing's first task. It steps through the index, and reads no other task."""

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
def count_of_routing(plan_id: str, routing: str) -> Executable:
    """How many of a plan's queued tasks have this routing."""
    return select(func.count()).where(
        Task.plan_id == plan_id, Task.routing == routing, IS_CLAIMABLE
    )


@query(int)
def highest_priority_below(plan_id: str, routing: str, priority: int) -> Executable:
    """The next lower priority among a plan's queued tasks with this routing."""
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
