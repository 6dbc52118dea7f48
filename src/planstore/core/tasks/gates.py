"""Copies and clears approvals, and logs that a task waits for nothing but one."""

from collections.abc import Collection

from sqlalchemy import Executable, null, select, update
from sqlalchemy.orm import aliased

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
def copy_approval(whole_pk: int, part_pks: Collection[int]) -> Executable:
    """Give ungated parts their whole's gate and approval, so that each can lose that approval."""
    whole = aliased(Task, name="whole")
    approved_at = select(whole.approved_at).where(whole.pk == whole_pk).scalar_subquery()
    ungated = update(Task).where(among(Task.pk, part_pks), ~Task.requires_approval)
    return ungated.values(requires_approval=True, approved_at=approved_at)


@command
def clear_approvals(pks: Collection[int]) -> Executable:
    """For tasks that the caller is about to move, and whose move it logs."""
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
