"""Sets and lifts the limit on a provider's live claims."""

from typing import NamedTuple

from sqlalchemy import Executable, delete, select, update

from planstore.core import event_log, locks
from planstore.core.event_log import Entry
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import ProviderLimit
from planstore.records import EventKind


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


def change(tx: Transaction, provider: str, max_claims: int | None) -> None:
    """Give a provider this limit, or none."""
    locks.provider_for_limit(tx, provider)
    before = in_force(tx).get(provider)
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


def in_force(tx: Transaction) -> dict[str, int]:
    """The limit of each provider that has one."""
    return dict(sorted(_all_limits.all(tx)))
