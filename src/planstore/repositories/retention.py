"""Removes old plans, workers and sessions, in transactions short enough to let work go on."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, select, update

from planstore.db.cascade import delete_rows
from planstore.db.database import Database, Transaction
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.models import Claim, Event, Plan, Run, Session, Task, Worker
from planstore.records import EventKind, PlanStatus, Pruned, TaskStatus
from planstore.repositories import log

_OVER = (PlanStatus.DONE, PlanStatus.FAILED_PARTIAL, PlanStatus.ARCHIVED, PlanStatus.ABANDONED)
_ROWS_AT_ONCE = 500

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
    database: Database, cutoff: datetime, dry_run: bool, on_progress: Callable[[int, int], object]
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
    removed = []
    for done, plan_id in enumerate(plans, start=1):
        if sizes := _remove_plan(database, plan_id, cutoff):
            removed.append(sizes)
        on_progress(done, len(plans))
    tasks, runs, events = (sum(sizes[place] for sizes in removed) for place in range(3))
    workers = _remove_rows(database, Worker, _OLD_WORKERS, cutoff)
    sessions = _remove_rows(database, Session, _OLD_SESSIONS, cutoff)
    return Pruned(len(removed), tasks, runs, events, workers, sessions)


def _sizes(tx: Transaction, plans: list[str]) -> tuple[int, int, int]:
    """How many tasks, runs and events the plans have."""

    def count(*where: ColumnElement[bool]) -> int:
        return int(tx.scalar(select(func.count()).where(*where), plans=plans))

    tasks = among(Task.plan_id, "plans")
    return count(tasks), count(tasks, Run.task_pk == Task.pk), count(among(Event.plan_id, "plans"))


def _remove_plan(database: Database, plan_id: str, cutoff: datetime) -> tuple[int, int, int] | None:
    """Hide the plan at once, so that nobody revives half of it, then take it apart."""
    with database.write() as tx:
        plan = tx.first(_LOCK_IF_OLD, plan=plan_id, cutoff=cutoff)
        if plan is None:
            return None
        if not plan.pruning:
            tx.run(_MARK, plan=plan_id, slug=f"pruned {tx.new_id()}")
            payload = {"plan_id": plan_id, "slug": plan.slug}
            kind, project_id = EventKind.PLAN_PRUNED, plan.project_id
            log.write(tx, log.entry(tx, kind, log.SERVICE, None, payload, project_id=project_id))
    with database.read() as tx:
        sizes, task_pks = _sizes(tx, [plan_id]), tx.scalars(_TASKS, plan=plan_id)
    for pks in _chunks(task_pks):
        with database.write() as tx:
            tx.run(_ORPHAN, plan=plan_id, ids=tx.scalars(_NAMES, pks=pks))
            delete_rows(tx, Task.__table__, Task.pk.in_(pks))
    while True:
        with database.write() as tx:
            if not tx.run(_DELETE_EVENTS, plan=plan_id).rowcount:
                delete_rows(tx, Plan.__table__, Plan.id == plan_id)
                return sizes


def _remove_rows(
    database: Database, model: type[Worker | Session], old: AnySelect, cutoff: datetime
) -> int:
    with database.read() as tx:
        ids = tx.scalars(old, cutoff=cutoff, doomed=[])
    removed = 0
    for chunk in _chunks(ids):
        with database.write() as tx:
            removed += delete_rows(tx, model.__table__, model.id.in_(chunk))
    return removed


def _chunks(keys: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        if start:
            time.sleep(0.005)  # SQLite's lock has no queue: other writers need a gap to get in.
        yield keys[start : start + _ROWS_AT_ONCE]
