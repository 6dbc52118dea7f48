"""Pauses and resumes a provider, as around a rate limit."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, delete, select, update

from planstore.core import event_log, locks
from planstore.core.event_log import Entry
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import ProviderPause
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


def extend(tx: Transaction, provider: str, until: datetime | timedelta) -> datetime:
    """Pause a provider at least until then. Returns when its pause now ends."""
    end = tx.now + until if isinstance(until, timedelta) else until
    locks.name(tx, f"pause {provider}")
    is_new = tx.insert_if_new(ProviderPause, _Pause(provider, end)._asdict())
    if is_new or _extend_pause.count(tx, provider, end):
        _log(tx, EventKind.PROVIDER_PAUSED, {"provider": provider, "until": end.isoformat()})
    return in_force(tx).get(provider, end)


def end(tx: Transaction, provider: str) -> bool:
    """End a provider's pause. False if none was in force."""
    locks.name(tx, f"pause {provider}")
    until = _delete_pause.first(tx, provider)
    if until is None or until <= tx.now:
        return False
    _log(tx, EventKind.PROVIDER_RESUMED, {"provider": provider})
    return True


def in_force(tx: Transaction) -> dict[str, datetime]:
    """When each paused provider may go on."""
    return dict(sorted(_pauses_in_force.all(tx, tx.now)))


def _log(tx: Transaction, kind: EventKind, payload: dict[str, str]) -> None:
    event_log.write(tx, Entry(kind, event_log.ORCHESTRATOR, None, payload))
