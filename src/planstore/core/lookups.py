"""From a caller's id to its row, or to `NotFound`."""

from sqlalchemy import bindparam, select

from planstore import validation
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import (
    PlanNotFound,
    ProjectNotFound,
    TaskNotFound,
    WorkerLost,
    WorkerNotFound,
)
from planstore.models import Plan, Project, Task, Worker

_PROJECT = select(Project.id).where(Project.id == bindparam("id"))
_PLAN = select(Plan.id, Plan.project_id, Plan.status).where(
    Plan.id == bindparam("id"), ~Plan.pruning
)
_TASK = select(
    Task.pk,
    Task.id,
    Task.plan_id,
    Task.project_id,
    Task.status,
    Task.unmet_dependencies,
    Task.requires_approval,
    Task.approved_at,
    Task.listing,
).where(Task.plan_id == bindparam("plan"), Task.id == bindparam("id"))
_WORKER = select(Worker.id, Worker.session_id, Worker.provider, Worker.ended_at).where(
    Worker.id == bindparam("id")
)

# `key_share` is PostgreSQL's FOR NO KEY UPDATE, which lets other rows go on referring to this one.
_LOCK_PROJECT = _PROJECT.with_for_update(key_share=True)
_LOCK_PLAN = _PLAN.with_for_update(key_share=True)
_LOCK_TASK = _TASK.with_for_update(key_share=True)


def project(tx: Transaction, id: object, *, lock: bool = False) -> str:
    """The id of a project that exists."""
    checked = validation.identifier(id, "project_id")
    if tx.first(_LOCK_PROJECT if lock else _PROJECT, id=checked) is None:
        raise ProjectNotFound(f"no project has the id {checked!r}; see projects.list()")
    return checked


def plan(tx: Transaction, id: object, *, lock: bool = False) -> AnyRow:
    """A plan's id, project and status. Its lock guards the shape of its graph."""
    row = tx.first(_LOCK_PLAN if lock else _PLAN, id=validation.identifier(id, "plan_id"))
    if row is None:
        raise PlanNotFound(f"no plan has the id {id!r}; for a slug, use plans.find()")
    return row


def task(tx: Transaction, plan_id: object, id: object, *, lock: bool = False) -> AnyRow:
    """A task's keys and state."""
    row = tx.first(
        _LOCK_TASK if lock else _TASK,
        plan=validation.identifier(plan_id, "plan_id"),
        id=validation.identifier(id, "task_id"),
    )
    if row is None:
        plan(tx, plan_id)
        raise TaskNotFound(f"the plan has no task {id!r}; see tasks.list()")
    return row


def worker(tx: Transaction, id: object) -> AnyRow:
    """A worker's id, session, provider and end."""
    row = tx.first(_WORKER, id=validation.identifier(id, "worker_id"))
    if row is None:
        raise WorkerNotFound(f"no worker has the id {id!r}; register one with workers.attach()")
    return row


def live_worker(tx: Transaction, id: object) -> AnyRow:
    """A worker that has not ended."""
    row = worker(tx, id)
    if row.ended_at is not None:
        raise WorkerLost(f"worker {id!r} has ended and its claims are gone; register a new one")
    return row
