"""Finds the tasks that cannot go on until a person acts."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Executable, select
from sqlalchemy.orm import aliased

from planstore.core.tasks import gates, questions
from planstore.db.sql import among, constant, one_of, sealed
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Task
from planstore.models.tasks import RUNNING_OR_SUCCEEDED
from planstore.records import TaskStatus

_STOPPED = (gates.AT_GATE, TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED)
_LISTING_ORDER = (gates.AT_GATE, TaskStatus.BLOCKED, TaskStatus.RUNNING, *TaskStatus)


class Need(NamedTuple):
    """`kind` is "approval", "question", or the task's status."""

    plan_id: str
    task_id: str
    kind: str
    about: str


class _StoppedTask(NamedTuple):
    pk: int
    plan_id: str
    id: str
    status: TaskStatus
    description: str
    reason: str | None


_TASKS = select(*columns_of(_StoppedTask, Task))


@query(_StoppedTask)
def _stopped_tasks(plan_ids: Collection[str]) -> Executable:
    dependant = aliased(Task, name="dependant")
    waits = ~one_of(dependant.status, (*RUNNING_OR_SUCCEEDED, TaskStatus.CANCELLED))
    is_waited_for = (
        select(Dependency.task_pk)
        .join(dependant, dependant.pk == Dependency.task_pk)
        .where(Dependency.depends_on_pk == Task.pk, waits)
        .limit(constant(1))
        .scalar_subquery()
        .is_not(None)
    )
    is_past_dependencies = Task.unmet_dependencies == constant(0)
    is_stuck = ((Task.status != constant(gates.AT_GATE)) | is_past_dependencies) & (
        (Task.status != constant(TaskStatus.CANCELLED)) | is_waited_for
    )
    stopped = _TASKS.where(one_of(Task.status, _STOPPED), among(Task.plan_id, plan_ids))
    return stopped.where(sealed(is_stuck))


@query(_StoppedTask)
def _tasks_by_key(pks: Collection[int]) -> Executable:
    return _TASKS.where(among(Task.pk, pks))


def in_plans(tx: Transaction, plan_ids: list[str]) -> list[Need]:
    """Gates, open questions, blocked and failed tasks, and cancelled ones that others wait for."""
    asked = {each.task_pk: each.text for each in questions.open_in_plans.all(tx, plan_ids)}
    tasks = {*_stopped_tasks.all(tx, plan_ids), *_tasks_by_key.all(tx, asked)}
    rank_of_plan = {id: rank for rank, id in enumerate(plan_ids)}

    def order(task: _StoppedTask) -> tuple[int, int, int]:
        return rank_of_plan[task.plan_id], _LISTING_ORDER.index(task.status), task.pk

    return [_need(task, asked.get(task.pk)) for task in sorted(tasks, key=order)]


def _need(task: _StoppedTask, question: str | None) -> Need:
    if question is not None:
        return Need(task.plan_id, task.id, "question", question)
    if task.status == gates.AT_GATE:
        return Need(task.plan_id, task.id, "approval", task.description)
    return Need(task.plan_id, task.id, str(task.status), task.reason or task.description)
