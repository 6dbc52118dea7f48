"""The order in which every call takes its locks on PostgreSQL, which keeps calls from deadlocking.

1. A provider's name, then workers by id, then their session.
2. A plan's sync lock: a sync or a delete takes it alone, and claiming shares it.
3. Claims, by key, and then their task's usage reports or their provider's pause.
4. A plan's row.
5. Tasks: the running ones first, and then by key.
6. A provider's limit, then projects' rows, then budgets by key, then each project's paths.

There are two exceptions. The dependants of milestones are locked only once it is known that those
move. And a task may be running when its dependency is reopened: it is then recounted out of turn,
and whoever puts it back in the queue, the reaper too, waits for its plan's row last. If either
deadlocks, the call is run again. A claim that ends over budget locks its running task after them.

A lock that is never waited for may be taken at any point, as claiming and the reaper take theirs.
In SQLAlchemy, `key_share=True` alone is FOR NO KEY UPDATE, which lets other rows refer to this one.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Executable, Text, literal_column, select, type_coerce

from planstore.core import lookups
from planstore.core.lookups import PlanRow, TaskRow
from planstore.db.sql import AnySelect, TrySharedLock, advisory_lock, among, constant
from planstore.db.statements import query, row_lock
from planstore.db.transaction import Transaction
from planstore.models import Claim, Project, Task, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import WORKER_IS_LIVE
from planstore.records import TaskStatus

_IS_RUNNING = Task.status == constant(TaskStatus.RUNNING)


def _name(kind: str, id: Any) -> ColumnElement[str]:
    return literal_column(f"'{kind} '", Text) + type_coerce(id, Text)


@row_lock
def name(name: str) -> Executable:
    """Keep out the other writers that lock this name."""
    return select(advisory_lock(name))


@row_lock
def provider_for_limit(provider: str) -> Executable:
    """Keep out new workers of the provider, and others who would change its limit."""
    return select(advisory_lock(_name("provider", provider)))


@row_lock
def provider_for_new_worker(provider: str) -> Executable:
    """Keep the provider's limit from being set until we commit."""
    return select(advisory_lock(_name("provider", provider), shared=True))


@row_lock
def workers_for_new_limit(provider: str) -> Executable:
    """Wait for the claims that are under way, which a new limit must count."""
    live = select(Worker.id).where(Worker.provider == provider, WORKER_IS_LIVE)
    return live.order_by(Worker.id).with_for_update(key_share=True)


@row_lock
def wait_for_sync(plan_id: str) -> Executable:
    """Share a plan's sync lock."""
    return select(advisory_lock(_name("sync", plan_id), shared=True))


def is_free_of_sync(plan_id: Any) -> ColumnElement[bool]:
    """Share a plan's sync lock. The condition is false if that would mean waiting."""
    return TrySharedLock(_name("sync", plan_id))


@query(bool)
def try_sync_lock(plan_id: str) -> Executable:
    """`is_free_of_sync`, as a statement."""
    return select(is_free_of_sync(plan_id))


@row_lock
def _stop_claiming(plan_id: str) -> Executable:
    return select(advisory_lock(_name("sync", plan_id)))


@row_lock
def _live_claims_of_plan(plan_id: str) -> Executable:
    running = select(Task.pk).where(Task.plan_id == plan_id, _IS_RUNNING)
    claims = select(Claim.pk).where(among(Claim.task_pk, running), IS_LIVE)
    return claims.order_by(Claim.pk).with_for_update(key_share=True)


def whole_plan(tx: Transaction, plan_id: str) -> PlanRow:
    """Lock a plan, and stop its claims and reports, so that all its tasks can be locked safely."""
    _stop_claiming(tx, plan_id)
    _live_claims_of_plan(tx, plan_id)
    return lookups.plan(tx, plan_id, lock=True)


def _tasks_in_order(pks: "Collection[int] | AnySelect") -> Executable:
    chosen = select(Task.pk).where(among(Task.pk, pks))
    return chosen.order_by(_IS_RUNNING.desc(), Task.pk).with_for_update(key_share=True)


@row_lock
def tasks(pks: Collection[int]) -> Executable:
    """Lock the rows of these tasks."""
    return _tasks_in_order(pks)


def against_new_edges(pks: "Collection[int] | AnySelect") -> Executable:
    """FOR UPDATE waits for whoever has read the tasks' old status to add an edge to them."""
    return select(Task.pk).where(among(Task.pk, pks)).order_by(Task.pk).with_for_update()


@row_lock
def tasks_against_new_edges(pks: Collection[int]) -> Executable:
    """Lock tasks whose change of status matters to their dependants."""
    return against_new_edges(pks)


def task_and_dependants(tx: Transaction, plan_id: str, id: str) -> TaskRow:
    """Lock all that a change of status can touch, for a task whose claim we do not have."""
    lookups.plan(tx, plan_id, lock=True)
    if tx.backend.has_row_locks:
        pk = lookups.task(tx, plan_id, id).pk
        tasks(tx, [pk, *lookups.dependants.all(tx, [pk])])
    return lookups.task(tx, plan_id, id)


def _projects(ids: Collection[str]) -> AnySelect:
    return select(Project.id).where(among(Project.id, ids)).order_by(Project.id)


@row_lock
def settings_of_project(id: str) -> Executable:
    """Keep out others who would change the project's settings."""
    return select(Project.id).where(Project.id == id).with_for_update(key_share=True)


@row_lock
def project_for_new_budget(id: str) -> Executable:
    """Wait for the charges and reservations that are under way, which a new budget must count."""
    return select(Project.id).where(Project.id == id).with_for_update()


@row_lock
def projects_for_reserving(ids: Collection[str]) -> Executable:
    """Keep new budgets out until we commit. A charge does the same by its foreign key."""
    return _projects(ids).with_for_update(read=True, key_share=True)


@row_lock
def paths_of_projects(ids: Collection[str]) -> Executable:
    """Keep out others who would take a path in these projects."""
    projects = _projects(ids).subquery()
    return select(advisory_lock(_name("resources", projects.c.id)))
