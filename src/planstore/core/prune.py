"""Removes old plans, workers and sessions, in transactions short enough to let work go on."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Executable, delete, exists, func, select, update

from planstore.core import event_log
from planstore.core.event_log import Entry, Subject
from planstore.db.backend import Conflict
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction, delete_rows
from planstore.models import Claim, Event, Plan, Run, Session, Task, Worker
from planstore.records import EventKind, PlanStatus, Pruned, TaskStatus

T = TypeVar("T")

_OVER = (PlanStatus.DONE, PlanStatus.FAILED_PARTIAL, PlanStatus.ARCHIVED, PlanStatus.ABANDONED)
_ROWS_AT_ONCE = 500

_logger = logging.getLogger("planstore")


class _Sizes(NamedTuple):
    tasks: int = 0
    runs: int = 0
    events: int = 0


class _OldPlan(NamedTuple):
    project_id: str
    slug: str
    pruning: bool


def _plan_is_old(cutoff: datetime) -> ColumnElement[bool]:
    is_in_use = (Task.status == constant(TaskStatus.RUNNING)) | (Task.updated_at >= cutoff)
    has_task_in_use = exists().where(Task.plan_id == Plan.id, is_in_use).correlate(Plan)
    is_over = one_of(Plan.status, _OVER) & (Plan.updated_at < cutoff)
    return Plan.pruning | (is_over & ~has_task_in_use)


def _worker_is_old(cutoff: datetime, old_plan_ids: Collection[str]) -> ColumnElement[bool]:
    has_claim_that_stays = exists().where(
        Claim.worker_id == Worker.id, Task.pk == Claim.task_pk, ~among(Task.plan_id, old_plan_ids)
    )
    return Worker.ended_at.is_not(None) & (Worker.ended_at < cutoff) & ~has_claim_that_stays


@query(str)
def _old_plans(cutoff: datetime) -> Executable:
    return select(Plan.id).where(_plan_is_old(cutoff))


@query(str)
def _old_workers(cutoff: datetime, old_plan_ids: Collection[str]) -> Executable:
    return select(Worker.id).where(_worker_is_old(cutoff, old_plan_ids))


@query(str)
def _old_sessions(cutoff: datetime, old_plan_ids: Collection[str]) -> Executable:
    stays = ~_worker_is_old(cutoff, old_plan_ids)
    has_worker_that_stays = exists().where(Worker.session_id == Session.id, stays)
    return select(Session.id).where(Session.ended_at < cutoff, ~has_worker_that_stays)


@query(_OldPlan)
def _lock_if_old(plan_id: str, cutoff: datetime) -> Executable:
    plan = select(*columns_of(_OldPlan, Plan)).where(Plan.id == plan_id, _plan_is_old(cutoff))
    return plan.with_for_update()


@command
def _mark_as_gone(plan_id: str, new_slug: str) -> Executable:
    return update(Plan).where(Plan.id == plan_id).values(pruning=True, slug=new_slug)


@query(_Sizes, replan=True)
def _sizes_of(plan_ids: Collection[str]) -> Executable:
    def count(*conditions: ColumnElement[bool]) -> ColumnElement[Any]:
        return select(func.count()).where(*conditions).scalar_subquery()

    in_plans = among(Task.plan_id, plan_ids)
    columns = columns_of(
        _Sizes,
        tasks=count(in_plans),
        runs=count(in_plans, Run.task_pk == Task.pk),
        events=count(among(Event.plan_id, plan_ids)),
    )
    return select(*columns)


@query(int)
def _dependants_first(plan_id: str) -> Executable:
    """In this order, what is left after a crash is still a sound graph."""
    return select(Task.pk).where(Task.plan_id == plan_id).order_by(Task.level.desc())


@query(str)
def _ids_of(task_pks: Collection[int]) -> Executable:
    return select(Task.id).where(among(Task.pk, task_pks))


@command
def _detach_children(plan_id: str, parent_ids: Collection[str]) -> Executable:
    children = update(Task).where(Task.plan_id == plan_id, among(Task.parent_task_id, parent_ids))
    return children.values(parent_task_id=None)


@command
def _delete_some_events(plan_id: str) -> Executable:
    some = select(Event.id).where(Event.plan_id == plan_id).limit(_ROWS_AT_ONCE * 10)
    return delete(Event).where(among(Event.id, some))


def prune(
    database: Database,
    cutoff: datetime,
    dry_run: bool,
    on_progress: Callable[[int, int], object] | None,
) -> Pruned:
    """Remove what ended before the cutoff, and count it."""
    with database.read(snapshot=True) as tx:
        plans = _old_plans.all(tx, cutoff)
        if dry_run:
            workers = len(_old_workers.all(tx, cutoff, plans))
            sessions = len(_old_sessions.all(tx, cutoff, plans))
            return Pruned(len(plans), *_sizes_of.one(tx, plans), workers, sessions, ())
    removed, kept = [], []
    for done, plan_id in enumerate(plans, start=1):
        try:
            if sizes := _remove_plan(database, plan_id, cutoff):
                removed.append(sizes)
        except Conflict as conflict:
            _logger.warning("plan %s is kept, as a table refers to it: %s", plan_id, conflict)
            kept.append(plan_id)
        if on_progress:
            on_progress(done, len(plans))
    total = _Sizes(*map(sum, zip(*removed, strict=True)))
    with database.read() as tx:
        worker_ids = _old_workers.all(tx, cutoff, [])
    workers = _remove_rows(database, Worker, worker_ids)
    with database.read() as tx:
        session_ids = _old_sessions.all(tx, cutoff, [])
    sessions = _remove_rows(database, Session, session_ids)
    return Pruned(len(removed), *total, workers, sessions, tuple(kept))


def _remove_plan(database: Database, plan_id: str, cutoff: datetime) -> _Sizes | None:
    """Remove a plan in steps, or in one transaction if an application's row may forbid a step."""
    with database.read() as tx:
        may_be_refused = tx.backend.has_outside_references(tx.connection)
    if may_be_refused:
        return write_retrying(database, _remove_at_once, plan_id, cutoff)
    return _remove_in_steps(database, plan_id, cutoff)


def _remove_at_once(tx: Transaction, plan_id: str, cutoff: datetime) -> _Sizes | None:
    if not _hide(tx, plan_id, cutoff):
        return None
    sizes = _sizes_of.one(tx, [plan_id])
    while _delete_rest(tx, plan_id):
        pass
    return sizes


def _remove_in_steps(database: Database, plan_id: str, cutoff: datetime) -> _Sizes | None:
    if not write_retrying(database, _hide, plan_id, cutoff):
        return None
    with database.read() as tx:
        sizes, task_pks = _sizes_of.one(tx, [plan_id]), _dependants_first.all(tx, plan_id)
    for pks in _chunks(task_pks):
        write_retrying(database, _delete_tasks, plan_id, pks)
    while write_retrying(database, _delete_rest, plan_id):
        pass
    return sizes


def _hide(tx: Transaction, plan_id: str, cutoff: datetime) -> bool:
    """Make the plan count as gone, so that nobody revives half of it. False if it is not old."""
    plan = _lock_if_old.first(tx, plan_id, cutoff)
    if plan is not None and not plan.pruning:
        _mark_as_gone(tx, plan_id, f"pruned {tx.new_id()}")
        payload, subject = {"plan_id": plan_id, "slug": plan.slug}, Subject(plan.project_id)
        event_log.write(tx, Entry(EventKind.PLAN_PRUNED, event_log.SERVICE, None, payload, subject))
    return plan is not None


def _delete_tasks(tx: Transaction, plan_id: str, pks: Sequence[int]) -> None:
    _detach_children(tx, plan_id, _ids_of.all(tx, pks))
    delete_rows(tx, Task.__table__, Task.pk.in_(pks))


def _delete_rest(tx: Transaction, plan_id: str) -> bool:
    """Delete some of the plan's events or, once there are none, the plan. True if more is left."""
    if _delete_some_events.count(tx, plan_id):
        return True
    delete_rows(tx, Plan.__table__, Plan.id == plan_id)
    return False


def _remove_rows(database: Database, model: type[Worker | Session], all_ids: list[str]) -> int:
    def remove(ids: Sequence[str]) -> int:
        try:
            return write_retrying(database, delete_rows, model.__table__, model.id.in_(ids))
        except Conflict:  # An application's table refers to some of them, and those stay.
            return sum(remove([id]) for id in ids) if len(ids) > 1 else 0

    return sum(map(remove, _chunks(all_ids)))


def _chunks(keys: Sequence[T]) -> Iterator[Sequence[T]]:
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        if start:
            time.sleep(0.005)  # SQLite's lock has no queue: other writers need a gap to get in.
        yield keys[start : start + _ROWS_AT_ONCE]
