"""Leased workers, for a shell, which has no process that could keep a worker alive.

One is made in the same transaction as its only claim, and its `stale_after` is the lease.
"""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Executable, select

from planstore.core.workers import registry
from planstore.db.database import Database
from planstore.db.sql import among, constant
from planstore.db.statements import query
from planstore.models import Claim, Session, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import WORKER_IS_LIVE

#: It marks the session of a leased worker. It is stored, so it must never change.
SESSION_ROLE = "planstore task claim"

# Subqueries, since a planner might serve a join by reading a whole table.
_ROLE = select(Session.role).where(Session.id == Worker.session_id).scalar_subquery()
_LIVE_CLAIM = select(Claim.pk).where(Claim.worker_id == Worker.id, IS_LIVE).limit(constant(1))
_IS_LEASED = WORKER_IS_LIVE & (constant(SESSION_ROLE) == _ROLE)


@query(timedelta)
def lease_of(worker_id: str) -> Executable:
    """A worker's lease. There is no row if it has ended, or is not leased."""
    return select(Worker.stale_after).where(Worker.id == worker_id, _IS_LEASED)


@query(str)
def _workers_past_their_claim() -> Executable:
    return select(Worker.id).where(_IS_LEASED, _LIVE_CLAIM.scalar_subquery().is_(None))


@query(str)
def _sessions_of_lockable_workers(worker_ids: Collection[str]) -> Executable:
    live = select(Worker.session_id).where(among(Worker.id, worker_ids), WORKER_IS_LIVE)
    return live.with_for_update(key_share=True, skip_locked=True)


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
