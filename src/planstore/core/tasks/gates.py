"""Withdraws approvals, and logs that a task waits for nothing but one."""

from collections.abc import Collection

from sqlalchemy import Executable, null, select, update

from planstore.core import event_log
from planstore.core.event_log import Entry, Subject
from planstore.db.sql import among, constant, sealed
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Task
from planstore.records import EventKind, TaskStatus

AT_GATE = TaskStatus.READY_PENDING_APPROVAL


def queued_status(is_gated: bool) -> TaskStatus:
    """The status of a task that goes back to the queue."""
    return AT_GATE if is_gated else TaskStatus.PENDING


@command
def withdraw_approvals(pks: Collection[int]) -> Executable:
    """A task that is queued must then be moved to its gate."""
    return update(Task).where(among(Task.pk, pks)).values(approved_at=null())


@query(Subject)
def _waiting_only_for_approval(pks: Collection[int]) -> Executable:
    waits = (Task.status == constant(AT_GATE)) & (Task.unmet_dependencies == constant(0))
    tasks = select(*columns_of(Subject, Task, task_id=Task.id))
    return tasks.where(among(Task.pk, pks), sealed(waits)).order_by(Task.pk)


def log_approvals_needed(tx: Transaction, pks: Collection[int]) -> None:
    """Log those of the tasks that now wait only for approval. None of them did before."""
    if pks:
        kind, tasks = EventKind.TASK_APPROVAL_NEEDED, _waiting_only_for_approval.all(tx, pks)
        event_log.write_all(tx, (Entry(kind, event_log.SERVICE, subject=each) for each in tasks))
