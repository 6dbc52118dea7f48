"""What holds a provider's workers back: a pause, a loop's slowing down, and a limit on claims."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, delete, null, select, update

from planstore.core import event_log, locks, lookups
from planstore.core.claims.holds import of_last_claim
from planstore.core.event_log import Entry
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, ProviderLimit, ProviderPause, Task, Worker
from planstore.models.tasks import IS_SET_BACK
from planstore.models.workers import WORKER_IS_LIVE
from planstore.records import ClaimOutcome, EventKind


class Pause(NamedTuple):
    """A row of `ProviderPause`."""

    provider: str
    until: datetime
    reason: str | None = None
    outage_at: datetime | None = None
    outage_count: int = 0


class SlowedWorker(NamedTuple):
    """A live worker whose loop has slowed down."""

    id: str
    provider: str
    slowed_at: datetime
    slowed_by: str


_PAUSES = select(*columns_of(Pause, ProviderPause))
_IS_SLOWED = WORKER_IS_LIVE & Worker.slowed_at.is_not(None)


@query(Pause)
def pauses_in_force(now: datetime) -> Executable:
    """The pauses that have yet to end."""
    return _PAUSES.where(ProviderPause.until > now)


@query(Pause)
def _pause_of(provider: str) -> Executable:
    return _PAUSES.where(ProviderPause.provider == provider)


@command
def _delete_pause(provider: str) -> Executable:
    return delete(ProviderPause).where(ProviderPause.provider == provider)


@command
def _queue_tasks_that_wait(until: datetime) -> Executable:
    """A task that named a provider waits for its pause. One that named another will do so again."""
    met_outage = of_last_claim(Claim.outcome) == constant(ClaimOutcome.PROVIDER_UNAVAILABLE)
    waiting = select(Task.pk).where(IS_SET_BACK, met_outage).correlate(None)
    unlocked = waiting.where(Task.not_before <= until).with_for_update(
        key_share=True, skip_locked=True
    )
    return update(Task).where(among(Task.pk, unlocked)).values(not_before=null())


@query(str)
def still_slowed(worker_ids: Collection[str]) -> Executable:
    """Those that nobody has sped up, even if they have been reaped."""
    return select(Worker.id).where(among(Worker.id, worker_ids), Worker.slowed_at.is_not(None))


@query(SlowedWorker)
def slowed_workers() -> Executable:
    """The workers whose loops have slowed down."""
    return select(*columns_of(SlowedWorker, Worker)).where(_IS_SLOWED).order_by(Worker.id)


@command
def _mark_slowed(worker_id: str, reason: str, now: datetime) -> Executable:
    worker = update(Worker).where(Worker.id == worker_id, Worker.slowed_at.is_(None))
    return worker.where(WORKER_IS_LIVE).values(slowed_at=now, slowed_by=reason)


@command
def _unmark_slowed(worker_id: str) -> Executable:
    worker = update(Worker).where(Worker.id == worker_id, _IS_SLOWED)
    return worker.values(slowed_at=null(), slowed_by=null())


def lock_pause(tx: Transaction, provider: str) -> Pause | None:
    """A provider's latest pause, over or not."""
    locks.name(tx, f"pause {provider}")
    return _pause_of.first(tx, provider)


def store_pause(tx: Transaction, new: Pause) -> None:
    """Replace a locked pause."""
    _delete_pause(tx, new.provider)
    tx.insert(ProviderPause, [new._asdict()])
    payload = {"provider": new.provider, "until": new.until.isoformat()}
    _log(tx, EventKind.PROVIDER_PAUSED, payload | ({"reason": new.reason} if new.reason else {}))


def pause(tx: Transaction, provider: str, until: datetime | timedelta) -> datetime:
    """Pause a provider at least until then. Returns when its pause now ends."""
    end = tx.now + until if isinstance(until, timedelta) else until
    last = lock_pause(tx, provider)
    if last is None or last.until < end:
        store_pause(tx, Pause(provider, end))
    return pauses(tx).get(provider, end)


def resume(tx: Transaction, provider: str) -> bool:
    """End a provider's pause, and have its slowed loops speed up. False if there was neither."""
    slowed = [worker.id for worker in slowed_workers.all(tx) if worker.provider == provider]
    speed_up(tx, slowed)
    last = lock_pause(tx, provider)
    _delete_pause(tx, provider)
    if last is None or last.until <= tx.now:
        return bool(slowed)
    _queue_tasks_that_wait(tx, last.until)
    _log(tx, EventKind.PROVIDER_RESUMED, {"provider": provider})
    return True


def pauses(tx: Transaction) -> dict[str, datetime]:
    """When each paused provider may go on."""
    return dict(sorted((each.provider, each.until) for each in pauses_in_force.all(tx, tx.now)))


def slow_down(tx: Transaction, worker_id: str, reason: str) -> None:
    """Note that a worker's loop has slowed down."""
    if _mark_slowed.count(tx, worker_id, reason, tx.now):
        provider = lookups.worker(tx, worker_id).provider
        payload = {"worker_id": worker_id, "provider": provider, "reason": reason}
        _log(tx, EventKind.WORKER_SLOWED, payload)


def speed_up(tx: Transaction, worker_ids: Collection[str]) -> None:
    """Undo `slow_down`. A loop that is still slow notices this."""
    for worker_id in worker_ids:
        if _unmark_slowed.count(tx, worker_id):
            _log(tx, EventKind.WORKER_SPED_UP, {"worker_id": worker_id})


def _log(tx: Transaction, kind: EventKind, payload: dict[str, str]) -> None:
    event_log.write(tx, Entry(kind, event_log.ORCHESTRATOR, None, payload))


class _Limit(NamedTuple):
    provider: str
    max_claims: int


@query(_Limit)
def _all_limits() -> Executable:
    return select(*columns_of(_Limit, ProviderLimit))


@command
def _change_limit(provider: str, max_claims: int) -> Executable:
    limit = update(ProviderLimit).where(ProviderLimit.provider == provider)
    return limit.values(max_claims=max_claims)


@command
def _delete_limit(provider: str) -> Executable:
    return delete(ProviderLimit).where(ProviderLimit.provider == provider)


def set_limit(tx: Transaction, provider: str, max_claims: int | None) -> None:
    """Give a provider this limit, or none."""
    locks.provider_for_limit(tx, provider)
    before = limits(tx).get(provider)
    if max_claims == before:
        return
    if max_claims is None:
        _delete_limit(tx, provider)
    elif before is None:
        locks.workers_for_new_limit(tx, provider)
        tx.insert(ProviderLimit, [_Limit(provider, max_claims)._asdict()])
    else:
        _change_limit(tx, provider, max_claims)
    payload = {"provider": provider, "limit": max_claims}
    event_log.write(tx, Entry(EventKind.PROVIDER_LIMITED, event_log.ORCHESTRATOR, None, payload))


def limits(tx: Transaction) -> dict[str, int]:
    """The limit of each provider that has one."""
    return dict(sorted(_all_limits.all(tx)))
