"""The counts of `Store.status`, read from indexes that finished tasks are not in the way of."""

from typing import Any

from sqlalchemy import bindparam, func, select

from planstore.core import lookups
from planstore.db.database import Transaction
from planstore.db.sql import AnySelect, constant, sealed
from planstore.db.types import ALL_TIME
from planstore.models import Plan, Task
from planstore.models.tasks import IS_CLAIMABLE
from planstore.records import PlanStatus, StatusCounts, TaskStatus

_COUNTED = (
    TaskStatus.RUNNING,
    TaskStatus.READY_PENDING_APPROVAL,
    TaskStatus.BLOCKED,
    TaskStatus.FAILED,
)
# As a range: for IS NOT NULL, a PostgreSQL with no statistics yet would read the whole table.
# And of constants: for parameters, one with statistics would plan the query anew on every call.
_IS_DELAYED = Task.not_before.between(constant(ALL_TIME[0].date()), constant(ALL_TIME[1].date()))


def _counts(plans: list[Any], tasks: list[Any]) -> AnySelect:
    count = select(func.count())
    queries = [
        count.where(Plan.status == constant(PlanStatus.ACTIVE), *plans),
        count.where(IS_CLAIMABLE, *tasks),
        count.where(_IS_DELAYED, sealed(Task.unmet_dependencies == constant(0)), *tasks),
        *(count.where(Task.status == constant(status), *tasks) for status in _COUNTED),
    ]
    return select(*(query.scalar_subquery() for query in queries))


_IN_PROJECT = Plan.project_id == bindparam("project")
_OF_STORE = _counts([], [])
_OF_PROJECT = _counts([_IN_PROJECT], [Task.plan_id.in_(select(Plan.id).where(_IN_PROJECT))])


def status(tx: Transaction, project_id: str | None) -> StatusCounts:
    """The counts for a project, or for the whole store."""
    if project_id is None:
        row = tx.one(_OF_STORE)
    else:
        row = tx.one(_OF_PROJECT, project=lookups.project(tx, project_id))
    active_plans, claimable, delayed, *by_status = row
    return StatusCounts(active_plans, claimable + delayed, *by_status)
