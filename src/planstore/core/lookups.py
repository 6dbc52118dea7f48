"""From an id to its row, or to `NotFound`."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Executable, select

from planstore.db.sql import AnySelect, among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import (
    InvalidInput,
    PlanNotFound,
    ProjectNotFound,
    TaskNotFound,
    WorkerNotFound,
)
from planstore.models import Dependency, Plan, Project, Task, Worker
from planstore.models.tasks import Listing
from planstore.records import PlanStatus, TaskStatus


class PlanRow(NamedTuple):
    """A plan's keys and status."""

    id: str
    project_id: str
    status: PlanStatus


class TaskRow(NamedTuple):
    """A task's keys and state."""

    pk: int
    id: str
    plan_id: str
    project_id: str
    status: TaskStatus
    requires_approval: bool
    approved_at: datetime | None
    listing: Listing
    failed_ancestor: str | None
    milestone: bool
    parent_task_id: str | None
    unmet_dependencies: int
    attempts_before_reopening: int | None
    reviewer_providers: tuple[str, ...]

    @property
    def is_gated(self) -> bool:
        """Whether it needs an approval that it has not had."""
        return self.requires_approval and self.approved_at is None


class WorkerRow(NamedTuple):
    """A worker's keys, and what tasks are routed by."""

    id: str
    session_id: str
    provider: str
    capabilities: tuple[str, ...]
    native_fanout: bool


@query(str)
def _find_project(id: str) -> Executable:
    return select(Project.id).where(Project.id == id)


def _plan_by(id: str) -> AnySelect:
    return select(*columns_of(PlanRow, Plan)).where(Plan.id == id, ~Plan.pruning)


def _task_by(plan_id: str, id: str) -> AnySelect:
    return select(*columns_of(TaskRow, Task)).where(Task.plan_id == plan_id, Task.id == id)


_find_plan = query(PlanRow)(_plan_by)
_find_task = query(TaskRow)(_task_by)


@query(PlanRow)
def _lock_plan(id: str) -> Executable:
    return _plan_by(id).with_for_update(key_share=True)


@query(TaskRow)
def _lock_task(plan_id: str, id: str) -> Executable:
    return _task_by(plan_id, id).with_for_update(key_share=True)


@query(WorkerRow)
def _find_worker(id: str) -> Executable:
    return select(*columns_of(WorkerRow, Worker)).where(Worker.id == id)


@query(str)
def _plans_of_project(project_id: str) -> Executable:
    return select(Plan.id).where(Plan.project_id == project_id, ~Plan.pruning)


@query(int)
def task_keys(plan_id: str, ids: Collection[str]) -> Executable:
    """The keys of those of a plan's tasks that have these ids."""
    return select(Task.pk).where(Task.plan_id == plan_id, among(Task.id, ids))


@query(int)
def dependants(pks: Collection[int]) -> Executable:
    """The keys of the tasks that have an edge to any of these."""
    return select(Dependency.task_pk).where(among(Dependency.depends_on_pk, pks))


def project(tx: Transaction, id: str) -> str:
    """The id of a project that exists."""
    if _find_project.first(tx, id) is None:
        raise ProjectNotFound(f"no project has the id {id!r}; see projects.list()")
    return id


def plan(tx: Transaction, id: str, *, lock: bool = False) -> PlanRow:
    """A plan. Its lock guards the edges of its graph."""
    row = (_lock_plan if lock else _find_plan).first(tx, id)
    if row is None:
        raise PlanNotFound(f"no plan has the id {id!r}; for a slug, use plans.find()")
    return row


def plan_in(tx: Transaction, project_id: str | None, id: str) -> PlanRow:
    """A plan that is in the project, if one is given."""
    found = plan(tx, id)
    if project_id is not None and project_id != found.project_id:
        project(tx, project_id)
        raise InvalidInput(f"plan {id!r} is not in project {project_id!r}")
    return found


def plan_ids(tx: Transaction, project_id: str, id: str | None) -> list[str]:
    """The one plan of the project that is given, or else all of them."""
    if id is not None:
        return [plan_in(tx, project_id, id).id]
    return _plans_of_project.all(tx, project(tx, project_id))


def task(tx: Transaction, plan_id: str, id: str, *, lock: bool = False) -> TaskRow:
    """A plan's task, by its id."""
    row = (_lock_task if lock else _find_task).first(tx, plan_id, id)
    if row is None:
        plan(tx, plan_id)
        raise TaskNotFound(f"the plan has no task {id!r}; see tasks.list()")
    return row


def worker(tx: Transaction, id: str) -> WorkerRow:
    """A worker, live or ended."""
    row = _find_worker.first(tx, id)
    if row is None:
        raise WorkerNotFound(f"no worker has the id {id!r}; register one with workers.attach()")
    return row
