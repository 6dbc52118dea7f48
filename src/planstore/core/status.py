"""The counts of `Store.status`, read from indexes that finished tasks are not in the way of."""

from typing import Any

from sqlalchemy import ColumnElement, Executable, func, select, true

from planstore.core import lookups
from planstore.db.sql import constant, sealed
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.db.types import ALL_TIME
from planstore.models import Plan, Task
from planstore.models.tasks import IS_CLAIMABLE, IS_READY
from planstore.records import PlanStatus, StatusCounts, TaskStatus

# As a range: for IS NOT NULL, a PostgreSQL with no statistics yet would read the whole table.
# And of constants: for parameters, one with statistics would plan the query anew on every call.
_ANY_TIME = (constant(ALL_TIME[0].date()), constant(ALL_TIME[1].date()))
_IS_DELAYED = Task.not_before.between(*_ANY_TIME)
_AWAITS_START = Task.awaited_start.between(*_ANY_TIME)


def _counts(plans: ColumnElement[bool], tasks: ColumnElement[bool]) -> Executable:
    def count(*conditions: ColumnElement[bool]) -> ColumnElement[Any]:
        return select(func.count()).where(*conditions).scalar_subquery()

    def with_status(status: TaskStatus) -> ColumnElement[Any]:
        return count(Task.status == constant(status), tasks)

    delayed = count(_IS_DELAYED, sealed(Task.unmet_dependencies == constant(0)), tasks)
    early = count(_AWAITS_START, sealed(IS_READY & Task.not_before.is_(None)), tasks)
    columns = columns_of(
        StatusCounts,
        active_plans=count(Plan.status == constant(PlanStatus.ACTIVE), plans),
        ready=count(IS_CLAIMABLE, tasks) + delayed + early,
        running=with_status(TaskStatus.RUNNING),
        approval=with_status(TaskStatus.READY_PENDING_APPROVAL),
        blocked=with_status(TaskStatus.BLOCKED),
        failed=with_status(TaskStatus.FAILED),
    )
    return select(*columns)


@query(StatusCounts)
def _counts_of_store() -> Executable:
    return _counts(true(), true())


@query(StatusCounts)
def _counts_of_project(project_id: str) -> Executable:
    in_project = Plan.project_id == project_id
    return _counts(in_project, Task.plan_id.in_(select(Plan.id).where(in_project)))


def counts(tx: Transaction, project_id: str | None) -> StatusCounts:
    """The counts for a project, or for the whole store."""
    if project_id is None:
        return _counts_of_store.one(tx)
    return _counts_of_project.one(tx, lookups.project(tx, project_id))
