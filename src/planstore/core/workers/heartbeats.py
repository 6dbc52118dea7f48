"""Heartbeats, the end of workers, and the reaper that ends the silent ones."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from sqlalchemy import bindparam, exists, select, update

from planstore.core import event_log, lookups
from planstore.core.claiming import endings, fence
from planstore.db.database import Database, Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import WorkerLost
from planstore.models import Claim, Session, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import DEFAULT_STALE_AFTER
from planstore.records import EventKind

DEFAULT_MAX_RECLAIMS = 5

#: A session with no live worker is ended after this many stale periods of silence.
_SESSION_PERIODS = 3
_SLOW_CALL = 0.1

#: Says, from the time and a worker's stale period, that the worker has had no chance to beat.
Excuse = Callable[[datetime, timedelta], bool]

WORKER_IS_LIVE = Worker.ended_at.is_(None)
SESSION_IS_LIVE = Session.ended_at.is_(None)

_BEAT = (
    update(Worker)
    .where(Worker.id == bindparam("worker"), WORKER_IS_LIVE)
    .returning(Worker.id, Worker.session_id, Worker.provider)
)
_BEAT_SESSION = update(Session).where(Session.id == bindparam("session"), SESSION_IS_LIVE)
_END = (
    update(Worker)
    .where(among(Worker.id, "ids"), WORKER_IS_LIVE)
    .returning(Worker.id, Worker.session_id, Worker.provider)
)
_HELD = (
    fence.CLAIMS.where(among(Claim.worker_id, "ids"), IS_LIVE)
    .order_by(Claim.pk)
    .with_for_update(key_share=True, of=Claim)
)
_LIVE_WORKERS = select(Worker.id, Worker.last_heartbeat, Worker.stale_after).where(WORKER_IS_LIVE)
# A locked worker is in the middle of a call, so it is not silent.
_LOCK_SUSPECTS = _LIVE_WORKERS.where(among(Worker.id, "ids")).with_for_update(
    key_share=True, skip_locked=True
)
_LIVE_CLAIMS = select(Claim.pk, Claim.worker_id).where(among(Claim.worker_id, "ids"), IS_LIVE)
_LOCK_FREE_CLAIMS = _LIVE_CLAIMS.with_for_update(key_share=True, skip_locked=True)
_SILENT_SESSIONS = select(Session.id).where(
    SESSION_IS_LIVE,
    Session.last_heartbeat < bindparam("cutoff"),
    ~exists().where(
        Worker.session_id == Session.id,
        WORKER_IS_LIVE | (Worker.last_heartbeat >= bindparam("cutoff")),
    ),
)
_END_SILENT_SESSIONS = update(Session).where(
    among(Session.id, _SILENT_SESSIONS.with_for_update(key_share=True, skip_locked=True))
)


def beat(tx: Transaction, worker_id: str, **changes: object) -> AnyRow:
    """Lock a live worker and note that it is alive, or raise `WorkerLost`."""
    worker = tx.first(_BEAT, worker=worker_id, last_heartbeat=tx.now, **changes)
    if worker is None:
        lookups.live_worker(tx, worker_id)
        raise WorkerLost(f"worker {worker_id!r} is not registered yet")
    return worker


def beat_again_if_slow(tx: Transaction, worker_id: str) -> None:
    """After a wait for a lock, the call's own time would be stale as soon as it was stored."""
    if tx.age > _SLOW_CALL:
        tx.first(_BEAT, worker=worker_id, last_heartbeat=tx.read_clock())


def beat_session(tx: Transaction, session_id: str) -> bool:
    """Lock a session and note that it is alive. False if it is not."""
    return bool(tx.run(_BEAT_SESSION, session=session_id, last_heartbeat=tx.now).rowcount)


def end_workers(
    tx: Transaction,
    ids: Sequence[str],
    reason: str,
    *,
    crashed: bool = False,
    actor: str | None = None,
    max_reclaims: int | None = None,
) -> int:
    """End those of the workers that are live. Returns how many tasks they gave back."""
    if not ids:
        return 0
    ended = tx.all(_END, ids=ids, ended_at=tx.now, crashed=crashed, assigned_task_pk=None)
    claims = tx.all(_HELD, ids=ids)
    endings.take_back(tx, claims, reason, max_reclaims=max_reclaims)
    kind = EventKind.WORKER_CRASHED if crashed else EventKind.WORKER_TERMINATED
    for worker in sorted(ended):
        payload = {"worker_id": worker.id, "provider": worker.provider, "reason": reason}
        event_log.write(tx, event_log.entry(tx, kind, event_log.SERVICE, actor, payload))
    return len(claims)


def reap(
    database: Database,
    stale_after: timedelta | None,
    max_reclaims: int,
    excused: Excuse = lambda now, period: False,
) -> int:
    """End silent workers and sessions. Returns how many tasks were taken back."""

    def silent(tx: Transaction, workers: Sequence[AnyRow]) -> list[str]:
        periods = ((w, w.stale_after if stale_after is None else stale_after) for w in workers)
        return [
            worker.id
            for worker, period in periods
            if tx.now - worker.last_heartbeat > period and not excused(tx.now, period)
        ]

    def silent_sessions_cutoff(tx: Transaction) -> datetime:
        period = timedelta(seconds=DEFAULT_STALE_AFTER) if stale_after is None else stale_after
        if excused(tx.now, period):
            return datetime.min.replace(tzinfo=tx.now.tzinfo)
        return tx.now - _SESSION_PERIODS * period

    # Most passes find nothing, and should not queue for the write lock to learn that.
    with database.read() as tx:
        suspects = silent(tx, tx.all(_LIVE_WORKERS))
        if not suspects and not tx.first(_SILENT_SESSIONS, cutoff=silent_sessions_cutoff(tx)):
            return 0
    with database.write() as tx:
        victims = _not_in_a_call(tx, silent(tx, tx.all(_LOCK_SUSPECTS, ids=suspects)))
        taken = end_workers(
            tx, victims, endings.STALE_HEARTBEAT, crashed=True, max_reclaims=max_reclaims
        )
        tx.run(_END_SILENT_SESSIONS, cutoff=silent_sessions_cutoff(tx), ended_at=tx.now)
        return taken


def _not_in_a_call(tx: Transaction, ids: list[str]) -> list[str]:
    """The workers whose claims we can lock at once. Waiting for one would stop all reaping."""
    locked = set(tx.scalars(_LOCK_FREE_CLAIMS, ids=ids))
    busy = {claim.worker_id for claim in tx.all(_LIVE_CLAIMS, ids=ids) if claim.pk not in locked}
    return [id for id in ids if id not in busy]
