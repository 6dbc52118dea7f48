"""Provider pauses, as after a rate limit."""

from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, select, update

from planstore.core import event_log
from planstore.db.database import Transaction
from planstore.models import ProviderPause
from planstore.records import EventKind

_OF_PROVIDER = ProviderPause.provider == bindparam("paused")
_IN_FORCE = ProviderPause.until > bindparam("now")
#: When the pause of the provider `paused` ends, if it is in force at `now`.
UNTIL = select(ProviderPause.until).where(_OF_PROVIDER, _IN_FORCE)
_ALL = select(ProviderPause.provider, ProviderPause.until).where(_IN_FORCE)
_EXTEND = update(ProviderPause).where(_OF_PROVIDER, ProviderPause.until < bindparam("end"))
_END = delete(ProviderPause).where(_OF_PROVIDER).returning(ProviderPause.until)


def extend(tx: Transaction, provider: str, until: datetime | timedelta) -> datetime:
    """Pause a provider at least until then. Returns when its pause now ends."""
    end = tx.now + until if isinstance(until, timedelta) else until
    tx.backend.lock(tx.connection, f"pause {provider}")
    is_new = tx.insert_if_new(ProviderPause, provider=provider, until=end)
    if is_new or tx.run(_EXTEND, paused=provider, end=end, until=end).rowcount:
        payload = {"provider": provider, "until": end.isoformat()}
        event_log.write(
            tx,
            event_log.entry(tx, EventKind.PROVIDER_PAUSED, event_log.ORCHESTRATOR, None, payload),
        )
    return in_force(tx).get(provider, end)


def end(tx: Transaction, provider: str) -> bool:
    """End a provider's pause. False if none was in force."""
    tx.backend.lock(tx.connection, f"pause {provider}")
    until = tx.scalar(_END, paused=provider)
    if until is None or until <= tx.now:
        return False
    payload = {"provider": provider}
    event_log.write(
        tx, event_log.entry(tx, EventKind.PROVIDER_RESUMED, event_log.ORCHESTRATOR, None, payload)
    )
    return True


def in_force(tx: Transaction) -> dict[str, datetime]:
    """When each paused provider may go on."""
    return {row.provider: row.until for row in sorted(tx.all(_ALL, now=tx.now))}
