"""Messages about a task."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Executable, insert, null, select, update

from planstore import records
from planstore.core import event_log, lookups
from planstore.core.claims import fence
from planstore.core.event_log import Entry
from planstore.core.lookups import TaskRow
from planstore.db.sql import among, constant, is_true
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Message, Task
from planstore.records import EventKind, TaskStatus

#: The roles of the messages that our own calls leave.
OPERATOR, REVIEWER, QUESTION, ANSWER, AGENT = "operator", "reviewer", "question", "answer", "agent"

_RUNNING = constant(TaskStatus.RUNNING)
_MESSAGES = (
    select(*columns_of(records.Message, Message, Task, task_id=Task.id))
    .join_from(Message, Task)
    .order_by(Message.id)
)


class _Stored(NamedTuple):
    id: int
    content: Any


@query(_Stored)
def _insert_message(
    task_pk: int, worker_id: str | None, role: str, content: Any, is_note: bool, now: datetime
) -> Executable:
    running = select(Task.attempts).where(Task.pk == task_pk, Task.status == _RUNNING)
    return (
        insert(Message)
        .values(task_pk=task_pk, worker_id=worker_id, role=role, content=content, occurred_at=now)
        .values(unread_by_attempt=running.where(is_true(is_note)).scalar_subquery())
        .returning(*columns_of(_Stored, Message))
    )


@query(records.Message)
def of_task(task_pk: int) -> Executable:
    """A task's messages, oldest first."""
    return _MESSAGES.where(Message.task_pk == task_pk)


@query(records.Message)
def unread(task_pk: int, attempt: int) -> Executable:
    """The notes that came while an attempt ran, and that it has yet to be shown."""
    return _MESSAGES.where(Message.task_pk == task_pk, Message.unread_by_attempt == attempt)


@command
def mark_as_read(ids: Collection[int]) -> Executable:
    """Record that notes have been shown."""
    return update(Message).where(among(Message.id, ids)).values(unread_by_attempt=null())


def append(
    tx: Transaction,
    task: TaskRow,
    role: str,
    content: Any,
    worker_id: str | None = None,
    actor: str | None = None,
) -> records.Message:
    """Store a message. Its content is not logged, since the log outlives a deleted plan."""
    is_note = worker_id is None and role not in (AGENT, ANSWER)  # `ask` hands over an answer.
    id, stored = _insert_message.one(tx, task.pk, worker_id, role, content, is_note, tx.now)
    stream = event_log.ORCHESTRATOR if worker_id is None else event_log.WORKER
    payload, subject = {"message_id": id, "role": role}, event_log.about_task(task)
    event_log.write(tx, Entry(EventKind.MESSAGE_ADDED, stream, actor, payload, subject))
    return records.Message(id, task.plan_id, task.id, worker_id, role, stored, tx.now)


def append_as_holder(tx: Transaction, token: str, text: str) -> records.Message:
    """Store a message on a claim's task, if the claim is live."""
    claim = fence.enter(tx, token)
    task = lookups.task(tx, claim.plan_id, claim.task_id)
    return append(tx, task, AGENT, text, claim.worker_id, claim.session_id)
