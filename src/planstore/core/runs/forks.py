"""Forks: child agents that have paused inside a run."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Executable, select, update

from planstore import records
from planstore.core.runs import run_lookups, steps
from planstore.db.sql import constant
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import ForkNotFound, InvalidState
from planstore.models import Fork
from planstore.records import ForkStatus, validation

_IS_OPEN = Fork.status == constant(ForkStatus.SUSPENDED)


class Suspension(NamedTuple):
    """What a caller says of one of a fork's pauses."""

    fork_id: str
    epoch: int
    parent_execution_id: str
    stack: Any
    data: Any


class _ForkRow(NamedTuple):
    suspension: Suspension
    status: ForkStatus


_COLUMNS = columns_of(_ForkRow, Fork, suspension=columns_of(Suspension, Fork))


@query(_ForkRow)
def _find_suspension(run_pk: int, fork_id: str, epoch: int) -> Executable:
    of_fork = select(*_COLUMNS).where(Fork.run_pk == run_pk, Fork.fork_id == fork_id)
    return of_fork.where(Fork.epoch == epoch)


@query(int)
def _any_epoch(run_pk: int, fork_id: str) -> Executable:
    return select(Fork.epoch).where(Fork.run_pk == run_pk, Fork.fork_id == fork_id).limit(1)


@query(_ForkRow)
def _open_suspensions(run_pk: int) -> Executable:
    return select(*_COLUMNS).where(Fork.run_pk == run_pk, _IS_OPEN)


@query(_ForkRow)
def _resolve_up_to(run_pk: int, fork_id: str, epoch: int, status: ForkStatus) -> Executable:
    of_fork = update(Fork).where(Fork.run_pk == run_pk, Fork.fork_id == fork_id)
    return of_fork.where(_IS_OPEN, Fork.epoch <= epoch).values(status=status).returning(*_COLUMNS)


def suspend(tx: Transaction, token: str, new: Suspension) -> records.Fork:
    """Record a pause, or return the one that this same call has recorded."""
    run = run_lookups.enter(tx, token).run
    steps.get(tx, run, new.parent_execution_id)
    if (row := _find_suspension.first(tx, run.pk, new.fork_id, new.epoch)) is None:
        tx.insert(Fork, [new._asdict() | {"run_pk": run.pk, "suspended_at": tx.now}])
        return _record(_find_suspension.one(tx, run.pk, new.fork_id, new.epoch))
    if not all(map(validation.same_json, row.suspension, new)):
        raise InvalidState(f"{_record(row).id!r} was suspended differently; use the next epoch")
    return _record(row)


def suspended(tx: Transaction, run_id: str) -> list[records.Fork]:
    """A run's open pauses, by epoch and then id."""
    return _in_order(_open_suspensions.all(tx, run_lookups.get(tx, run_id).pk))


def resolve(
    tx: Transaction, token: str, fork_id: str, epoch: int, status: ForkStatus
) -> list[records.Fork]:
    """Close a fork's open pauses up to an epoch, and return them."""
    run = run_lookups.enter(tx, token).run
    closed = _resolve_up_to.all(tx, run.pk, fork_id, epoch, status)
    if not closed and _any_epoch.first(tx, run.pk, fork_id) is None:
        raise ForkNotFound(f"the run has no fork {fork_id!r}; see forks.suspended()")
    return _in_order(closed)


def _record(row: _ForkRow) -> records.Fork:
    return records.Fork(*row.suspension, status=row.status)


def _in_order(rows: Iterable[_ForkRow]) -> list[records.Fork]:
    return sorted(map(_record, rows), key=lambda fork: (fork.epoch, fork.id))
