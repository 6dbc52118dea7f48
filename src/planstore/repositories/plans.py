"""Plans."""

import builtins
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sqlalchemy import bindparam, func, select, update

from planstore import models, validation
from planstore.core import event_log, lookups
from planstore.core.claiming.explaining import Obstacles
from planstore.core.plans.sync import Sync
from planstore.core.record_columns import PLAN
from planstore.core.spend.budget_usage import Amounts
from planstore.core.tasks import creating
from planstore.core.tasks.specs import Batch
from planstore.db.cascade import delete_rows
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among, constant, one_of
from planstore.errors import DuplicateSlug, InvalidState
from planstore.models import Task
from planstore.models.tasks import QUEUED
from planstore.records import (
    EventKind,
    Explanation,
    Plan,
    PlanChanges,
    PlanStatus,
    Progress,
    TaskSpec,
    TaskStatus,
)
from planstore.repositories.base import Repository, retried
from planstore.validation import Amount

_IS_PLAN = models.Plan.id == bindparam("plan")
_IN_PROJECT = models.Plan.project_id == bindparam("project")
_UPDATE = update(models.Plan).where(_IS_PLAN)
_GET = PLAN.select().where(_IS_PLAN)
_FIND = PLAN.select().where(_IN_PROJECT, models.Plan.slug == bindparam("slug"))
_LIST = (
    PLAN.select()
    .where(among(models.Plan.status, "statuses"), ~models.Plan.pruning)
    .order_by(models.Plan.updated_at.desc(), models.Plan.number.desc())
)
_LIST_OF_PROJECT = _LIST.where(_IN_PROJECT)
_COUNTS = (
    select(Task.status, func.count(), func.count().filter(Task.unmet_dependencies == constant(0)))
    .where(one_of(Task.status, TaskStatus), Task.plan_id == bindparam("plan"))
    .group_by(Task.status)
)
_LOCK_TASKS = (
    select(Task.id, Task.status)
    .where(Task.plan_id == bindparam("plan"))
    .order_by(Task.pk)
    .with_for_update()
)


class _DryRun(Exception):
    """Rolls back a sync that has found out what it would do."""


class Plans(Repository):
    """`store.plans`."""

    @retried
    def create(
        self,
        project_id: str,
        slug: str,
        title: str,
        *,
        tasks: Iterable[TaskSpec] = (),
        status: str = PlanStatus.DRAFT,
        source_markdown: str | None = None,
        source_path: str | None = None,
        tags: Iterable[str] = (),
        actor: str | None = None,
    ) -> Plan:
        """Create a plan with its whole graph, or nothing. The tasks may come in any order.

        Raises:
            ProjectNotFound: The id is unknown.
            DuplicateSlug: The project has a plan with this slug.
            DuplicateTask, UnknownDependency, DependencyCycle: The tasks are not a graph.
            InvalidInput: An argument or a task is malformed.
        """
        values: dict[str, Any] = {
            "slug": validation.identifier(slug, "slug"),
            "title": validation.text(title, "title"),
            "status": validation.member(status, PlanStatus, "status"),
            "source_markdown": validation.optional_text(source_markdown, "source_markdown"),
            "source_path": validation.optional_text(source_path, "source_path"),
            "tags": validation.identifiers(tags, "tags"),
        }
        batch = Batch(tasks)
        with self._db.write() as tx:
            lookups.project(tx, project_id)
            values |= {"id": tx.new_id(), "created_at": tx.now, "updated_at": tx.now}
            if not tx.insert_if_new(models.Plan, project_id=project_id, **values):
                if not tx.first(_FIND, project=project_id, slug=slug):
                    raise InvalidState(f"ids() gave {values['id']!r}, which a plan already has")
                raise DuplicateSlug(f"the project has a plan {slug!r}; choose another slug")
            plan = tx.one(_GET, plan=values["id"])
            creating.add_tasks(tx, plan, batch)
            payload = {"slug": slug, "status": str(plan.status), "tasks": len(batch.specs)}
            log_plan(tx, plan, EventKind.PLAN_CREATED, actor, payload)
            return PLAN.one(plan)

    @retried
    def sync(
        self,
        plan_id: str,
        tasks: Iterable[TaskSpec],
        *,
        source_markdown: str | None = None,
        source_path: str | None = None,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> PlanChanges:
        """Make the changes that the plan's list of tasks has had since last time, and say which.

        It adds new tasks, rewrites those that have yet to run, and cancels those that are gone.
        Tasks and edges that were added by hand or by workers stay, done stays done, and a changed
        task needs approval again.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidState: Numbered ids have shifted, so finished work would count for another step.
            DuplicateTask, UnknownDependency, DependencyCycle: The tasks are not a graph.
        """
        batch, actor = Batch(tasks), validation.optional_identifier(actor, "actor")
        dry_run = validation.flag(dry_run, "dry_run")
        given = {"source_markdown": source_markdown, "source_path": source_path}
        source = {name: validation.optional_text(text, name) for name, text in given.items()}
        with suppress(_DryRun), self._db.write() as tx:
            plan = lookups.plan(tx, plan_id, lock=True)
            changes = Sync(tx, plan, batch, actor).run()
            stored = tx.one(_GET, plan=plan_id)
            new = {k: text for k, text in source.items() if text not in (None, getattr(stored, k))}
            if changes or new:
                tx.run(_UPDATE, plan=plan_id, updated_at=tx.now, **new)
            if changes:
                counts = {name: len(ids) for name, ids in asdict(changes).items() if ids}
                log_plan(tx, plan, EventKind.PLAN_SYNCED, actor, counts)
            if dry_run:
                raise _DryRun
        return changes

    def get(self, id: str) -> Plan:
        """One plan.

        Raises:
            PlanNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return PLAN.one(tx.one(_GET, plan=lookups.plan(tx, id).id))

    def find(self, project_id: str, slug: str) -> Plan | None:
        """The project's plan with this slug, or None.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        slug = validation.identifier(slug, "slug")
        with self._db.read() as tx:
            row = tx.first(_FIND, project=lookups.project(tx, project_id), slug=slug)
            return None if row is None else PLAN.one(row)

    @retried
    def set_status(self, id: str, status: str, *, actor: str | None = None) -> None:
        """Change a plan's status. Its running tasks can still report.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidInput: The status is unknown.
        """
        to = validation.member(status, PlanStatus, "status")
        with self._db.write() as tx:
            plan = lookups.plan(tx, id, lock=True)
            if plan.status != to:
                tx.run(_UPDATE, plan=id, status=to, updated_at=tx.now)
                payload = {"from": str(plan.status), "to": str(to)}
                log_plan(tx, plan, EventKind.PLAN_STATUS_CHANGED, actor, payload)

    def progress(self, id: str) -> Progress:
        """Counts of the plan's tasks, and whether anything more can run.

        Raises:
            PlanNotFound: The id is unknown.
        """
        counts = dict.fromkeys(TaskStatus, 0)
        unhindered: Counter[TaskStatus] = Counter()
        with self._db.read() as tx:
            for status, count, free in tx.all(_COUNTS, plan=lookups.plan(tx, id).id):
                counts[status], unhindered[status] = count, free
        ready = sum(unhindered[status] for status in QUEUED)
        running = counts[TaskStatus.RUNNING]
        return Progress(
            total=sum(counts.values()),
            done=counts[TaskStatus.DONE],
            ready=ready,
            running=running,
            approval=counts[TaskStatus.READY_PENDING_APPROVAL],
            blocked=counts[TaskStatus.BLOCKED],
            failed=counts[TaskStatus.FAILED],
            finished=not (ready or running or unhindered[TaskStatus.READY_PENDING_APPROVAL]),
            counts=counts,
        )

    def explain(
        self,
        id: str,
        *,
        worker_id: str | None = None,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
    ) -> dict[str, Explanation]:
        """For each task that has not succeeded, why it is where it is.

        A provider's pause and budgets are looked at only for a `worker_id`. The reservations are
        those that the worker would ask `claims.next` for.

        Raises:
            PlanNotFound, WorkerNotFound: An id is unknown.
        """
        hold = Amounts.to_reserve(reserve_usd, reserve_tokens)
        with self._db.read(snapshot=True) as tx:
            provider = None if worker_id is None else lookups.worker(tx, worker_id).provider
            return Obstacles(tx, lookups.plan(tx, id), provider, hold, lock=False).of_all()

    @retried
    def delete(self, id: str, *, actor: str | None = None) -> None:
        """Delete a plan with its tasks, claims and messages. Its events and spend stay.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidState: One of its tasks is running.
        """
        with self._db.write() as tx:
            plan = lookups.plan(tx, id, lock=True)
            for task_id, status in tx.all(_LOCK_TASKS, plan=id):
                if status == TaskStatus.RUNNING:
                    raise InvalidState(f"task {task_id!r} is running; cancel it, or let it end")
            slug = tx.one(_GET, plan=id).slug
            delete_rows(tx, models.Plan.__table__, models.Plan.id == id)
            log_plan(tx, plan, EventKind.PLAN_DELETED, actor, {"slug": slug})

    def list(
        self, project_id: str | None = None, statuses: Iterable[str] | None = None
    ) -> builtins.list[Plan]:
        """Plans, the one changed last first.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: A status is unknown.
        """
        wanted = [str(s) for s in validation.members(statuses, PlanStatus, "statuses")]
        with self._db.read() as tx:
            if project_id is None:
                return PLAN.all(tx.run(_LIST, statuses=wanted))
            project_id = lookups.project(tx, project_id)
            return PLAN.all(tx.run(_LIST_OF_PROJECT, project=project_id, statuses=wanted))


def log_plan(tx: Transaction, plan: AnyRow, kind: EventKind, actor: object, payload: Any) -> None:
    """Log an event about a plan."""
    who = validation.optional_identifier(actor, "actor")
    scope = {"project_id": plan.project_id, "plan_id": plan.id}
    event_log.write(tx, event_log.entry(tx, kind, event_log.ORCHESTRATOR, who, payload, **scope))
