"""Heartbeats: how workers and sessions say that they are alive."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, select, update

from planstore.core import lookups
from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.db import schema
from planstore.db.database import Database
from planstore.db.sql import among
from planstore.db.statements import Pending, columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import WorkerLost
from planstore.models import Session, Worker
from planstore.models.workers import SESSION_IS_LIVE, WORKER_IS_LIVE

_SLOW_CALL = 0.1


class LiveWorker(NamedTuple):
    """A worker that has not ended."""

    id: str
    session_id: str
    provider: str
    capabilities: tuple[str, ...]
    native_fanout: bool
    last_heartbeat: datetime
    stale_after: timedelta


class WorkerChanges(TypedDict, total=False):
    """The columns that can be set with a beat."""

    assigned_task_pk: int | None
    pid: int | None
    pid_start_time: str | None


LIVE_WORKERS = select(*columns_of(LiveWorker, Worker)).where(WORKER_IS_LIVE)


class _Beaten(NamedTuple):
    worker: LiveWorker
    #: It comes with the beat, so that checking it costs a claim no statement.
    revision: str | None


@query(_Beaten)
def _beat(worker_id: str, now: datetime, **changes: Unpack[WorkerChanges]) -> Executable:
    live = update(Worker).where(Worker.id == worker_id, WORKER_IS_LIVE)
    worker, revision = columns_of(LiveWorker, Worker), schema.REVISION.scalar_subquery()
    columns = columns_of(_Beaten, worker=worker, revision=revision)
    return live.values(last_heartbeat=now).returning(*columns)


@query(LiveWorker)
def all_live() -> Executable:
    """Every worker that has not ended."""
    return LIVE_WORKERS


@query(LiveWorker)
def _live_workers(ids: Collection[str]) -> Executable:
    return LIVE_WORKERS.where(among(Worker.id, ids))


@command
def _beat_unless_in_a_call(ids: Collection[str], now: datetime) -> Executable:
    live = select(Worker.id).where(among(Worker.id, ids), WORKER_IS_LIVE)
    unlocked = live.with_for_update(key_share=True, skip_locked=True)
    return update(Worker).where(among(Worker.id, unlocked)).values(last_heartbeat=now)


@command
def beat_session(session_id: str, now: datetime) -> Executable:
    """Lock a session and note that it is alive. It changes no row if the session has ended."""
    live = update(Session).where(Session.id == session_id, SESSION_IS_LIVE)
    return live.values(last_heartbeat=now)


@command
def _beat_session_unless_locked(session_id: str, now: datetime) -> Executable:
    """Whoever has its lock is beating it, or is closing it and may be waiting for our worker."""
    live = select(Session.id).where(Session.id == session_id, SESSION_IS_LIVE)
    unlocked = live.with_for_update(key_share=True, skip_locked=True)
    return update(Session).where(among(Session.id, unlocked)).values(last_heartbeat=now)


class Beat(NamedTuple):
    """A beat that has been sent."""

    tx: Transaction
    worker_id: str
    reply: Pending[_Beaten]

    def worker(self, *, to_claim: bool = False) -> LiveWorker:
        """The worker, which is now locked, or `WorkerLost`.

        It may not go on `to_claim` in a store that has been migrated, whose rules may be new.
        """
        if (beaten := self.reply.first()) is None:
            lookups.worker(self.tx, self.worker_id)
            raise WorkerLost(
                f"worker {self.worker_id!r} has ended and its claims are gone; register a new one"
            )
        if to_claim:
            schema.refuse_if_changed(self.tx.backend, beaten.revision)
        return beaten.worker


def send_beat(tx: Transaction, worker_id: str, **changes: Unpack[WorkerChanges]) -> Beat:
    """Note that a worker is alive. The caller must ask for the `worker` before it commits."""
    return Beat(tx, worker_id, _beat.send(tx, worker_id, tx.now, **changes))


def beat_with_session(
    tx: Transaction, worker_id: str, **changes: Unpack[WorkerChanges]
) -> LiveWorker:
    """Note that a worker and its session are alive, or raise `WorkerLost`."""
    worker = send_beat(tx, worker_id, **changes).worker()
    _beat_session_unless_locked(tx, worker.session_id, tx.now)
    beat_again_if_slow(tx, worker_id)
    return worker


def beat_for_claim(tx: Transaction, claim: ClaimRow) -> LiveWorker:
    """Note that a live claim's worker is alive, or raise `ClaimLost`."""
    try:
        return beat_with_session(tx, claim.worker_id)
    except WorkerLost:
        fence.read(tx, claim.token)  # The worker has just ended, and so has the claim.
        raise


def beat_again_if_slow(tx: Transaction, worker_id: str) -> None:
    """After a wait for a lock, the call's own time would be stale as soon as it was stored."""
    if tx.age > _SLOW_CALL:
        _beat.send(tx, worker_id, tx.read_clock())


def keep_alive(database: Database, worker_ids: Collection[str]) -> set[str]:
    """Beat for those of the workers that nothing else has beaten for lately. Returns the live."""
    with database.read() as tx:
        live = _live_workers.all(tx, worker_ids)
        due = [each.id for each in live if tx.now - each.last_heartbeat > each.stale_after / 3]
    if due:
        with database.write(durable=False) as tx:
            _beat_unless_in_a_call(tx, due, tx.now)
    return {worker.id for worker in live}
