"""Keeps each task's `routing`, so that a claim passes over a whole kind of task in one step.

It is a digest of who may take the task. For `different_from`, that is known only once the task's
dependencies are met, so the providers that it excludes are found then and stored with it. A task
that was sent back also excludes its reviewer's provider.

A path that many tasks need makes a kind too, since they all wait while it is taken. Its digest
follows the first. That part is only a hint, which is given to tasks that are added together.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, func, select, update

from planstore.core.tasks import milestones
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Task, Worker
from planstore.models.tasks import UNROUTED
from planstore.records import ClaimOutcome, TaskSpec, TaskStatus

#: A milestone is in its plan's queue for a moment, within the transaction that settles it.
_OF_MILESTONES = "milestone"
_DIGEST_LENGTH = 32
_BEFORE_PATH = "+"
#: A claim looks at each routing, so only a path of this many, and of this share of the plan,
#: gets its own.
_FEWEST_SHARING, _LEAST_SHARE = 16, 0.05


class RoutedTask(NamedTuple):
    """A task's routing, with all that it is made from."""

    pk: int
    id: str
    plan_id: str
    requires: tuple[str, ...]
    providers: tuple[str, ...]
    different_from: tuple[str, ...]
    milestone: bool
    resources: tuple[str, ...]
    reviewer_providers: tuple[str, ...]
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


def _named(plan_id: str, ids: Collection[str]) -> ColumnElement[bool]:
    return (Task.plan_id == plan_id) & among(Task.id, ids)


@query(int, replan=True)
def work_to_differ_from(plan_id: str, different_from: Collection[str]) -> Executable:
    """The named tasks, and those behind the ones that are milestones or were decomposed."""
    named = _named(plan_id, different_from)
    return select(milestones.work_behind(plan_id, named, milestones.stands_for_others).c.pk)


@query(_Author, replan=True)
def _authors_of(plan_id: str, ids: Collection[str]) -> Executable:
    named = _named(plan_id, ids)
    work = milestones.work_behind(plan_id, named, milestones.is_reached, named_id=Task.id)
    last_completer = (
        select(Claim.worker_id)
        .where(Claim.task_pk == work.c.pk, Claim.outcome == constant(ClaimOutcome.COMPLETED))
        .where(Claim.attempt > func.coalesce(work.c.attempts_before_reopening, constant(0)))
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


@command
def _store_reviewer_providers(pks: Collection[int], providers: Sequence[str]) -> Executable:
    return update(Task).where(among(Task.pk, pks)).values(reviewer_providers=providers)


def set_reviewer_providers(tx: Transaction, pks: Collection[int], providers: Iterable[str]) -> None:
    """Keep locked tasks from these providers, in place of any earlier reviewers'."""
    if pks:
        _store_reviewer_providers(tx, pks, sorted(providers))
        refresh(tx, pks)


@query(int)
def _size_of_plan(plan_id: str, at_most: int) -> Executable:
    some = select(Task.id).where(Task.plan_id == plan_id).order_by(Task.id).limit(at_most)
    return select(func.count()).select_from(some.subquery())


def keys_of_new(tx: Transaction, plan_id: str, specs: Collection[TaskSpec]) -> dict[str, str]:
    """The `routing` of each task that is to be added, until `refresh` finds whom it excludes."""
    counts = Counter(path for spec in specs for path in spec.resources)
    size, most = len(specs), max(counts.values(), default=0)
    if most >= _FEWEST_SHARING:
        size += _size_of_plan.one(tx, plan_id, round(most / _LEAST_SHARE))
    fewest = max(_FEWEST_SHARING, size * _LEAST_SHARE)

    def most_shared(spec: TaskSpec) -> str | None:
        shared = (path for path in spec.resources if counts[path] >= fewest)
        return max(shared, key=counts.__getitem__, default=None)

    return {spec.id: _key(spec, (), most_shared(spec)) for spec in specs}


def without_path(routing: str) -> str:
    """The part that is the same for all tasks that the same workers may take."""
    return routing.partition(_BEFORE_PATH)[0]


def shared_path(routing: str, paths: Iterable[str]) -> str | None:
    """That one of a task's paths which every task of its routing needs, if there is one."""
    digest = routing.partition(_BEFORE_PATH)[2]
    return next((path for path in paths if _digest(path) == digest), None) if digest else None


def _key(task: TaskSpec | RoutedTask, excluded_providers: Collection[str], path: str | None) -> str:
    if task.milestone:
        return _OF_MILESTONES
    key = UNROUTED
    if task.requires or task.providers or task.different_from or excluded_providers:
        key = _digest(
            [sorted(each) for each in (task.requires, task.providers, excluded_providers)]
        )
    return key if path is None else key + _BEFORE_PATH + _digest(path)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:_DIGEST_LENGTH]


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
        excluded.update(task.reviewer_providers)
        right = task._replace(
            excluded_providers=tuple(sorted(excluded)),
            routing=_key(task, excluded, shared_path(task.routing, task.resources)),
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
