"""Sessions and workers: how they begin and end, and how callers see them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, func, null, select, update

from planstore import records
from planstore.core import event_log, locks, lookups
from planstore.core.claims import endings, fence
from planstore.core.claims.endings import Ending, Reason
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import DEFAULT_MAX_RECLAIMS
from planstore.core.event_log import Entry
from planstore.core.lookups import WorkerRow
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.core.workers import heartbeats
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState, SessionNotFound
from planstore.models import Claim, Session, Task, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import LEASE_ROLE, SESSION_IS_LIVE, WORKER_IS_LIVE
from planstore.records import EventKind, WorkerStatus

_IS_LEASED = Session.role == constant(LEASE_ROLE)
_SESSIONS = select(*columns_of(records.Session, Session)).order_by(Session.started_at, Session.id)
_WORKERS = (
    select(*columns_of(records.Worker, Worker, Session, tasks=null(), is_leased=_IS_LEASED))
    .join_from(Worker, Session)
    .order_by(Worker.started_at, Worker.id)
)
_IS_RUNNING = WORKER_IS_LIVE & (Worker.status == constant(WorkerStatus.RUNNING))


class _WorkersTask(NamedTuple):
    worker_id: str
    task: records.Task


@query(records.Session)
def get_session(id: str) -> Executable:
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
def _workers_with_tasks() -> Executable:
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


def get_worker(tx: Transaction, id: str) -> records.Worker:
    """One worker."""
    return _with_tasks(tx, _find_worker.all(tx, lookups.worker(tx, id).id))[0]


def list_workers(tx: Transaction, *, live: bool) -> list[records.Worker]:
    """Every worker, or only the live ones, oldest first."""
    return _with_tasks(tx, (_live_workers if live else _all_workers).all(tx))


def running_workers(tx: Transaction) -> list[records.Worker]:
    """The workers that have a task, oldest first."""
    return _with_tasks(tx, _workers_with_tasks.all(tx))


def _with_tasks(tx: Transaction, found: list[records.Worker]) -> list[records.Worker]:
    tasks = defaultdict(list)
    if ids := [each.id for each in found if each.status == WorkerStatus.RUNNING]:
        for row in (*_claimed_tasks.all(tx, ids), *_assigned_tasks.all(tx, ids)):
            tasks[row.worker_id].append(row.task)
    return [replace(each, tasks=tuple(tasks[each.id])) for each in found]


class NewSession(NamedTuple):
    """What a caller says of a session."""

    role: str
    host: str | None
    pid: int | None
    pid_start_time: str | None = None


class NewWorker(NamedTuple):
    """What a caller says of a worker."""

    provider: str
    capabilities: list[str]
    stale_after: timedelta
    model: str | None = None
    native_fanout: bool = False
    pid: int | None = None
    pid_start_time: str | None = None
    machine: str | None = None


@query(str)
def _lock_workers_of(session_id: str) -> Executable:
    live = select(Worker.id).where(Worker.session_id == session_id, WORKER_IS_LIVE)
    return live.order_by(Worker.id).with_for_update(key_share=True)


@command
def _end_session(id: str, now: datetime) -> Executable:
    return update(Session).where(Session.id == id, SESSION_IS_LIVE).values(ended_at=now)


@query(WorkerRow)
def _end_workers(ids: Collection[str], crashed: bool, now: datetime) -> Executable:
    return (
        update(Worker)
        .where(among(Worker.id, ids), WORKER_IS_LIVE)
        .values(ended_at=now, crashed=crashed, assigned_task_pk=None)
        .returning(*columns_of(WorkerRow, Worker))
    )


@query(ClaimRow)
def _lock_claims_of(worker_ids: Collection[str]) -> Executable:
    return fence.LOCKED_CLAIMS.where(among(Claim.worker_id, worker_ids), IS_LIVE)


@query(str)
def _holder_of(task_pk: int) -> Executable:
    return select(Claim.worker_id).where(Claim.task_pk == task_pk, IS_LIVE)


def create_session(tx: Transaction, new: NewSession, id: str | None = None) -> records.Session:
    """Register a process."""
    if id is not None and get_session.first(tx, id):
        raise InvalidState(f"there is already a session {id!r}; leave the id out")
    id = id or tx.new_id()
    tx.insert(Session, [new._asdict() | {"id": id, "started_at": tx.now, "last_heartbeat": tx.now}])
    return get_session.one(tx, id)


def beat_live_session(tx: Transaction, id: str) -> None:
    """Lock and beat a session, or say why not."""
    if not heartbeats.beat_session.count(tx, id, tx.now):
        _refuse_unknown_session(tx, id)
        raise InvalidState(f"session {id!r} has ended; create a new one")


def close_session(tx: Transaction, id: str) -> None:
    """End a session and its workers."""
    _refuse_unknown_session(tx, id)
    _lock_workers_of.send(tx, id)
    _end_session(tx, id, tx.now)
    # Asked again, since a worker may have joined before we had the session's lock.
    end_workers(tx, _lock_workers_of.all(tx, id), endings.LEFT, "session_closed", actor=id)


def create_worker(tx: Transaction, session_id: str, new: NewWorker) -> records.Worker:
    """Register a worker in a live session."""
    locks.provider_for_new_worker(tx, new.provider)
    beat_live_session(tx, session_id)
    id = tx.new_id()
    row = {"id": id, "session_id": session_id, "started_at": tx.now, "last_heartbeat": tx.now}
    tx.insert(Worker, [new._asdict() | row])
    payload = {"worker_id": id, "provider": new.provider}
    event_log.write(tx, Entry(EventKind.WORKER_STARTED, event_log.SERVICE, session_id, payload))
    return get_worker(tx, id)


def show_as_running(tx: Transaction, worker_id: str, plan_id: str, task_id: str) -> None:
    """Assign a task to a worker, unless its claim already shows that."""
    task = lookups.task(tx, plan_id, task_id)
    is_holder = _holder_of.first(tx, task.pk) == worker_id
    heartbeats.send_beat(tx, worker_id, assigned_task_pk=None if is_holder else task.pk).worker()


def end_workers(
    tx: Transaction,
    ids: Collection[str],
    ending: Ending,
    reason: str,
    *,
    crashed: bool = False,
    actor: str | None = None,
    max_reclaims: int = DEFAULT_MAX_RECLAIMS,
) -> int:
    """End those of the workers that are live. Returns how many tasks they gave back."""
    if not ids:
        return 0
    crashed = crashed or ending is endings.REAPED
    ended = _end_workers.send(tx, ids, crashed, tx.now)
    claims = _lock_claims_of.all(tx, ids)
    endings.end(tx, claims, ending, Reason(reason), max_reclaims=max_reclaims)
    kind = EventKind.WORKER_CRASHED if crashed else EventKind.WORKER_TERMINATED
    for worker in sorted(ended.all()):
        payload = {"worker_id": worker.id, "provider": worker.provider, "reason": reason}
        event_log.write(tx, Entry(kind, event_log.SERVICE, actor, payload))
    return len(claims)


def _refuse_unknown_session(tx: Transaction, id: str) -> None:
    if not get_session.first(tx, id):
        raise SessionNotFound(f"no session has the id {id!r}; see sessions.list()")
