"""Plans as callers see them, and their progress."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Executable, func, select

from planstore import records
from planstore.core import lookups
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import QUEUED
from planstore.records import PlanStatus, Progress, TaskStatus

_PLANS = select(*columns_of(records.Plan, Plan))


class _StatusCount(NamedTuple):
    status: TaskStatus
    total: int
    with_dependencies_met: int


@query(records.Plan)
def by_id(id: str) -> Executable:
    """The plan with this id."""
    return _PLANS.where(Plan.id == id)


@query(records.Plan)
def by_slug(project_id: str, slug: str) -> Executable:
    """The project's plan with this slug."""
    return _PLANS.where(Plan.project_id == project_id, Plan.slug == slug)


def _last_changed_first(statuses: Collection[str]) -> AnySelect:
    wanted = _PLANS.where(among(Plan.status, statuses), ~Plan.pruning)
    return wanted.order_by(Plan.updated_at.desc(), Plan.number.desc())


_plans_of_store = query(records.Plan)(_last_changed_first)


@query(records.Plan)
def _plans_of_project(project_id: str, statuses: Collection[str]) -> Executable:
    return _last_changed_first(statuses).where(Plan.project_id == project_id)


@query(_StatusCount)
def _count_tasks(plan_id: str) -> Executable:
    met = func.count().filter(Task.unmet_dependencies == constant(0))
    return (
        select(*columns_of(_StatusCount, Task, total=func.count(), with_dependencies_met=met))
        .where(one_of(Task.status, TaskStatus), Task.plan_id == plan_id)
        .group_by(Task.status)
    )


def with_statuses(
    tx: Transaction, project_id: str | None, statuses: list[PlanStatus]
) -> list[records.Plan]:
    """The plans of a project or of the store, the one changed last first."""
    wanted = [str(status) for status in statuses]
    if project_id is None:
        return _plans_of_store.all(tx, wanted)
    return _plans_of_project.all(tx, lookups.project(tx, project_id), wanted)


def progress(tx: Transaction, plan_id: str) -> Progress:
    """Counts of the plan's tasks, and whether anything more can run."""
    counts, dependencies_met = dict.fromkeys(TaskStatus, 0), dict.fromkeys(TaskStatus, 0)
    for row in _count_tasks.all(tx, lookups.plan(tx, plan_id).id):
        counts[row.status], dependencies_met[row.status] = row.total, row.with_dependencies_met
    ready = sum(dependencies_met[status] for status in QUEUED)
    running = counts[TaskStatus.RUNNING]
    return Progress(
        total=sum(counts.values()),
        done=counts[TaskStatus.DONE],
        ready=ready,
        running=running,
        approval=counts[TaskStatus.READY_PENDING_APPROVAL],
        blocked=counts[TaskStatus.BLOCKED],
        failed=counts[TaskStatus.FAILED],
        finished=not (ready or running or dependencies_met[TaskStatus.READY_PENDING_APPROVAL]),
        counts=counts,
    )
