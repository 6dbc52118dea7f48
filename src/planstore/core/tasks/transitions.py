"""The one place where a task changes status. It logs that, and tells runs and dependants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Boolean, Executable, bindparam, case, null, select, update

from planstore import records
from planstore.core import event_log
from planstore.core.record_columns import TASK
from planstore.core.runs import states
from planstore.core.tasks import readiness
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, AnySelect, among, constant
from planstore.models import Task
from planstore.models.tasks import SETTLED
from planstore.records import EventKind, TaskStatus

_GIVEN = select(Task.pk).where(among(Task.pk, "pks")).order_by(Task.pk)
_KEYS = (Task.pk, Task.id, Task.plan_id, Task.project_id, Task.has_runs, Task.failed_ancestor)
# A sync can add a gate to a running task, which meets it on its way back to the queue.
_STATUS = case(
    (
        bindparam("is_queued", type_=Boolean) & Task.requires_approval & Task.approved_at.is_(None),
        constant(TaskStatus.READY_PENDING_APPROVAL),
    ),
    else_=bindparam("to", type_=Task.status.type),
)
_SET_STATUS = update(Task).values(status=_STATUS).returning(*_KEYS)
_MOVE = _SET_STATUS.where(among(Task.pk, "pks"))
# FOR UPDATE waits for whoever is adding an edge to the task, and has read its old status.
_SETTLE = _SET_STATUS.where(among(Task.pk, _GIVEN.with_for_update()))
_AMEND = update(Task).where(Task.pk == bindparam("task_pk"))


@dataclass(slots=True)
class Move:
    """One task's part in a change of status: columns to set with it, and its event."""

    task_pk: int
    before: TaskStatus
    actor: str | None = None
    payload: Any = None
    changes: Mapping[str, Any] = field(default_factory=dict)


def move(
    tx: Transaction,
    moves: Sequence[Move],
    to: TaskStatus,
    kind: EventKind,
    stream: str,
    *,
    fail_runs: bool = False,
) -> list[int]:
    """Give tasks a status other than `running`. Returns the other tasks that this made ready.

    The caller holds the lock of each task, or of its live claim. A task's run ends when the task
    settles, or with `fail_runs`, and takes the event's payload as its receipt.
    """
    if not moves:
        return []
    settling = [each for each in moves if readiness.affects_dependants(each.before, to)]
    alike = all(each.changes == moves[0].changes for each in moves)
    rows = tx.all(
        _SETTLE if settling else _MOVE,
        pks=[each.task_pk for each in moves],
        to=to,
        is_queued=to == TaskStatus.PENDING,
        updated_at=tx.now,
        claimed_by_session=None,
        claimed_by_worker_id=None,
        **{"not_before": None, **(moves[0].changes if alike else {})},
    )
    if not alike:
        tx.run_many(_AMEND, [{"task_pk": m.task_pk, **m.changes} for m in moves if m.changes])
    tasks = {row.pk: row for row in rows}
    event_log.write(
        tx,
        *(
            event_log.task_entry(tx, tasks[m.task_pk], kind, stream, m.actor, m.payload)
            for m in moves
        ),
    )
    receipts = {each.task_pk: each.payload for each in moves if tasks[each.task_pk].has_runs}
    if receipts and (to in SETTLED or fail_runs):
        states.finish_with_tasks(tx, TaskStatus.FAILED if fail_runs else to, receipts)
    else:
        states.follow_tasks(tx, receipts)
    settled = {
        each.task_pk: (readiness.edge_status(each.before, tasks[each.task_pk].failed_ancestor), to)
        for each in settling
    }
    return readiness.propagate(tx, settled) if settled else []


def is_gated(task: AnyRow) -> bool:
    """Whether the task needs an approval that it has not had."""
    return bool(task.requires_approval and task.approved_at is None)


def starting(chosen: AnySelect) -> Executable:
    """The statement with which `start` runs the tasks that a query chooses."""
    return (
        update(Task)
        .where(among(Task.pk, chosen))
        .values(
            status=constant(TaskStatus.RUNNING),
            attempts=Task.attempts + constant(1),
            claimed_by_worker_id=bindparam("worker"),
            claimed_by_session=bindparam("session"),
            not_before=null(),
            updated_at=bindparam("now"),
        )
        .returning(*TASK.columns, Task.sort_ordinal, Task.pk)
    )


def start(
    tx: Transaction, statement: Executable, worker: AnyRow, **parameters: Any
) -> dict[int, records.Task]:
    """Make tasks `running` under a worker. Returns them by key, in claim order."""
    session_id = worker.session_id
    rows = tx.all(statement, worker=worker.id, session=session_id, now=tx.now, **parameters)
    in_order = sorted(rows, key=lambda row: (-row.priority, row.sort_ordinal, row.pk))
    started = {row.pk: TASK.one(row) for row in in_order}
    kind = EventKind.TASK_CLAIMED
    event_log.write(
        tx,
        *(
            event_log.task_entry(tx, t, kind, event_log.WORKER, session_id)
            for t in started.values()
        ),
    )
    return started
