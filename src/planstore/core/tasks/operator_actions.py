"""What is done to a task without a claim: approve, requeue, skip, cancel, block, answer."""

from collections.abc import Collection
from datetime import datetime
from typing import Unpack

from sqlalchemy import Executable, exists, func, select

from planstore import records
from planstore.core import event_log, locks, lookups
from planstore.core.claims import endings, revocation
from planstore.core.event_log import Entry
from planstore.core.lookups import TaskRow
from planstore.core.tasks import (
    family,
    fields,
    gates,
    listing,
    messages,
    milestones,
    questions,
    spawners,
    transitions,
)
from planstore.core.tasks.transitions import Move, TaskChanges
from planstore.db.sql import among, constant
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, InvalidState
from planstore.models import Claim, Dependency, Task
from planstore.models.tasks import QUEUED, RUNNING_OR_SUCCEEDED, SETTLED, Listing
from planstore.records import EventKind, TaskStatus
from planstore.records.tasks import SUCCEEDED

_CAN_REQUEUE = (TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED, TaskStatus.SKIPPED)
_CAN_BLOCK = (*QUEUED, gates.AT_GATE, TaskStatus.BLOCKED)
_WAS_ANSWERED = "its question was answered"


@query(str)
def _started_dependants(pks: Collection[int]) -> Executable:
    return (
        select(Task.id)
        .join(Dependency, Dependency.task_pk == Task.pk)
        .where(among(Dependency.depends_on_pk, pks), exists().where(Claim.task_pk == Task.pk))
        .where(~Dependency.spawned | (Task.status != constant(TaskStatus.PENDING)))
        .limit(1)
    )


@query(datetime, replan=True)
def _last_finish_before(plan_id: str, task_pk: int) -> Executable:
    direct = select(Dependency.depends_on_pk).where(Dependency.task_pk == task_pk)
    work = milestones.work_behind(plan_id, among(Task.pk, direct), milestones.stands_for_others)
    return select(func.max(Task.finished_at)).where(among(Task.pk, select(work.c.pk)))


def approve(
    tx: Transaction,
    plan_id: str,
    id: str,
    note: str | None,
    seen: records.Task | None,
    actor: str | None,
) -> bool:
    """Let a task through its gate. False if it has none, or is past it."""
    if lookups.task(tx, plan_id, id).milestone:  # It may be done at once.
        locks.task_and_dependants(tx, plan_id, id)
    task = lookups.task(tx, plan_id, id, lock=True)
    if seen is not None:
        _refuse_if_changed(listing.by_keys.one(tx, [task.pk]), seen)
    if task.status == TaskStatus.READY_PENDING_APPROVAL:
        if note:
            messages.append(tx, task, messages.OPERATOR, note, actor=actor)
        # A reopening goes by this time, so it must follow the work even if the clock was set back.
        now = max(tx.now, _last_finish_before.first(tx, plan_id, task.pk) or tx.now)
        _move(tx, task, TaskStatus.READY, EventKind.TASK_APPROVED, actor, note, approved_at=now)
        return True
    if task.is_gated and task.status not in RUNNING_OR_SUCCEEDED:
        raise InvalidState(f"task {id!r} is {task.status}; requeue it, then approve it")
    return False


def requeue(tx: Transaction, plan_id: str, id: str, note: str | None, actor: str | None) -> None:
    """Give a task a fresh start."""
    task = locks.task_and_dependants(tx, plan_id, id)
    if task.status not in _CAN_REQUEUE:
        hint = "; to have it done again, reopen it" if task.status == TaskStatus.DONE else ""
        takes = ", ".join(_CAN_REQUEUE)
        raise InvalidState(f"task {id!r} is {task.status}; requeue takes {takes}{hint}")
    if task.status == TaskStatus.SKIPPED:
        _refuse_if_a_dependant_has_started(tx, task)
    if note:
        messages.append(tx, task, messages.OPERATOR, note, actor=actor)
    questions.withdraw(tx, task.pk)
    to = gates.queued_status(task.is_gated)
    _move(tx, task, to, EventKind.TASK_REQUEUED, actor, **transitions.ZEROED_COUNTERS)
    spawners.review(tx, plan_id)


def skip(tx: Transaction, plan_id: str, id: str, reason: str | None, actor: str | None) -> None:
    """Let a task's dependants go ahead without it."""
    task = locks.task_and_dependants(tx, plan_id, id)
    if task.status == TaskStatus.SKIPPED:
        return
    if task.status in RUNNING_OR_SUCCEEDED:
        raise InvalidState(f"task {id!r} is {task.status}, so it cannot be skipped")
    _move(tx, task, TaskStatus.SKIPPED, EventKind.TASK_SKIPPED, actor, reason)
    spawners.review(tx, plan_id)


def cancel(
    tx: Transaction, plan_id: str, id: str, reason: str | None, actor: str | None, *, cascade: bool
) -> list[int]:
    """Stop a task, and with `cascade` its open descendants. Returns those in either case."""

    def open_descendants() -> list[family.Relative]:
        found = family.descendants(tx, plan_id, id, planned=True)
        return [each for each in found if each.status not in SETTLED]

    pks = [lookups.task(tx, plan_id, id).pk]
    if cascade:
        pks += [each.pk for each in open_descendants()]
    revocation.lock_claims_on(tx, pks)
    task = locks.task_and_dependants(tx, plan_id, id)
    children = open_descendants()
    if task.status not in SUCCEEDED:
        _cancel(tx, task, reason, actor)
    elif not (cascade and children):
        hint = "; with cascade, its open children can" if children else ""
        raise InvalidState(f"task {id!r} is {task.status}, so it cannot be cancelled{hint}")
    for child in children if cascade else ():
        locked = locks.task_and_dependants(tx, plan_id, child.id)
        if locked.status not in SETTLED:
            _cancel(tx, locked, reason or f"{id!r} was cancelled", actor)
    spawners.review(tx, plan_id)
    return [child.pk for child in children]


def _cancel(tx: Transaction, task: TaskRow, reason: str | None, actor: str | None) -> None:
    ending = endings.CANCELLED
    if task.status != ending.status or task.listing == Listing.REMOVED:
        revocation.end_claims_on(tx, [task.pk], ending, reason)
        _move(tx, task, ending.status, ending.event, actor, reason)


def block(tx: Transaction, plan_id: str, id: str, reason: str, actor: str | None) -> None:
    """Set aside a task that is waiting, until it is requeued."""
    task = _lock_with_plan(tx, plan_id, id)
    if task.status not in _CAN_BLOCK:
        raise InvalidState(f"task {id!r} is {task.status}; block takes {', '.join(_CAN_BLOCK)}")
    questions.withdraw(tx, task.pk)  # An answer to it must not undo this.
    _move(tx, task, TaskStatus.BLOCKED, EventKind.TASK_BLOCKED, actor, reason)
    spawners.review(tx, plan_id)


def answer(
    tx: Transaction, plan_id: str, id: str, text: str, seen: str | None, actor: str | None
) -> None:
    """Answer a task's open question, and queue the task again if it is blocked."""
    # Whoever waits for the answer gives up under this lock.
    task = _lock_with_plan(tx, plan_id, id)
    question = questions.open_of_task.first(tx, task.pk)
    if question is None:
        hint = "; to go on, requeue it with a note" if task.status == TaskStatus.BLOCKED else ""
        raise InvalidState(f"task {id!r} has no open question{hint}")
    if seen not in (None, question.text):
        raise InvalidState(f"task {id!r} now asks something else: {question.text[:200]!r}")
    questions.store_answer(tx, question.pk, text, tx.now)
    messages.append(tx, task, messages.ANSWER, text, actor=actor)
    payload = {"question": question.text, "answer": text}
    kind, stream = EventKind.TASK_ANSWERED, event_log.ORCHESTRATOR
    event_log.write(tx, Entry(kind, stream, actor, payload, event_log.about_task(task)))
    if task.status == TaskStatus.BLOCKED:
        to = gates.queued_status(task.is_gated)
        _move(tx, task, to, EventKind.TASK_REQUEUED, actor, _WAS_ANSWERED, reason=_WAS_ANSWERED)
        spawners.review(tx, plan_id)


def _refuse_if_changed(task: records.Task, seen: records.Task) -> None:
    if (seen.plan_id, seen.id) != (task.plan_id, task.id):
        raise InvalidInput(f"seen is task {seen.id!r} of plan {seen.plan_id!r}, which is another")
    changed = [f.name for f in fields.differing(task, fields.spec_of(seen)) if f.is_part_of_work]
    if changed:
        raise InvalidState(
            f"task {task.id!r} has changed since it was seen ({', '.join(changed)}); read it again"
        )


def _lock_with_plan(tx: Transaction, plan_id: str, id: str) -> TaskRow:
    lookups.plan(tx, plan_id, lock=True)
    return lookups.task(tx, plan_id, id, lock=True)


def _refuse_if_a_dependant_has_started(tx: Transaction, skipped: TaskRow) -> None:
    pks = milestones.standing_for(tx, [skipped.pk])
    locks.tasks(tx, lookups.dependants.all(tx, pks))
    if started := _started_dependants.first(tx, pks):
        raise InvalidState(
            f"task {skipped.id!r} was skipped and {started!r} has started without it; "
            "create a new task instead"
        )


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
    # An earlier attempt's reason must not pass for the operator's.
    if to in (*SETTLED, TaskStatus.BLOCKED):
        changes["reason"] = why
    if task.listing == Listing.REMOVED:  # The operator has overruled the sync that removed it.
        changes["listing"] = Listing.UNLISTED
    move = Move(task.pk, task.status, actor, payload, changes, task.failed_ancestor)
    transitions.move(tx, [move], to, kind, event_log.ORCHESTRATOR)
