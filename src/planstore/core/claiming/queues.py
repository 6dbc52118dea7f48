"""Each plan's queue of claimable tasks, and the search in it for those that the rules allow."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Text, case, select, type_coerce
from sqlalchemy.orm import aliased

from planstore.core.claiming.fruitless_searches import FruitlessSearches, project_versions
from planstore.core.claiming.request import Claimant
from planstore.core.claiming.rules import RULES, ClaimRules, delay
from planstore.core.claiming.rules.rule import ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import AnySelect, among, constant, is_true
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import CLAIM_ORDER, IS_CLAIMABLE, IS_READY
from planstore.records import PlanStatus
from planstore.validation import MAX_INTEGER

ANY_PRIORITY = -MAX_INTEGER
OLDEST_FIRST = (Plan.created_at, Plan.number)
#: The priority of the first task in the queue of the `Plan` of an enclosing query.
TOP_PRIORITY = (
    select(Task.priority)
    .where(Task.plan_id == Plan.id, IS_CLAIMABLE)
    .order_by(Task.priority.desc())
    .limit(constant(1))
    .correlate(Plan)
    .scalar_subquery()
)

_FIRST_PAGE = 16
_PAGE_GROWTH = 8


class PlanQueue(NamedTuple):
    """A plan, and how its queue stands for one claimant."""

    plan: PlanRow
    #: None if the queue is empty.
    top_priority: int | None
    has_due_tasks: bool
    #: For each of `RULES`, a bit that says whether it applies.
    rule_bits: int

    @property
    def rules(self) -> list[type[Rule]]:
        """The rules that apply."""
        return [rule for index, rule in enumerate(RULES) if self.rule_bits & (1 << index)]

    @property
    def needs_search(self) -> bool:
        """Whether a rule may stop one of its tasks and pass the next."""
        return any(rule.never_stops is not None for rule in self.rules)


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
        top_priority=TOP_PRIORITY,
        has_due_tasks=delay.has_due_tasks(now),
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
    has_tasks = TOP_PRIORITY.is_not(None) | delay.has_due_tasks(now)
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


class Queues:
    """Some plans' queues under the claim rules. With `searches`, no fruitless one is repeated."""

    def __init__(
        self,
        tx: Transaction,
        claimant: Claimant,
        queues: Collection[PlanQueue],
        *,
        lock: bool,
        searches: FruitlessSearches | None,
    ) -> None:
        self._tx, self._claimant, self._searches = tx, claimant, searches
        with_tasks = [q for q in queues if q.top_priority is not None or q.has_due_tasks]
        self._unsurveyed = {queue.plan for queue in with_tasks if queue.needs_search}
        #: The plans that are known to have no allowed task.
        self._stopped = {queue.plan for queue in queues} - {queue.plan for queue in with_tasks}
        self._versions = {}
        if searches and self._unsurveyed:
            self._versions = project_versions(tx, {plan.project_id for plan in self._unsurveyed})
            self._stopped |= set(filter(self._was_fruitless, self._unsurveyed))
        self.rules = ClaimRules(tx, claimant, {q.plan: q.rules for q in with_tasks}, lock=lock)

    def room(self, plan: PlanRow) -> int:
        """How many more tasks the plan may hand out, as far as is known without a search."""
        return 0 if plan in self._stopped else self.rules.room(plan)

    def has_allowed_task(self, queue: PlanQueue) -> bool:
        """Whether a claim on the plan is worth trying."""
        if not self.room(queue.plan):
            return False
        if queue.has_due_tasks or not queue.needs_search:
            return True
        return any(self.allowed_tasks(queue.plan, ANY_PRIORITY))

    def allowed_tasks(self, plan: PlanRow, lowest_priority: int) -> Iterator[QueuedTask]:
        """In claim order, the plan's tasks that no rule stops when their turn comes."""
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
        if not offered:
            if lowest_priority == ANY_PRIORITY:
                self._note_fruitless(plan, was_long=size > _FIRST_PAGE)
            self._survey_short_queues()

    def _was_fruitless(self, plan: PlanRow) -> bool:
        version = self._versions.get(plan.project_id)
        return bool(
            self._searches and version and self._searches.has((plan, self._claimant), version)
        )

    def _note_fruitless(self, plan: PlanRow, *, was_long: bool) -> None:
        self._stopped.add(plan)
        if was_long and self._searches and (version := self._versions.get(plan.project_id)):
            self._searches.add((plan, self._claimant), version)

    def _survey_short_queues(self) -> None:
        """One path can stop many plans. Rule out those with few tasks in a single statement."""
        plans = {plan.id: plan for plan in self._unsurveyed - self._stopped}
        self._unsurveyed = set()
        if not plans:
            return
        fronts = defaultdict(list)
        for task in _fronts_of_queues.all(self._tx, plans, _FIRST_PAGE):
            fronts[plans[task.plan_id]].append(task)
        for plan, tasks in fronts.items():
            if len(tasks) < _FIRST_PAGE and all(self.rules.why_not(plan, task) for task in tasks):
                self._stopped.add(plan)
