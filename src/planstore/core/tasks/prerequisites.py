"""Wakes a spawner whose prerequisite can no longer run, because a task that it needs has failed.

The prerequisite itself goes on waiting, so that requeuing the failed task is enough to revive it.
"""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import bindparam, exists, select, update
from sqlalchemy.orm import aliased

from planstore.core.tasks import readiness
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among, constant, one_of
from planstore.models import Dependency, Task
from planstore.models.tasks import IS_WAITING_PREREQUISITE, QUEUED
from planstore.records import TaskStatus

_WAITING = (*QUEUED, TaskStatus.READY_PENDING_APPROVAL)

_IN_PLAN = Task.plan_id == bindparam("plan")
_TASKS = select(Task.pk, Task.id, Task.plan_id, Task.status, Task.failed_ancestor)
_OF_PLAN = _TASKS.where(_IN_PLAN, IS_WAITING_PREREQUISITE)
_GIVEN = _TASKS.where(among(Task.pk, "pks"))
_HAS_FAILURE = select(exists().where(Task.status == constant(TaskStatus.FAILED), _IN_PLAN))
_STORE = update(Task).where(Task.pk == bindparam("task_pk"))

_Target = aliased(Task, name="target")
_SEEDS = select(Task.pk, Task.status).where(among(Task.pk, "pks")).cte("needed", recursive=True)
_NEEDS_SUCCESS = (
    select(Dependency.task_pk, _Target.pk, _Target.id, _Target.status)
    .join(_Target, _Target.pk == Dependency.depends_on_pk)
    .where(~Dependency.spawned)
)
_NEEDED = _SEEDS.union(
    _NEEDS_SUCCESS.with_only_columns(_Target.pk, _Target.status).where(
        Dependency.task_pk == _SEEDS.c.pk, one_of(_SEEDS.c.status, _WAITING)
    )
)
#: The edges of the given tasks, and of the waiting tasks that those lead to, and so on.
_EDGES_BELOW = _NEEDS_SUCCESS.where(
    among(Dependency.task_pk, select(_NEEDED.c.pk).where(one_of(_NEEDED.c.status, _WAITING)))
)


def review(tx: Transaction, plan_id: str, pks: Collection[int] | None = None) -> None:
    """Bring `failed_ancestor` up to date in a locked plan, for all its prerequisites or for some.

    Call it after every final failure, operator's decision and change of edges.
    """
    changes = corrections(tx, plan_id, pks)
    tx.run_many(_STORE, [{"task_pk": task.pk, "failed_ancestor": id} for task, id in changes])
    moved = {
        task.pk: (
            readiness.edge_status(task.status, task.failed_ancestor),
            readiness.edge_status(task.status, ancestor),
        )
        for task, ancestor in changes
    }
    if moved:
        readiness.propagate(tx, moved)


def corrections(
    tx: Transaction, plan_id: str, pks: Collection[int] | None = None
) -> list[tuple[AnyRow, str | None]]:
    """The prerequisites whose `failed_ancestor` is wrong, each with the right one."""
    tasks = tx.all(_OF_PLAN, plan=plan_id) if pks is None else tx.all(_GIVEN, pks=pks)
    found = {}
    if tasks and tx.scalar(_HAS_FAILURE, plan=plan_id):
        found = _failed_ancestors(tx, [task.pk for task in tasks])
    return [
        (task, found.get(task.pk)) for task in tasks if found.get(task.pk) != task.failed_ancestor
    ]


def _failed_ancestors(tx: Transaction, pks: list[int]) -> dict[int, str]:
    """For each of the tasks that a failure keeps from running, the first such failure by id."""
    dependants, failures = defaultdict(list), {}
    for task_pk, target_pk, target_id, status in tx.each(_EDGES_BELOW, pks=pks):
        dependants[target_pk].append(task_pk)
        if status == TaskStatus.FAILED:
            failures[target_id] = target_pk
    found: dict[int, str] = {}
    for failed_id, failed_pk in sorted(failures.items()):
        to_visit = list(dependants[failed_pk])
        while to_visit:
            if (pk := to_visit.pop()) not in found:
                found[pk] = failed_id
                to_visit += dependants[pk]
    return found
