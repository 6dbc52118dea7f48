"""Tasks as callers see them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, select
from sqlalchemy.orm import aliased

from planstore import records
from planstore.db.sql import AnySelect, among, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Task
from planstore.models.tasks import CLAIM_ORDER, IS_READY
from planstore.records import TaskStatus
from planstore.records.tasks import SUCCEEDED

TASK_COLUMNS = columns_of(records.Task, Task)

#: What needs a person is listed first.
_LISTED_FIRST = (
    TaskStatus.READY_PENDING_APPROVAL,
    TaskStatus.BLOCKED,
    TaskStatus.RUNNING,
    TaskStatus.PENDING,
    TaskStatus.DONE,
    TaskStatus.FAILED,
)
_RANK = {status: rank for rank, status in enumerate(_LISTED_FIRST)}


class _NamedEdge(NamedTuple):
    task_id: str
    target_id: str | None


@query(records.Task)
def by_keys(pks: Collection[int]) -> Executable:
    """Tasks, in the order of their creation."""
    return select(*TASK_COLUMNS).where(among(Task.pk, pks)).order_by(Task.pk)


@query(records.Task)
def ready(plan_id: str) -> Executable:
    """A plan's queued tasks whose dependencies are met, in claim order."""
    return select(*TASK_COLUMNS).where(Task.plan_id == plan_id, IS_READY).order_by(*CLAIM_ORDER)


@query(records.Task)
def _with_statuses(plan_id: str, statuses: Collection[str]) -> Executable:
    wanted = select(*TASK_COLUMNS).where(Task.plan_id == plan_id, among(Task.status, statuses))
    return wanted.order_by(Task.pk)


def _edges(tasks: ColumnElement[bool]) -> Executable:
    target = aliased(Task, name="target")
    return (
        select(*columns_of(_NamedEdge, task_id=Task.id, target_id=target.id))
        .select_from(Task)
        .outerjoin(Dependency, Dependency.task_pk == Task.pk)
        .outerjoin(target, target.pk == Dependency.depends_on_pk)
        .where(tasks)
        .order_by(Task.pk, target.pk)
    )


@query(_NamedEdge)
def _edges_of_plan(plan_id: str) -> Executable:
    return _edges(Task.plan_id == plan_id)


@query(_NamedEdge, replan=True)
def _edges_of_tasks(pks: Collection[int]) -> Executable:
    return _edges(among(Task.pk, pks))


def _open_first(pks: AnySelect, limit: int) -> Executable:
    order = (one_of(Task.status, SUCCEEDED), Task.pk)
    first = select(Task.pk).where(among(Task.pk, pks)).order_by(*order).limit(limit)
    return select(*TASK_COLUMNS).where(among(Task.pk, first.correlate(None))).order_by(*order)


@query(records.Task, replan=True)
def waited_for_by(task_pk: int, limit: int) -> Executable:
    """The tasks that one waits for."""
    return _open_first(select(Dependency.depends_on_pk).where(Dependency.task_pk == task_pk), limit)


@query(records.Task, replan=True)
def waiting_for(task_pk: int, limit: int) -> Executable:
    """The tasks that wait for one."""
    return _open_first(select(Dependency.task_pk).where(Dependency.depends_on_pk == task_pk), limit)


def of_plan(tx: Transaction, plan_id: str, statuses: list[TaskStatus]) -> list[records.Task]:
    """A plan's tasks with these statuses."""
    tasks = _with_statuses.all(tx, plan_id, [str(status) for status in statuses])
    return sorted(tasks, key=lambda task: _RANK.get(task.status, len(_RANK)))


def dependencies(tx: Transaction, plan_id: str, pks: list[int] | None) -> dict[str, list[str]]:
    """For every task of a plan, or for some, the ids of those that it waits for."""
    found: dict[str, list[str]] = {}
    for edge in _edges_of_plan.all(tx, plan_id) if pks is None else _edges_of_tasks.all(tx, pks):
        targets = found.setdefault(edge.task_id, [])
        if edge.target_id is not None:
            targets.append(edge.target_id)
    return found
