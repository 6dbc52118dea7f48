"""Removes old plans, workers and sessions, in transactions short enough to let work go on."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, select, update

from planstore.core import event_log
from planstore.db.backend import Conflict
from planstore.db.cascade import delete_rows
from planstore.db.database import Database, Transaction
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.models import Claim, Event, Plan, Run, Session, Task, Worker
from planstore.records import EventKind, PlanStatus, Pruned, TaskStatus
from planstore.repositories.base import write_retrying

_OVER = (PlanStatus.DONE, PlanStatus.FAILED_PARTIAL, PlanStatus.ARCHIVED, PlanStatus.ABANDONED)
_ROWS_AT_ONCE = 500

_logger = logging.getLogger("planstore")

#: How many tasks, runs and events.
Sizes = tuple[int, int, int]

_CUTOFF = bindparam("cutoff", type_=Plan.updated_at.type)
_IS_ASTIR = (Task.status == constant(TaskStatus.RUNNING)) | (Task.updated_at >= _CUTOFF)
_IS_OLD = Plan.pruning | (
    one_of(Plan.status, _OVER)
    & (Plan.updated_at < _CUTOFF)
    & ~exists().where(Task.plan_id == Plan.id, _IS_ASTIR).correlate(Plan)
)
_OLD_PLANS = select(Plan.id).where(_IS_OLD)
_IS_PLAN = Plan.id == bindparam("plan")
_LOCK_IF_OLD = (
    select(Plan.project_id, Plan.slug, Plan.pruning).where(_IS_PLAN, _IS_OLD).with_for_update()
)
_MARK = update(Plan).where(_IS_PLAN).values(pruning=True)
# Dependants go first, so that what is left after a crash is still a sound graph.
_TASKS = select(Task.pk).where(Task.plan_id == bindparam("plan")).order_by(Task.level.desc())
_NAMES = select(Task.id).where(among(Task.pk, "pks"))
_ORPHAN = (
    update(Task)
    .where(Task.plan_id == bindparam("plan"), among(Task.parent_task_id, "ids"))
    .values(parent_task_id=None)
)
_SOME_EVENTS = select(Event.id).where(Event.plan_id == bindparam("plan")).limit(_ROWS_AT_ONCE * 10)
_DELETE_EVENTS = delete(Event).where(among(Event.id, _SOME_EVENTS))

_KEPT_CLAIM = exists().where(
    Claim.worker_id == Worker.id, Task.pk == Claim.task_pk, ~among(Task.plan_id, "doomed")
)
_WORKER_IS_OLD = Worker.ended_at.is_not(None) & (Worker.ended_at < _CUTOFF) & ~_KEPT_CLAIM
_OLD_WORKERS = select(Worker.id).where(_WORKER_IS_OLD)
_OLD_SESSIONS = select(Session.id).where(
    Session.ended_at < _CUTOFF, ~exists().where(Worker.session_id == Session.id, ~_WORKER_IS_OLD)
)


def prune(
    database: Database,
    cutoff: datetime,
    dry_run: bool,
    on_progress: Callable[[int, int], object] | None,
) -> Pruned:
    """Remove what ended before the cutoff, and count it."""
    with database.read(snapshot=True) as tx:
        plans = list(tx.scalars(_OLD_PLANS, cutoff=cutoff))
        if dry_run:
            workers, sessions = (
                len(tx.all(old, cutoff=cutoff, doomed=plans))
                for old in (_OLD_WORKERS, _OLD_SESSIONS)
            )
            return Pruned(len(plans), *_sizes(tx, plans), workers, sessions)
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
    tasks, runs, events = (sum(sizes[place] for sizes in removed) for place in range(3))
    workers = _remove_rows(database, Worker, _OLD_WORKERS, cutoff)
    sessions = _remove_rows(database, Session, _OLD_SESSIONS, cutoff)
    return Pruned(len(removed), tasks, runs, events, workers, sessions, tuple(kept))


def _sizes(tx: Transaction, plans: list[str]) -> Sizes:
    def count(*where: ColumnElement[bool]) -> int:
        return int(tx.scalar(select(func.count()).where(*where), plans=plans))

    tasks = among(Task.plan_id, "plans")
    return count(tasks), count(tasks, Run.task_pk == Task.pk), count(among(Event.plan_id, "plans"))


def _remove_plan(database: Database, plan_id: str, cutoff: datetime) -> Sizes | None:
    """Remove a plan in steps, or in one transaction if an application's row may forbid a step."""
    with database.read() as tx:
        may_be_refused = tx.backend.has_outside_references(tx.connection)
    if may_be_refused:
        return write_retrying(database, _remove_at_once, plan_id, cutoff)
    return _remove_in_steps(database, plan_id, cutoff)


def _remove_at_once(tx: Transaction, plan_id: str, cutoff: datetime) -> Sizes | None:
    if not _hide(tx, plan_id, cutoff):
        return None
    sizes = _sizes(tx, [plan_id])
    while _delete_rest(tx, plan_id):
        pass
    return sizes


def _remove_in_steps(database: Database, plan_id: str, cutoff: datetime) -> Sizes | None:
    if not write_retrying(database, _hide, plan_id, cutoff):
        return None
    with database.read() as tx:
        sizes, task_pks = _sizes(tx, [plan_id]), tx.scalars(_TASKS, plan=plan_id)
    for pks in _chunks(task_pks):
        write_retrying(database, _delete_tasks, plan_id, pks)
    while write_retrying(database, _delete_rest, plan_id):
        pass
    return sizes


def _hide(tx: Transaction, plan_id: str, cutoff: datetime) -> bool:
    """Make the plan count as gone, so that nobody revives half of it. False if it is not old."""
    plan = tx.first(_LOCK_IF_OLD, plan=plan_id, cutoff=cutoff)
    if plan is not None and not plan.pruning:
        tx.run(_MARK, plan=plan_id, slug=f"pruned {tx.new_id()}")
        payload = {"plan_id": plan_id, "slug": plan.slug}
        kind, project_id = EventKind.PLAN_PRUNED, plan.project_id
        event_log.write(
            tx, event_log.entry(tx, kind, event_log.SERVICE, None, payload, project_id=project_id)
        )
    return plan is not None


def _delete_tasks(tx: Transaction, plan_id: str, pks: Sequence[int]) -> None:
    tx.run(_ORPHAN, plan=plan_id, ids=tx.scalars(_NAMES, pks=pks))
    delete_rows(tx, Task.__table__, Task.pk.in_(pks))


def _delete_rest(tx: Transaction, plan_id: str) -> bool:
    """Delete some of the plan's events or, once there are none, the plan. True if more is left."""
    if tx.run(_DELETE_EVENTS, plan=plan_id).rowcount:
        return True
    delete_rows(tx, Plan.__table__, Plan.id == plan_id)
    return False


def _remove_rows(
    database: Database, model: type[Worker | Session], old: AnySelect, cutoff: datetime
) -> int:
    def remove(ids: Sequence[str]) -> int:
        try:
            return write_retrying(database, delete_rows, model.__table__, model.id.in_(ids))
        except Conflict:  # An application's table refers to some of them, and those stay.
            return sum(remove([id]) for id in ids) if len(ids) > 1 else 0

    with database.read() as tx:
        ids = tx.scalars(old, cutoff=cutoff, doomed=[])
    return sum(map(remove, _chunks(ids)))


def _chunks(keys: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        if start:
            time.sleep(0.005)  # SQLite's lock has no queue: other writers need a gap to get in.
        yield keys[start : start + _ROWS_AT_ONCE]
