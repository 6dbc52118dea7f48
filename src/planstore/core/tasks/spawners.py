"""Wakes a spawner whose prerequisite can no longer run, because a task that it needs has failed.

The prerequisite itself goes on waiting, so that requeuing the failed task is enough to revive it.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Executable, exists, select, update
from sqlalchemy.orm import aliased

from planstore.core.tasks import readiness, transitions
from planstore.core.tasks.readiness import EdgeChange
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Task
from planstore.models.tasks import IS_WAITING_PREREQUISITE, QUEUED
from planstore.records import TaskStatus

_WAITING = (*QUEUED, TaskStatus.READY_PENDING_APPROVAL)


class Prerequisite(NamedTuple):
    """A task that a spawned edge leads to."""

    pk: int
    id: str
    plan_id: str
    status: TaskStatus
    failed_ancestor: str | None


class _Edge(NamedTuple):
    task_pk: int
    depends_on_pk: int
    target_id: str
    target_status: TaskStatus


@query(Prerequisite)
def _waiting_prerequisites(plan_id: str) -> Executable:
    tasks = select(*columns_of(Prerequisite, Task))
    return tasks.where(Task.plan_id == plan_id, IS_WAITING_PREREQUISITE)


@query(Prerequisite)
def _prerequisites_by_key(pks: Collection[int]) -> Executable:
    return select(*columns_of(Prerequisite, Task)).where(among(Task.pk, pks))


@query(bool)
def _has_failed_task(plan_id: str) -> Executable:
    has_failed = Task.status == constant(TaskStatus.FAILED)
    return select(exists().where(has_failed, Task.plan_id == plan_id))


@query(_Edge)
def _edges_that_need_success(pks: Collection[int]) -> Executable:
    """Those of the given tasks, and of the waiting tasks that those lead to, and so on."""
    target = aliased(Task, name="target")
    edges = (
        select(*columns_of(_Edge, Dependency, target_id=target.id, target_status=target.status))
        .join(target, target.pk == Dependency.depends_on_pk)
        .where(~Dependency.spawned)
    )
    given = select(Task.pk, Task.status).where(among(Task.pk, pks)).cte("needed", recursive=True)
    needed = given.union(
        edges.with_only_columns(target.pk, target.status).where(
            Dependency.task_pk == given.c.pk, one_of(given.c.status, _WAITING)
        )
    )
    waiting = select(needed.c.pk).where(one_of(needed.c.status, _WAITING))
    return edges.where(among(Dependency.task_pk, waiting))


@command
def _set_failed_ancestor(task_pk: int, ancestor_id: str | None) -> Executable:
    return update(Task).where(Task.pk == task_pk).values(failed_ancestor=ancestor_id)


def review(tx: Transaction, plan_id: str, pks: Collection[int] | None = None) -> None:
    """Bring `failed_ancestor` up to date in a locked plan, for all its prerequisites or for some.

    Call it after every final failure, operator's decision and change of edges.
    """
    changes = {}
    with _set_failed_ancestor.many(tx) as set_failed_ancestor:
        for task, ancestor_id in corrections(tx, plan_id, pks):
            set_failed_ancestor(task.pk, ancestor_id)
            changes[task.pk] = EdgeChange.between(
                readiness.edge_status(task.status, task.failed_ancestor),
                readiness.edge_status(task.status, ancestor_id),
            )
    if changes:
        edges = readiness.edges_to.all(tx, changes)
        transitions.follow_recounts(tx, readiness.tell_dependants(tx, edges, changes))


def corrections(
    tx: Transaction, plan_id: str, pks: Collection[int] | None = None
) -> list[tuple[Prerequisite, str | None]]:
    """The prerequisites whose `failed_ancestor` is wrong, each with the right one."""
    if pks is None:
        tasks = _waiting_prerequisites.all(tx, plan_id)
    else:
        tasks = _prerequisites_by_key.all(tx, pks)
    found = {}
    if tasks and _has_failed_task.one(tx, plan_id):
        found = _failed_ancestors(tx, [task.pk for task in tasks])
    return [
        (task, found.get(task.pk)) for task in tasks if found.get(task.pk) != task.failed_ancestor
    ]


def _failed_ancestors(tx: Transaction, pks: list[int]) -> dict[int, str]:
    """For each of the tasks that a failure keeps from running, the first such failure by id."""
    dependants, failures = defaultdict(list), {}
    for edge in _edges_that_need_success.all(tx, pks):
        dependants[edge.depends_on_pk].append(edge.task_pk)
        if edge.target_status == TaskStatus.FAILED:
            failures[edge.target_id] = edge.depends_on_pk
    found: dict[int, str] = {}
    for failed_id, failed_pk in sorted(failures.items()):
        to_visit = list(dependants[failed_pk])
        while to_visit:
            if (pk := to_visit.pop()) not in found:
                found[pk] = failed_id
                to_visit += dependants[pk]
    return found
