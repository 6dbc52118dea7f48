"""The reaper, which ends silent workers and overdue claims, and takes back their tasks."""

import threading
from collections import deque
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, exists, func, insert, select, true, update

from planstore.core.claims import endings, fence, revocation
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import DEFAULT_MAX_RECLAIMS
from planstore.core.spend import usage_reports
from planstore.core.workers import heartbeats, leases, registry
from planstore.core.workers.heartbeats import LIVE_WORKERS, LiveWorker
from planstore.db.database import Database
from planstore.db.sql import AnySelect, among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import AgentProcess, Claim, Session, Worker
from planstore.models.claims import HAS_DEADLINE, IS_LIVE
from planstore.models.workers import DEFAULT_STALE_AFTER, SESSION_IS_LIVE, WORKER_IS_LIVE

#: A session with no live worker is ended after this many stale periods of silence.
_SESSION_PERIODS = 3
_NEVER = datetime.min.replace(tzinfo=UTC)
_SHORTEST_STALL = timedelta(milliseconds=10)
#: How long a loop may need, after an outage, to report the work that it finished in time.
_TIME_TO_REPORT = timedelta(seconds=3)


class _LiveClaim(NamedTuple):
    pk: int
    worker_id: str


class _Stall(NamedTuple):
    ended_at: datetime
    length: timedelta


class Stalls:
    """The times when a reaper could not run, because of sleep, a lock or an outage.

    Whatever stalled it has probably stalled the workers too, so they get one stale period to beat.
    """

    def __init__(self, now: datetime, interval: float) -> None:
        self._last_ran = now
        self._interval = timedelta(seconds=interval)
        self._stalls: list[_Stall] = []
        self._recent_runs: deque[datetime] = deque()
        self._noting = threading.Lock()
        #: A time when the store could be reached, long enough ago for loops to have reported.
        self.reports_due_by = _NEVER

    def note_run(self, now: datetime) -> None:
        """The reaper is running. If it is late, a stall has just ended."""
        with self._noting:
            if (late := now - self._last_ran - self._interval) > _SHORTEST_STALL:
                # Only a longer stall can excuse a worker that this new one does not.
                longer = [stall for stall in self._stalls if stall.length > late]
                self._stalls = [*longer, _Stall(now, late)]
            self._last_ran = now
            while self._recent_runs and now - self._recent_runs[0] >= _TIME_TO_REPORT:
                self.reports_due_by = self._recent_runs.popleft()
            self._recent_runs.append(now)

    def excuse(self, now: datetime, stale_after: timedelta) -> bool:
        """Whether a stall that is long for such a worker has ended within its stale period."""
        return any(
            stall.length > stale_after / 2 and now - stall.ended_at <= stale_after
            for stall in self._stalls
        )


@query(LiveWorker)
def lock_workers_not_in_a_call(ids: Collection[str]) -> Executable:
    """Lock those of the live workers that nobody else has locked."""
    suspects = LIVE_WORKERS.where(among(Worker.id, ids))
    return suspects.with_for_update(key_share=True, skip_locked=True)


def _live_claims(worker_ids: Collection[str]) -> AnySelect:
    return select(*columns_of(_LiveClaim, Claim)).where(among(Claim.worker_id, worker_ids), IS_LIVE)


_find_live_claims = query(_LiveClaim)(_live_claims)


@query(_LiveClaim)
def _lock_claims_not_in_a_call(worker_ids: Collection[str]) -> Executable:
    return _live_claims(worker_ids).with_for_update(key_share=True, skip_locked=True)


@query(datetime)
def _first_deadline() -> Executable:
    return select(Claim.deadline).where(HAS_DEADLINE).order_by(Claim.deadline).limit(constant(1))


@query(ClaimRow, replan=True)
def _lock_overdue_claims_not_in_a_call(now: datetime, reports_due_by: datetime) -> Executable:
    """A loop keeps its own deadlines, so its claims are ended only if it has failed to."""
    is_unattended = Claim.retry_policy.is_(None) | (Claim.deadline < reports_due_by)
    overdue = select(Claim.pk).where(HAS_DEADLINE, Claim.deadline < now, is_unattended)
    unlocked = overdue.with_for_update(key_share=True, skip_locked=True).correlate(None)
    return fence.CLAIMS.where(among(Claim.pk, unlocked)).order_by(Claim.pk)


@command
def track_supervisors(worker_ids: Collection[str]) -> Executable:
    """Before silent workers are ended. If one is killed later, recovery must find its programs."""
    last = select(func.max(Claim.pk)).where(Claim.worker_id == Worker.id).correlate(Worker)
    claim_pk = last.scalar_subquery()
    is_tracked = exists().where(AgentProcess.claim_pk == claim_pk, AgentProcess.pid == Session.pid)
    processes = (
        select(claim_pk, Worker.machine, Session.pid, Session.pid_start_time, true())
        .join_from(Worker, Session)
        .where(among(Worker.id, worker_ids), claim_pk.is_not(None), ~is_tracked)
        .where(Worker.machine.is_not(None), Session.pid_start_time.is_not(None))
    )
    names = ["claim_pk", "machine", "pid", "pid_start_time", "from_exec"]
    return insert(AgentProcess).from_select(names, processes)


def _silent_sessions(cutoff: datetime) -> AnySelect:
    is_recent = WORKER_IS_LIVE | (Worker.last_heartbeat >= cutoff)
    has_recent_worker = exists().where(Worker.session_id == Session.id, is_recent)
    silent = select(Session.id).where(SESSION_IS_LIVE, Session.last_heartbeat < cutoff)
    return silent.where(~has_recent_worker)


_find_silent_sessions = query(str)(_silent_sessions)


@command
def _end_silent_sessions(cutoff: datetime, now: datetime) -> Executable:
    unlocked = _silent_sessions(cutoff).with_for_update(key_share=True, skip_locked=True)
    return update(Session).where(among(Session.id, unlocked)).values(ended_at=now)


def reap(
    database: Database,
    stale_after: timedelta | None = None,
    max_reclaims: int = DEFAULT_MAX_RECLAIMS,
    stalls: Stalls | None = None,
    spared: Collection[str] = (),
) -> int:
    """End overdue claims, and silent workers and sessions. Returns how many tasks came back.

    The workers whose ids are `spared` are not ended, however long they have been silent.
    """
    leases.end_workers_past_their_claim(database)  # First, so that none is taken for crashed.
    if taken := _end_overdue_and_silent(database, stale_after, max_reclaims, stalls, spared):
        leases.end_workers_past_their_claim(database)
    return taken


def _end_overdue_and_silent(
    database: Database,
    stale_after: timedelta | None,
    max_reclaims: int,
    stalls: Stalls | None,
    spared: Collection[str],
) -> int:
    def is_excused(tx: Transaction, period: timedelta) -> bool:
        return stalls is not None and stalls.excuse(tx.now, period)

    def silent(tx: Transaction, workers: Iterable[LiveWorker]) -> list[str]:
        periods = ((w, w.stale_after if stale_after is None else stale_after) for w in workers)
        return [
            worker.id
            for worker, period in periods
            if tx.now - worker.last_heartbeat > period and not is_excused(tx, period)
        ]

    def sessions_cutoff(tx: Transaction) -> datetime:
        period = timedelta(seconds=DEFAULT_STALE_AFTER) if stale_after is None else stale_after
        if is_excused(tx, period):
            return _NEVER
        return tx.now - _SESSION_PERIODS * period

    # Most passes find nothing, and should not queue for the write lock to learn that.
    with database.read() as tx:
        if stalls:
            stalls.note_run(tx.now)
        first_deadline = _first_deadline.send(tx)
        suspects = [id for id in silent(tx, heartbeats.all_live.all(tx)) if id not in spared]
        has_overdue = any(deadline < tx.now for deadline in first_deadline.all())
        if not (suspects or has_overdue or _find_silent_sessions.first(tx, sessions_cutoff(tx))):
            return 0
    with database.write() as tx:
        if stalls:  # Waiting for the lock may have been a stall too.
            stalls.note_run(tx.now)
        due_by = stalls.reports_due_by if stalls else tx.now
        overdue = _lock_overdue_claims_not_in_a_call.all(tx, tx.now, due_by) if has_overdue else []
        revocation.time_out(tx, overdue, max_reclaims)
        dead = without_busy_claims(tx, silent(tx, lock_workers_not_in_a_call.all(tx, suspects)))
        track_supervisors(tx, dead)
        taken = registry.end_workers(
            tx, dead, endings.REAPED, endings.STALE_HEARTBEAT, max_reclaims=max_reclaims
        )
        _end_silent_sessions(tx, sessions_cutoff(tx), tx.now)
    usage_reports.settle_for_dead(database, dead)
    return len(overdue) + taken


def beat_unless_overdue(tx: Transaction, token: str) -> bool:
    """Beat for a live claim, or end it as a reap would, since there may be no reaper."""
    claim = fence.read(tx, token)
    if claim.deadline is None or claim.deadline >= tx.now:
        heartbeats.beat_for_claim(tx, claim)
        return True
    revocation.time_out(tx, [fence.enter(tx, token)])
    return False


def without_busy_claims(tx: Transaction, ids: list[str]) -> list[str]:
    """The workers whose claims we can lock at once. Waiting for one would stop all reaping."""
    locked = set(_lock_claims_not_in_a_call.all(tx, ids))
    busy = {claim.worker_id for claim in _find_live_claims.all(tx, ids) if claim not in locked}
    return [id for id in ids if id not in busy]
