"""The columns of a task that are worked out from others, each with its definition."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Executable, case, exists, func, or_, select, update
from sqlalchemy.orm import aliased

from planstore.core import locks, lookups
from planstore.core.tasks import milestones, routing_keys
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.db.statements import command, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Dependency, Plan, Run, Task
from planstore.models.claims import IS_LIVE
from planstore.models.tasks import SETTLED, UNORDERED
from planstore.records import TaskStatus
from planstore.records.tasks import SUCCEEDED

_Target = aliased(Task, name="target")
_OF_TASK = Claim.task_pk == Task.pk
_COUNTS_AS_FAILED = or_(
    _Target.status == constant(TaskStatus.FAILED), _Target.failed_ancestor.is_not(None)
)
_HAS_SPAWNER = exists().where(Dependency.depends_on_pk == Task.pk, Dependency.spawned)


def _of_task(query: AnySelect) -> ColumnElement[Any]:
    return query.correlate(Task).scalar_subquery()


DEFINITIONS: dict[str, ColumnElement[Any]] = {
    "project_id": _of_task(select(Plan.project_id).where(Plan.id == Task.plan_id)),
    "unmet_dependencies": _of_task(
        select(func.count())
        .join_from(Dependency, _Target, _Target.pk == Dependency.depends_on_pk)
        .where(
            Dependency.task_pk == Task.pk,
            ~one_of(_Target.status, SUCCEEDED),
            ~(Dependency.spawned & _COUNTS_AS_FAILED),
        )
    ),
    "sort_ordinal": func.coalesce(Task.sequence_ordinal, constant(UNORDERED)),
    "attempts": _of_task(select(func.coalesce(func.max(Claim.attempt), 0)).where(_OF_TASK)),
    "has_runs": exists().where(Run.task_pk == Task.pk).correlate(Task),
    "is_prerequisite": Task.is_prerequisite | _HAS_SPAWNER.correlate(Task),
    "claimed_by_session": _of_task(select(Claim.session_id).where(_OF_TASK, IS_LIVE)),
    "claimed_by_worker_id": _of_task(select(Claim.worker_id).where(_OF_TASK, IS_LIVE)),
}

#: For a task that was written by other means than our calls, the best guess at its times.
TIMES: dict[str, ColumnElement[Any]] = {
    "started_at": func.coalesce(
        Task.started_at, _of_task(select(func.min(Claim.claimed_at)).where(_OF_TASK))
    ),
    "finished_at": case(
        (one_of(Task.status, SETTLED), func.coalesce(Task.finished_at, Task.updated_at))
    ),
}
#: Every column that `refresh` may change.
NAMES = (*DEFINITIONS, *TIMES, "awaited_start", "excluded_providers", "routing")


def right_awaited_start(now: datetime) -> ColumnElement[Any]:
    """The right `awaited_start`: `start_after`, which may be cleared only once it has come."""
    return case((Task.awaited_start.is_not(None) | (Task.start_after > now), Task.start_after))


@command
def _recompute(pks: Collection[int], now: datetime) -> Executable:
    values = DEFINITIONS | TIMES | {"awaited_start": right_awaited_start(now)}
    return update(Task).where(among(Task.pk, pks)).values(values)


@query(int)
def _with_different_from(pks: Collection[int]) -> Executable:
    return select(Task.pk).where(among(Task.pk, pks), Task.different_from.is_not(None))


def refresh(tx: Transaction, task_pks: Collection[int]) -> None:
    """Work the columns out again for these tasks."""
    if task_pks:
        locks.tasks(tx, task_pks)  # So that the count is of what is there after any wait.
        _recompute(tx, task_pks, tx.now)
        routing_keys.refresh(tx, task_pks)


def reroute_dependants(tx: Transaction, pks: Collection[int]) -> None:
    """Route again those who must differ from these tasks, directly or through milestones."""
    locked: set[int] = set()
    # While we wait for a milestone it may be reached, and then its dependants count too.
    while pks and (new := _dependants_through_milestones(tx, pks) - locked):
        locks.tasks(tx, new)
        locked |= new
    if locked:
        routing_keys.refresh(tx, _with_different_from.all(tx, locked))


def _dependants_through_milestones(tx: Transaction, pks: Collection[int]) -> set[int]:
    return set(lookups.dependants.all(tx, milestones.standing_for(tx, pks)))
