"""Sessions and workers as callers see them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Executable, func, null, select

from planstore import records
from planstore.core import lookups
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Session, Task, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import SESSION_IS_LIVE, WORKER_IS_LIVE
from planstore.records import WorkerStatus

_SESSIONS = select(*columns_of(records.Session, Session)).order_by(Session.started_at, Session.id)
_WORKERS = (
    select(*columns_of(records.Worker, Worker, Session, tasks=null()))
    .join_from(Worker, Session)
    .order_by(Worker.started_at, Worker.id)
)
_IS_RUNNING = WORKER_IS_LIVE & (Worker.status == constant(WorkerStatus.RUNNING))


class _WorkersTask(NamedTuple):
    worker_id: str
    task: records.Task


@query(records.Session)
def session(id: str) -> Executable:
    """One session."""
    return _SESSIONS.where(Session.id == id)


@query(records.Session)
def all_sessions() -> Executable:
    """Every session, oldest first."""
    return _SESSIONS


@query(records.Session)
def live_sessions() -> Executable:
    """The live sessions, oldest first."""
    return _SESSIONS.where(SESSION_IS_LIVE)


@query(int)
def count_running() -> Executable:
    """How many workers have a task."""
    return select(func.count()).select_from(Worker).where(_IS_RUNNING)


@query(records.Worker)
def _find_worker(id: str) -> Executable:
    return _WORKERS.where(Worker.id == id)


@query(records.Worker)
def _all_workers() -> Executable:
    return _WORKERS


@query(records.Worker)
def _live_workers() -> Executable:
    return _WORKERS.where(WORKER_IS_LIVE)


@query(records.Worker)
def _running_workers() -> Executable:
    return _WORKERS.where(_IS_RUNNING)


@query(_WorkersTask)
def _claimed_tasks(worker_ids: Collection[str]) -> Executable:
    tasks = select(*columns_of(_WorkersTask, Claim, task=TASK_COLUMNS)).join_from(Claim, Task)
    return tasks.where(among(Claim.worker_id, worker_ids), IS_LIVE).order_by(Claim.pk)


@query(_WorkersTask)
def _assigned_tasks(worker_ids: Collection[str]) -> Executable:
    return (
        select(*columns_of(_WorkersTask, worker_id=Worker.id, task=TASK_COLUMNS))
        .join_from(Worker, Task, Task.pk == Worker.assigned_task_pk)
        .where(among(Worker.id, worker_ids))
    )


def worker(tx: Transaction, id: str) -> records.Worker:
    """One worker."""
    return _with_tasks(tx, _find_worker.all(tx, lookups.worker(tx, id).id))[0]


def workers(tx: Transaction, *, live: bool) -> list[records.Worker]:
    """Every worker, or only the live ones, oldest first."""
    return _with_tasks(tx, (_live_workers if live else _all_workers).all(tx))


def running(tx: Transaction) -> list[records.Worker]:
    """The workers that have a task, oldest first."""
    return _with_tasks(tx, _running_workers.all(tx))


def _with_tasks(tx: Transaction, found: list[records.Worker]) -> list[records.Worker]:
    tasks = defaultdict(list)
    if ids := [each.id for each in found if each.status == WorkerStatus.RUNNING]:
        for row in (*_claimed_tasks.all(tx, ids), *_assigned_tasks.all(tx, ids)):
            tasks[row.worker_id].append(row.task)
    return [replace(each, tasks=tuple(tasks[each.id])) for each in found]
