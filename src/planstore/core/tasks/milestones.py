"""Milestones: which must become done or open again, and the work that they stand for.

`transitions` moves them.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from sqlalchemy import CTE, ColumnElement, Executable, false, select, union_all, update
from sqlalchemy.orm import aliased

from planstore.core import locks
from planstore.db.sql import among, constant, one_of, sealed
from planstore.db.statements import Query, columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Task, TaskOrigin
from planstore.models.tasks import QUEUED
from planstore.records import TaskStatus

_Condition = Callable[[type[Task]], ColumnElement[bool]]


class Milestone(NamedTuple):
    """A milestone that is about to move."""

    pk: int
    level: int
    status: TaskStatus
    requires_approval: bool
    failed_ancestor: str | None


def _is_queued_for(unmet_dependencies: int) -> _Condition:
    def condition(task: type[Task]) -> ColumnElement[bool]:
        is_queued = task.milestone & one_of(task.status, QUEUED)
        is_past_gate = ~task.requires_approval | task.approved_at.is_not(None)
        return is_queued & is_past_gate & (task.unmet_dependencies == constant(unmet_dependencies))

    return condition


def is_reached(task: type[Task]) -> ColumnElement[bool]:
    """Whether a task is a milestone that is done for its dependencies' sake."""
    return task.milestone & (task.status == constant(TaskStatus.DONE)) & ~task.ticked_early


def stands_for_others(task: type[Task]) -> ColumnElement[bool]:
    """Whether a task is a milestone that goes by its dependencies, reached or not."""
    return task.milestone & ~task.ticked_early & (task.status != constant(TaskStatus.SKIPPED))


#: A milestone whose dependencies and gate are met, and which is not yet done.
IS_DUE = _is_queued_for(0)(Task)
#: A milestone that was reached, and has an unmet dependency again.
WAITS_AGAIN = is_reached(Task) & (Task.unmet_dependencies > constant(0))


def with_followers(
    row_type: type,
    first: ColumnElement[bool],
    follows: _Condition,
    *edge_conditions: ColumnElement[bool],
) -> Executable:
    """Some tasks, those of their dependants that `follows` picks, those of theirs, and so on."""
    found = select(*columns_of(row_type, Task)).where(first).cte("found", recursive=True)
    edges = select(Dependency.task_pk).where(Dependency.depends_on_pk == found.c.pk)
    # Tested edge by edge: given a filter on the join, PostgreSQL may read all tasks at each step.
    dependant, follower = aliased(Task, name="dependant"), aliased(Task, name="follower")
    is_picked = select(follows(dependant)).where(dependant.pk == Dependency.task_pk)
    picked = edges.where(*edge_conditions, is_picked.scalar_subquery()).correlate(found)
    followers = select(*columns_of(row_type, follower))
    found = found.union(followers.join_from(found, follower, among(follower.pk, picked)))
    return select(found).order_by(found.c.level, found.c.pk)


@query(Milestone, replan=True)
def _due(pks: Collection[int]) -> Executable:
    # A spawned edge may be met already, so it need not be the one that is counted.
    first = among(Task.pk, pks) & sealed(IS_DUE)
    return with_followers(Milestone, first, _is_queued_for(1), ~Dependency.spawned)


@query(Milestone, replan=True)
def _waiting_again(pks: Collection[int]) -> Executable:
    return with_followers(Milestone, among(Task.pk, pks) & sealed(WAITS_AGAIN), is_reached)


@query(Milestone, replan=True)
def _with_done_followers(pks: Collection[int]) -> Executable:
    return with_followers(Milestone, among(Task.pk, pks), is_reached)


@query(Milestone, replan=True)
def _with_all_followers(pks: Collection[int]) -> Executable:
    return with_followers(Milestone, among(Task.pk, pks), stands_for_others)


@query(int)
def among_tasks(pks: Collection[int]) -> Executable:
    """Those of the tasks that are milestones."""
    return select(Task.pk).where(among(Task.pk, pks), Task.milestone)


@command
def note_ticks(pks: Collection[int]) -> Executable:
    """For milestones that were just given as done, store whether they still waited."""
    ticked = update(Task).where(among(Task.pk, pks), Task.milestone)
    return ticked.values(ticked_early=Task.unmet_dependencies > constant(0))


@command
def forget_tick(pk: int) -> Executable:
    """Have a milestone go by its dependencies again."""
    return update(Task).where(Task.pk == pk).values(ticked_early=false())


def lock_due(tx: Transaction, pks: Collection[int]) -> list[Milestone]:
    """Those of these milestones that are due, and those that wait for nothing else."""
    return _lock(tx, _due, pks)


def lock_waiting_again(tx: Transaction, pks: Collection[int]) -> list[Milestone]:
    """Those of these milestones that wait again, and the reached ones that wait for them."""
    return _lock(tx, _waiting_again, pks)


def standing_for(tx: Transaction, pks: Collection[int]) -> list[int]:
    """The tasks, and the reached milestones through which other tasks depend on them."""
    return [task.pk for task in _with_done_followers.all(tx, pks)]


def in_front_of(tx: Transaction, pks: Collection[int]) -> list[int]:
    """As `standing_for`, with the milestones that have yet to be reached too."""
    return [task.pk for task in _with_all_followers.all(tx, pks)]


def _lock(
    tx: Transaction, find: "Query[[Collection[int]], Milestone]", pks: Collection[int]
) -> list[Milestone]:
    """It asks again after each wait for locks, since the answer may have changed."""
    locked: set[int] = set()
    while True:
        found = find.all(tx, pks)
        unlocked = {each.pk for each in found} - locked
        if not unlocked or not tx.backend.has_row_locks:
            return found
        locks.tasks_against_new_edges(tx, unlocked)
        locked |= unlocked


def work_behind(
    plan_id: str,
    first: ColumnElement[bool],
    looks_through: Callable[[type[Task]], ColumnElement[bool]],
    **labels: Any,
) -> CTE:
    """The `first` tasks, the parts of the decomposed ones, and so on.

    For a milestone that it `looks_through`, it also has the dependencies. Each row has the `labels`
    of the first task that it was reached from.
    """

    def columns(task: type[Task]) -> list[Any]:
        is_decomposed = task.status == constant(TaskStatus.DECOMPOSED)
        return [
            task.pk,
            task.id,
            task.status,
            task.attempts_before_reopening,
            looks_through(task).label("is_milestone"),
            is_decomposed.label("is_decomposed"),
        ]

    labelled = (column.label(name) for name, column in labels.items())
    work = select(*columns(Task), *labelled).where(first).cte("work", recursive=True)
    dependencies = select(Dependency.depends_on_pk).where(
        Dependency.task_pk == work.c.pk, work.c.is_milestone
    )
    parts = select(Task.pk).where(
        Task.parent_task_id == work.c.id,
        Task.plan_id == plan_id,
        Task.origin == constant(TaskOrigin.DECOMPOSE),
        work.c.is_decomposed,
    )
    next_pks = union_all(dependencies.correlate(work), parts.correlate(work))
    task = aliased(Task, name="behind")
    further = select(*columns(task), *(work.c[name] for name in labels))
    return work.union(further.join_from(work, task, among(task.pk, next_pks)))
