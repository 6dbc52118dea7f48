"""How each plan's queue of claimable tasks stands: its best priority, and the rules that apply."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, Integer, Text, case, select, type_coerce

from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import RULES, delay
from planstore.core.claims.rules.routing import HAS_ROUTED_TASKS, RoutingRule
from planstore.core.claims.rules.rule import ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import AnySelect, among, constant, is_true
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import IS_CLAIMABLE, IS_UNROUTED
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
        """Whether some of its tasks are not for every worker."""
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
