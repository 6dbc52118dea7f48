"""What is done to a task without a claim: approve, requeue, skip, cancel, add a dependency."""

from collections.abc import Collection
from typing import Unpack

from sqlalchemy import Executable, exists, select

from planstore.core import event_log, locks, lookups
from planstore.core.claiming import fence
from planstore.core.lookups import TaskRow
from planstore.core.tasks import (
    derived_columns,
    edges,
    hand_edits,
    messages,
    milestones,
    transitions,
    waking_spawners,
)
from planstore.core.tasks.transitions import Move, TaskChanges
from planstore.db.backend import Deadlock
from planstore.db.sql import AnySelect, among, constant
from planstore.db.statements import query, row_lock
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState
from planstore.models import Claim, Dependency, Task
from planstore.models.claims import IS_LIVE
from planstore.models.tasks import SETTLED, SUCCEEDED, Listing
from planstore.records import ClaimOutcome, EventKind, TaskStatus

_CAN_REQUEUE = (TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED, TaskStatus.SKIPPED)
_RUNNING_OR_SUCCEEDED = (TaskStatus.RUNNING, *SUCCEEDED)


def _live_token(task_pk: int) -> AnySelect:
    return select(Claim.token).where(Claim.task_pk == task_pk, IS_LIVE)


_find_live_token = query(str)(_live_token)


@row_lock
def _lock_live_claim(task_pk: int) -> Executable:
    return _live_token(task_pk).with_for_update(key_share=True)


@query(str)
def _lock_live_claim_if_free(task_pk: int) -> Executable:
    return _live_token(task_pk).with_for_update(key_share=True, skip_locked=True)


@query(str)
def _started_dependants(pks: Collection[int]) -> Executable:
    return (
        select(Task.id)
        .join(Dependency, Dependency.task_pk == Task.pk)
        .where(among(Dependency.depends_on_pk, pks), exists().where(Claim.task_pk == Task.pk))
        .where(~Dependency.spawned | (Task.status != constant(TaskStatus.PENDING)))
        .limit(1)
    )


def approve(tx: Transaction, plan_id: str, id: str, actor: str | None) -> bool:
    """Let a task through its gate. False if it has none, or is past it."""
    if lookups.task(tx, plan_id, id).milestone:  # It may be done at once.
        locks.task_and_dependants(tx, plan_id, id)
    task = lookups.task(tx, plan_id, id, lock=True)
    if task.status == TaskStatus.READY_PENDING_APPROVAL:
        _move(tx, task, TaskStatus.READY, EventKind.TASK_APPROVED, actor, approved_at=tx.now)
        return True
    if task.is_gated and task.status not in _RUNNING_OR_SUCCEEDED:
        raise InvalidState(f"task {id!r} is {task.status}; requeue it, then approve it")
    return False


def requeue(tx: Transaction, plan_id: str, id: str, note: str | None, actor: str | None) -> None:
    """Give a task a fresh start."""
    task = locks.task_and_dependants(tx, plan_id, id)
    if task.status not in _CAN_REQUEUE:
        raise InvalidState(f"task {id!r} is {task.status}; requeue takes {', '.join(_CAN_REQUEUE)}")
    if task.status == TaskStatus.SKIPPED:
        _refuse_if_a_dependant_has_started(tx, task)
    to = TaskStatus.READY_PENDING_APPROVAL if task.is_gated else TaskStatus.PENDING
    _move(tx, task, to, EventKind.TASK_REQUEUED, actor, retry_count=0, reclaim_count=0)
    waking_spawners.review(tx, plan_id)
    if note:
        messages.append(tx, task, "operator", note)


def skip(tx: Transaction, plan_id: str, id: str, reason: str | None, actor: str | None) -> None:
    """Let a task's dependants go ahead without it."""
    task = locks.task_and_dependants(tx, plan_id, id)
    if task.status == TaskStatus.SKIPPED:
        return
    if task.status in _RUNNING_OR_SUCCEEDED:
        raise InvalidState(f"task {id!r} is {task.status}, so it cannot be skipped")
    _move(tx, task, TaskStatus.SKIPPED, EventKind.TASK_SKIPPED, actor, reason)
    waking_spawners.review(tx, plan_id)


def cancel(tx: Transaction, plan_id: str, id: str, reason: str | None, actor: str | None) -> None:
    """Stop a task, ending any live claim."""
    _lock_live_claim(tx, lookups.task(tx, plan_id, id).pk)
    task = locks.task_and_dependants(tx, plan_id, id)
    if task.status in SUCCEEDED:
        raise InvalidState(f"task {id!r} is {task.status}, so it cannot be cancelled")
    if task.status == TaskStatus.CANCELLED and task.listing != Listing.REMOVED:
        return
    if token := _find_live_token.first(tx, task.pk):
        # If it was claimed while we waited, its holder may now be waiting for us.
        if not _lock_live_claim_if_free.first(tx, task.pk):
            raise Deadlock(f"task {id!r} was claimed while it was being cancelled; try again")
        fence.end(tx, [token], ClaimOutcome.CANCELLED, reason)
    _move(tx, task, TaskStatus.CANCELLED, EventKind.TASK_CANCELLED, actor, reason)
    waking_spawners.review(tx, plan_id)


def add_dependency(tx: Transaction, plan_id: str, id: str, depends_on: str) -> None:
    """Make a task wait for another."""
    lookups.plan(tx, plan_id, lock=True)
    target, task = lookups.task(tx, plan_id, depends_on), lookups.task(tx, plan_id, id)
    has_edge = bool(edges.between.all(tx, [task.pk], [target.pk]))
    if _takes_dependencies(task):
        note = hand_edits.note_before_editing(tx, task.pk, [hand_edits.EDGES])
        edges.link_to_named(tx, plan_id, task.pk, [target.id])
        if note:
            hand_edits.store(tx, task.pk, note)
        if task.milestone and not has_edge:
            milestones.forget_tick(tx, task.pk)
            transitions.settle_milestones(tx, [task.pk])
            derived_columns.reroute_dependants(tx, [task.pk])
        waking_spawners.review(tx, plan_id)
        task = lookups.task(tx, plan_id, id)  # It may have been claimed before `link` locked it.
    if not (_takes_dependencies(task) or has_edge):
        raise InvalidState(f"task {id!r} is {task.status}, so it takes no dependency")


def _refuse_if_a_dependant_has_started(tx: Transaction, skipped: TaskRow) -> None:
    pks = milestones.standing_for(tx, [skipped.pk])
    locks.tasks(tx, lookups.dependants.all(tx, pks))
    if started := _started_dependants.first(tx, pks):
        raise InvalidState(
            f"task {skipped.id!r} was skipped and {started!r} has started without it; "
            "create a new task instead"
        )


def _takes_dependencies(task: TaskRow) -> bool:
    is_done_milestone = task.milestone and task.status == TaskStatus.DONE
    return is_done_milestone or task.status not in _RUNNING_OR_SUCCEEDED


def _move(
    tx: Transaction,
    task: TaskRow,
    to: TaskStatus,
    kind: EventKind,
    actor: str | None,
    why: str | None = None,
    **changes: Unpack[TaskChanges],
) -> None:
    payload = {"from": str(task.status), "to": str(to)}
    if why:
        payload["reason"] = why
    if to in SETTLED:  # An earlier attempt's reason must not pass for the operator's.
        changes["reason"] = why
    if task.listing == Listing.REMOVED:  # The operator has overruled the sync that removed it.
        changes["listing"] = Listing.UNLISTED
    move = Move(task.pk, task.status, actor, payload, changes, task.failed_ancestor)
    transitions.move(tx, [move], to, kind, event_log.ORCHESTRATOR)
