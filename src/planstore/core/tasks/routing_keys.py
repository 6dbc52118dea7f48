"""Keeps each task's `routing`, so that a claim passes over a whole kind of task in one step.

It is a digest of who may take the task. For `different_from`, that is known only once the task's
dependencies are met, so the providers that it excludes are found then and stored with it.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import CTE, Executable, select, union_all, update
from sqlalchemy.orm import aliased

from planstore.core.tasks import milestones
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Dependency, Task, TaskOrigin, Worker
from planstore.models.tasks import UNROUTED
from planstore.records import ClaimOutcome, TaskSpec, TaskStatus

#: A milestone is in its plan's queue for a moment, within the transaction that settles it.
_OF_MILESTONES = "milestone"
_DIGEST_LENGTH = 32


class RoutedTask(NamedTuple):
    """A task's routing, with all that it is made from."""

    pk: int
    id: str
    plan_id: str
    requires: tuple[str, ...]
    providers: tuple[str, ...]
    different_from: tuple[str, ...]
    milestone: bool
    unmet_dependencies: int
    excluded_providers: tuple[str, ...]
    routing: str


class _Author(NamedTuple):
    """A provider that completed a task, or some of the work that the task stands for."""

    task_id: str
    provider: str | None


TASKS = select(*columns_of(RoutedTask, Task))


@query(RoutedTask)
def _tasks_by_key(pks: Collection[int]) -> Executable:
    return TASKS.where(among(Task.pk, pks))


def _work_of(plan_id: str, ids: Collection[str]) -> CTE:
    """Each named task, with the tasks behind it if it is a milestone or was decomposed."""

    def columns(task: type[Task]) -> list[Any]:
        return [task.pk, task.id, task.status, milestones.is_reached(task).label("is_reached")]

    named = select(Task.id.label("named_id"), *columns(Task))
    work = named.where(Task.plan_id == plan_id, among(Task.id, ids)).cte("work", recursive=True)
    behind_milestone = select(Dependency.depends_on_pk).where(
        Dependency.task_pk == work.c.pk, work.c.is_reached
    )
    parts = select(Task.pk).where(
        Task.parent_task_id == work.c.id,
        Task.plan_id == plan_id,
        Task.origin == constant(TaskOrigin.DECOMPOSE),
        work.c.status == constant(TaskStatus.DECOMPOSED),
    )
    behind = union_all(behind_milestone.correlate(work), parts.correlate(work))
    task = aliased(Task, name="behind")
    further = select(work.c.named_id, *columns(task))
    return work.union(further.join_from(work, task, among(task.pk, behind)))


@query(_Author, replan=True)
def _authors_of(plan_id: str, ids: Collection[str]) -> Executable:
    work = _work_of(plan_id, ids)
    last_completer = (
        select(Claim.worker_id)
        .where(Claim.task_pk == work.c.pk, Claim.outcome == constant(ClaimOutcome.COMPLETED))
        .order_by(Claim.attempt.desc())
        .limit(constant(1))
        .correlate(work)
    )
    provider = select(Worker.provider).where(Worker.id == last_completer.scalar_subquery())
    columns = columns_of(_Author, task_id=work.c.named_id, provider=provider.scalar_subquery())
    return select(*columns).where(work.c.status == constant(TaskStatus.DONE)).distinct()


@command
def _store(task_pk: int, excluded: Sequence[str], routing: str) -> Executable:
    task = update(Task).where(Task.pk == task_pk)
    return task.values(excluded_providers=excluded, routing=routing)


def key(task: TaskSpec | RoutedTask, excluded_providers: Iterable[str]) -> str:
    """The `routing` of a task."""
    if task.milestone:
        return _OF_MILESTONES
    if not (task.requires or task.providers or task.different_from):
        return UNROUTED
    conditions = [sorted(names) for names in (task.requires, task.providers, excluded_providers)]
    return hashlib.sha256(json.dumps(conditions).encode()).hexdigest()[:_DIGEST_LENGTH]


def refresh(tx: Transaction, pks: Collection[int]) -> None:
    """Work out again whom these locked tasks exclude, and their routing."""
    if pks:
        with _store.many(tx) as store:
            for task in corrections(tx, _tasks_by_key.all(tx, pks)):
                store(task.pk, task.excluded_providers, task.routing)


def corrections(tx: Transaction, tasks: Collection[RoutedTask]) -> list[RoutedTask]:
    """Those of the tasks whose exclusions or routing are wrong, with the right ones."""
    authors = _authors_by_task(tx, [task for task in tasks if not task.unmet_dependencies])
    corrected = []
    for task in tasks:
        named = () if task.unmet_dependencies else task.different_from
        excluded = {provider for id in named for provider in authors[task.plan_id, id]}
        right = task._replace(
            excluded_providers=tuple(sorted(excluded)), routing=key(task, excluded)
        )
        if right != task:
            corrected.append(right)
    return corrected


def _authors_by_task(
    tx: Transaction, tasks: Iterable[RoutedTask]
) -> defaultdict[tuple[str, str], list[str]]:
    """By plan and id, the providers that completed the tasks that these must differ from."""
    named_in_plan = defaultdict(set)
    for task in tasks:
        for id in task.different_from:
            named_in_plan[task.plan_id].add(id)
    authors = defaultdict(list)
    for plan_id, ids in named_in_plan.items():
        for author in _authors_of.all(tx, plan_id, ids):
            if author.provider is not None:
                authors[plan_id, author.task_id].append(author.provider)
    return authors
