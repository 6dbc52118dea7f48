"""Tasks: reading them, adding them, and what an operator does to them."""

import builtins
from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import aliased

from planstore import models, validation
from planstore.core import event_log, lookups
from planstore.core.claiming import fence
from planstore.core.record_columns import TASK
from planstore.core.tasks import creating, edges, hand_edits, prerequisites, readiness, transitions
from planstore.core.tasks.specs import Batch
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among, constant
from planstore.errors import InvalidState
from planstore.models import Claim, Dependency
from planstore.models.claims import IS_LIVE
from planstore.models.tasks import CLAIM_ORDER, IS_READY, SETTLED, SUCCEEDED, Listing
from planstore.records import ClaimOutcome, EventKind, Task, TaskSpec, TaskStatus
from planstore.repositories.base import Repository, retried
from planstore.repositories.messages import append_message

#: What needs a person is listed first.
_LISTED_FIRST = (
    TaskStatus.READY_PENDING_APPROVAL,
    TaskStatus.BLOCKED,
    TaskStatus.RUNNING,
    TaskStatus.PENDING,
    TaskStatus.DONE,
    TaskStatus.FAILED,
)
_RANK = {status: rank for rank, status in enumerate(_LISTED_FIRST)}
_CAN_REQUEUE = (TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED, TaskStatus.SKIPPED)

_IN_PLAN = models.Task.plan_id == bindparam("plan")
_GET = TASK.select().where(_IN_PLAN, models.Task.id == bindparam("id"))
_LIST = (
    TASK.select().where(_IN_PLAN, among(models.Task.status, "statuses")).order_by(models.Task.pk)
)
_READY = TASK.select().where(_IN_PLAN, IS_READY).order_by(*CLAIM_ORDER)
_Target = aliased(models.Task)
_EDGES = (
    select(models.Task.id, _Target.id)
    .outerjoin(Dependency, Dependency.task_pk == models.Task.pk)
    .outerjoin(_Target, _Target.pk == Dependency.depends_on_pk)
    .where(_IN_PLAN)
    .order_by(models.Task.pk, _Target.pk)
)
_HAS_EDGE = select(
    exists().where(
        Dependency.task_pk == bindparam("pk"), Dependency.depends_on_pk == bindparam("target")
    )
)
_LOCK_LIVE_CLAIM = (
    select(Claim.token)
    .where(Claim.task_pk == bindparam("pk"), IS_LIVE)
    .with_for_update(key_share=True)
)
_STARTED_DEPENDANT = (
    select(models.Task.id)
    .join(Dependency, Dependency.task_pk == models.Task.pk)
    .where(Dependency.depends_on_pk == bindparam("pk"))
    .where(exists().where(Claim.task_pk == models.Task.pk))
    .where(~Dependency.spawned | (models.Task.status != constant(TaskStatus.PENDING)))
)


class Tasks(Repository):
    """`store.tasks`. Each call raises `PlanNotFound` or `TaskNotFound` for an unknown id."""

    @retried
    def create(self, plan_id: str, spec: TaskSpec, *, actor: str | None = None) -> Task:
        """Add a task to a plan. `plans.sync` leaves it alone until a list has named it.

        Raises:
            DuplicateTask: The id is taken.
            UnknownDependency, DependencyCycle: It waits for an unknown task, or for itself.
            InvalidInput: The spec is malformed.
        """
        batch, actor = Batch([spec]), validation.optional_identifier(actor, "actor")
        with self._db.write() as tx:
            plan = lookups.plan(tx, plan_id, lock=True)
            pks = creating.add_tasks(tx, plan, batch, listed=False)
            if spec.depends_on:  # No list has named these edges.
                hand_edits.store(tx, pks[0], {hand_edits.EDGES: []})
            creating.log_created(tx, plan, batch.specs, actor)
            return readiness.tasks(tx, pks)[0]

    @retried
    def add_dependency(self, plan_id: str, task_id: str, depends_on: str) -> None:
        """Make a task wait for another. An edge that is already there is fine.

        Raises:
            DependencyCycle: The other task waits for this one; `path` says how.
            InvalidState: The task is running, done, skipped or decomposed.
        """
        with self._db.write() as tx:
            lookups.plan(tx, plan_id, lock=True)
            target = lookups.task(tx, plan_id, depends_on)
            targets = edges.with_parts(tx, plan_id, edges.pin(tx, plan_id, [target.id]).values())
            task = lookups.task(tx, plan_id, task_id, lock=True)
            if task.status != TaskStatus.RUNNING and task.status not in SUCCEEDED:
                hand_edits.remember(tx, task.pk, [hand_edits.EDGES])
                edges.link(tx, plan_id, [task.pk], targets)
                prerequisites.review(tx, plan_id)
            elif not tx.scalar(_HAS_EDGE, pk=task.pk, target=target.pk):
                raise InvalidState(f"task {task_id!r} is {task.status}, so it takes no dependency")

    def get(self, plan_id: str, id: str) -> Task:
        """One task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            lookups.task(tx, plan_id, id)
            return TASK.one(tx.one(_GET, plan=plan_id, id=id))

    def ready(self, plan_id: str) -> builtins.list[Task]:
        """The queued tasks whose dependencies and gate are met, in claim order.

        Raises:
            PlanNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            return TASK.all(tx.run(_READY, plan=lookups.plan(tx, plan_id).id))

    def dependencies(self, plan_id: str) -> dict[str, builtins.list[str]]:
        """For every task of the plan, the ids of those that it waits for, met or not.

        Raises:
            PlanNotFound: The id is unknown.
        """
        found: dict[str, builtins.list[str]] = {}
        with self._db.read() as tx:
            for id, target in tx.each(_EDGES, plan=lookups.plan(tx, plan_id).id):
                targets = found.setdefault(id, [])
                if target is not None:
                    targets.append(target)
        return found

    @retried
    def approve(self, plan_id: str, id: str, *, actor: str | None = None) -> bool:
        """Let a task through its gate. False if it has none, or is past it.

        Raises:
            InvalidState: It was cancelled at the gate; requeue it first.
        """
        with self._db.write() as tx:
            task = lookups.task(tx, plan_id, id, lock=True)
            if task.status == TaskStatus.READY_PENDING_APPROVAL:
                _move(
                    tx, task, TaskStatus.READY, EventKind.TASK_APPROVED, actor, approved_at=tx.now
                )
                return True
            if transitions.is_gated(task) and task.status not in (*SUCCEEDED, TaskStatus.RUNNING):
                raise InvalidState(f"task {id!r} is {task.status}; requeue it, then approve it")
            return False

    @retried
    def requeue(
        self, plan_id: str, id: str, *, note: str | None = None, actor: str | None = None
    ) -> None:
        """Give a blocked, failed, cancelled or skipped task a fresh start, with zeroed counters.

        A gate that was never approved closes again. `note` becomes a message on the task.

        Raises:
            InvalidState: It has another status, or was skipped and a dependant has started.
        """
        note = validation.optional_text(note, "note")
        with self._db.write() as tx:
            task = _lock_with_plan(tx, plan_id, id)
            if task.status not in _CAN_REQUEUE:
                raise InvalidState(
                    f"task {id!r} is {task.status}; requeue takes {', '.join(_CAN_REQUEUE)}"
                )
            to = (
                TaskStatus.READY_PENDING_APPROVAL
                if transitions.is_gated(task)
                else TaskStatus.PENDING
            )
            _move(tx, task, to, EventKind.TASK_REQUEUED, actor, retry_count=0, reclaim_count=0)
            # Asked after the move, which has locked the dependants against claims.
            if task.status == TaskStatus.SKIPPED and (
                started := tx.scalar(_STARTED_DEPENDANT, pk=task.pk)
            ):
                raise InvalidState(
                    f"task {id!r} was skipped and {started!r} has started without it; "
                    "create a new task instead"
                )
            if note:
                append_message(tx, task, "operator", note)

    @retried
    def skip(
        self, plan_id: str, id: str, *, reason: str | None = None, actor: str | None = None
    ) -> None:
        """Let a task's dependants go ahead without it. Skipping it again changes nothing.

        Raises:
            InvalidState: It is running, done or decomposed.
        """
        with self._db.write() as tx:
            task = _lock_with_plan(tx, plan_id, id)
            if task.status in (TaskStatus.RUNNING, TaskStatus.DONE, TaskStatus.DECOMPOSED):
                raise InvalidState(f"task {id!r} is {task.status}, so it cannot be skipped")
            if task.status != TaskStatus.SKIPPED:
                _move(tx, task, TaskStatus.SKIPPED, EventKind.TASK_SKIPPED, actor, reason)

    @retried
    def cancel(
        self, plan_id: str, id: str, *, reason: str | None = None, actor: str | None = None
    ) -> None:
        """Stop a task, ending any live claim. Its dependants keep waiting. A repeat is fine.

        Raises:
            InvalidState: It is done, skipped or decomposed.
        """
        with self._db.write() as tx:
            tx.scalar(_LOCK_LIVE_CLAIM, pk=lookups.task(tx, plan_id, id).pk)
            task = _lock_with_plan(tx, plan_id, id)
            if task.status in SUCCEEDED:
                raise InvalidState(f"task {id!r} is {task.status}, so it cannot be cancelled")
            if task.status == TaskStatus.CANCELLED and task.listing != Listing.REMOVED:
                return
            # Asked again, since it may have been claimed before we had its lock.
            if token := tx.scalar(_LOCK_LIVE_CLAIM, pk=task.pk):
                why = validation.optional_text(reason, "reason")
                fence.end(tx, [token], ClaimOutcome.CANCELLED, why)
            _move(tx, task, TaskStatus.CANCELLED, EventKind.TASK_CANCELLED, actor, reason)

    def list(self, plan_id: str, statuses: Iterable[str] | None = None) -> builtins.list[Task]:
        """A plan's tasks: at a gate, blocked, running, pending, done, failed, then the rest.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidInput: A status is unknown.
        """
        wanted = [str(s) for s in validation.members(statuses, TaskStatus, "statuses")]
        with self._db.read() as tx:
            tasks = TASK.all(tx.run(_LIST, plan=lookups.plan(tx, plan_id).id, statuses=wanted))
        return sorted(tasks, key=lambda task: _RANK.get(task.status, len(_RANK)))


def _lock_with_plan(tx: Transaction, plan_id: str, id: str) -> AnyRow:
    """The plan's lock is for the review of its prerequisites, which follows the change."""
    lookups.plan(tx, plan_id, lock=True)
    return lookups.task(tx, plan_id, id, lock=True)


def _move(
    tx: Transaction,
    task: AnyRow,
    to: TaskStatus,
    kind: EventKind,
    actor: str | None,
    reason: str | None = None,
    **changes: Any,
) -> None:
    payload = {"from": str(task.status), "to": str(to)}
    if text := validation.optional_text(reason, "reason"):
        payload["reason"] = text
    if to in SETTLED:  # An earlier attempt's reason must not pass for the operator's.
        changes["reason"] = text
    if task.listing == Listing.REMOVED:  # The operator has overruled the sync that removed it.
        changes["listing"] = Listing.UNLISTED
    actor = validation.optional_identifier(actor, "actor")
    move = transitions.Move(task.pk, task.status, actor, payload, changes)
    transitions.move(tx, [move], to, kind, event_log.ORCHESTRATOR)
    if kind != EventKind.TASK_APPROVED:
        prerequisites.review(tx, task.plan_id)
