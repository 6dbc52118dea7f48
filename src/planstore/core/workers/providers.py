"""A provider's pause, as around a rate limit, and the limit on its live claims."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, delete, select, update

from planstore.core import event_log, locks
from planstore.core.event_log import Entry
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import ProviderLimit, ProviderPause
from planstore.records import EventKind


class _Pause(NamedTuple):
    provider: str
    until: datetime


@query(_Pause)
def _pauses_in_force(now: datetime) -> Executable:
    return select(*columns_of(_Pause, ProviderPause)).where(ProviderPause.until > now)


@command
def _extend_pause(provider: str, until: datetime) -> Executable:
    is_shorter = (ProviderPause.provider == provider) & (ProviderPause.until < until)
    return update(ProviderPause).where(is_shorter).values(until=until)


@query(datetime)
def _delete_pause(provider: str) -> Executable:
    pause = delete(ProviderPause).where(ProviderPause.provider == provider)
    return pause.returning(ProviderPause.until)


def pause(tx: Transaction, provider: str, until: datetime | timedelta) -> datetime:
    """Pause a provider at least until then. Returns when its pause now ends."""
    end = tx.now + until if isinstance(until, timedelta) else until
    locks.name(tx, f"pause {provider}")
    is_new = tx.insert_if_new(ProviderPause, _Pause(provider, end)._asdict())
    if is_new or _extend_pause.count(tx, provider, end):
        _log(tx, EventKind.PROVIDER_PAUSED, {"provider": provider, "until": end.isoformat()})
    return pauses(tx).get(provider, end)


def resume(tx: Transaction, provider: str) -> bool:
    """End a provider's pause. False if none was in force."""
    locks.name(tx, f"pause {provider}")
    until = _delete_pause.first(tx, provider)
    if until is None or until <= tx.now:
        return False
    _log(tx, EventKind.PROVIDER_RESUMED, {"provider": provider})
    return True


def pauses(tx: Transaction) -> dict[str, datetime]:
    """When each paused provider may go on."""
    return dict(sorted(_pauses_in_force.all(tx, tx.now)))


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
