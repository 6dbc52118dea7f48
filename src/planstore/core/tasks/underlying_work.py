"""Looks through milestones and decomposed tasks, to the work that they stand for."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import CTE, ColumnElement, select, union_all
from sqlalchemy.orm import aliased

from planstore.db.sql import among, constant
from planstore.models import Dependency, Task, TaskOrigin
from planstore.records import TaskStatus


def behind(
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
