"""Leased workers, for a holder such as a shell, which has no process to keep a worker alive.

One is made in the same transaction as its only claim, and its `stale_after` is the lease.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Executable, select

from planstore.core.claims import fence
from planstore.core.workers import heartbeats, registry
from planstore.db.database import Database
from planstore.db.sql import among, constant
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.errors import TRANSIENT_ERRORS, ClaimLost
from planstore.models import Claim, Session, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import LEASE_ROLE, WORKER_IS_LIVE

#: A leased claim's token ends with it, so that other claims pay no statement for leases.
TOKEN_SUFFIX = "L"

# Subqueries, since a planner might serve a join by reading a whole table.
_ROLE = select(Session.role).where(Session.id == Worker.session_id).scalar_subquery()
_LIVE_CLAIM = select(Claim.pk).where(Claim.worker_id == Worker.id, IS_LIVE).limit(constant(1))
_IS_LEASED = WORKER_IS_LIVE & (constant(LEASE_ROLE) == _ROLE)


@query(str)
def _workers_past_their_claim() -> Executable:
    return select(Worker.id).where(_IS_LEASED, _LIVE_CLAIM.scalar_subquery().is_(None))


@query(str)
def _sessions_of_lockable_workers(worker_ids: Collection[str]) -> Executable:
    live = select(Worker.session_id).where(among(Worker.id, worker_ids), WORKER_IS_LIVE)
    return live.with_for_update(key_share=True, skip_locked=True)


def is_leased(token: str) -> bool:
    """Whether `claims.lease` made the token."""
    return token.endswith(TOKEN_SUFFIX)


def renewed(database: Database, token: str) -> str:
    """The token, whose lease, if it has one, starts again even if the call is then refused."""
    if is_leased(token):
        with suppress(ClaimLost), database.write(durable=False) as tx:
            heartbeats.beat_for_claim(tx, fence.read(tx, token))
    return token


@contextmanager
def write_ending_claims(
    database: Database, tokens: Iterable[str] | None = None
) -> Iterator[Transaction]:
    """A write that may end these claims, or any. Their leased workers are ended after it."""
    with database.write() as tx:
        yield tx
    tidy(database, tokens)


def tidy(database: Database, tokens: Iterable[str] | None) -> None:
    """End the leased workers of claims that may have ended, or leave that to the next reap."""
    if tokens is None or any(map(is_leased, tokens)):
        with suppress(*TRANSIENT_ERRORS):
            end_workers_past_their_claim(database)


def end_workers_past_their_claim(database: Database) -> None:
    """End each leased worker whose claim has ended.

    The claim's own transaction cannot, since a worker must be locked before its claim.
    """
    with database.read() as tx:
        worker_ids = _workers_past_their_claim.all(tx)
    if worker_ids:
        with database.write() as tx:
            for session_id in _sessions_of_lockable_workers.all(tx, worker_ids):
                registry.close_session(tx, session_id)
