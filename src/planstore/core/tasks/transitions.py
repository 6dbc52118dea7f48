"""The one place where a task changes status. It logs that, and tells runs and dependants."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, case, null, select, type_coerce, update

from planstore import records
from planstore.core import event_log, locks
from planstore.core.event_log import Entry, about_task
from planstore.core.runs import states
from planstore.core.tasks import readiness
from planstore.core.tasks.readiness import EdgeChange, EdgeToTask
from planstore.core.tasks.reading import TASK_COLUMNS
from planstore.db.sql import AnySelect, among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Task, Worker
from planstore.models.tasks import IS_GATED, SETTLED, Listing
from planstore.records import EventKind, TaskStatus
from planstore.validation import EncodedJson


class TaskChanges(TypedDict, total=False):
    """The columns that can be set together with a status."""

    reason: str | None
    evidence: EncodedJson | None
    not_before: datetime | None
    approved_at: datetime
    retry_count: int
    reclaim_count: int
    listing: Listing


@dataclass(slots=True)
class Move:
    """One task's part in a change of status: its event, and the columns to set with it."""

    task_pk: int
    before: TaskStatus
    actor: str | None = None
    payload: Any = None
    changes: TaskChanges = field(default_factory=lambda: TaskChanges())
    failed_ancestor: str | None = None

    def edge_change(self, to: TaskStatus) -> EdgeChange:
        """What it does to the task's dependants."""
        before, after = (readiness.edge_status(s, self.failed_ancestor) for s in (self.before, to))
        return EdgeChange.between(before, after)


class StartedTask(NamedTuple):
    """A task that has just become `running`."""

    task: records.Task
    pk: int
    sort_ordinal: int


class _MovedTask(NamedTuple):
    pk: int
    id: str
    plan_id: str
    project_id: str
    has_runs: bool


@query(_MovedTask)
def _set_status(
    pks: Collection[int], to: TaskStatus, now: datetime, **changes: Unpack[TaskChanges]
) -> Executable:
    status = type_coerce(to, Task.status.type)
    # A sync can add a gate to a running task, which meets it on its way back to the queue.
    meets_gate = (status == constant(TaskStatus.PENDING)) & IS_GATED
    return (
        update(Task)
        .where(among(Task.pk, pks))
        .values(
            status=case((meets_gate, constant(TaskStatus.READY_PENDING_APPROVAL)), else_=status),
            claimed_by_session=null(),
            claimed_by_worker_id=null(),
            updated_at=now,
        )
        .returning(*columns_of(_MovedTask, Task))
    )


@command
def _change_task(task_pk: int, **changes: Unpack[TaskChanges]) -> Executable:
    return update(Task).where(Task.pk == task_pk)


class Transition:
    """Gives tasks a status other than `running`. Making it sends the statements and does not wait.

    The caller has the lock of each task, or of its live claim. A task's run ends when the task
    settles, or with `fail_runs`, and takes the event's payload as its receipt. A caller that has
    locked the tasks against new edges may give the `edges` to them.
    """

    def __init__(
        self,
        tx: Transaction,
        moves: Sequence[Move],
        to: TaskStatus,
        kind: EventKind,
        stream: str,
        *,
        fail_runs: bool = False,
        edges: Sequence[EdgeToTask] | None = None,
    ) -> None:
        self._tx, self._moves, self._kind, self._stream = tx, moves, kind, stream
        self._run_outcome = TaskStatus.FAILED if fail_runs else to
        if not moves:
            return
        edge_changes = {move.task_pk: move.edge_change(to) for move in moves}
        if edges is None:
            edges = _lock_and_read_edges(tx, [pk for pk, it in edge_changes.items() if any(it)])
        are_alike = all(move.changes == moves[0].changes for move in moves)
        shared = TaskChanges(not_before=None) | (moves[0].changes if are_alike else {})
        self._moved = _set_status.send(tx, list(edge_changes), to, tx.now, **shared)
        if not are_alike:
            with _change_task.many(tx) as change_task:
                for move in (move for move in moves if move.changes):
                    change_task(move.task_pk, **move.changes)
        self._recounts = readiness.tell_dependants(tx, edges, edge_changes)

    def finish(self) -> list[int]:
        """Log the change, and have runs follow it. Returns the other tasks that it made ready."""
        tx, moves = self._tx, self._moves
        if not moves:
            return []
        tasks = {task.pk: task for task in self._moved.all()}
        event_log.write_all(tx, (self._entry(move, tasks[move.task_pk]) for move in moves))
        receipts = {move.task_pk: move.payload for move in moves if tasks[move.task_pk].has_runs}
        if self._run_outcome in SETTLED:
            states.finish_with_tasks(tx, self._run_outcome, receipts)
        else:
            states.follow_tasks(tx, receipts)
        return readiness.finish(tx, self._recounts)

    def _entry(self, move: Move, task: _MovedTask) -> Entry:
        return Entry(self._kind, self._stream, move.actor, move.payload, about_task(task))


def move(
    tx: Transaction,
    moves: Sequence[Move],
    to: TaskStatus,
    kind: EventKind,
    stream: str,
    *,
    fail_runs: bool = False,
) -> None:
    """Make a `Transition`, and finish it."""
    Transition(tx, moves, to, kind, stream, fail_runs=fail_runs).finish()


def _lock_and_read_edges(tx: Transaction, pks: list[int]) -> list[EdgeToTask]:
    if not pks:
        return []
    locks.tasks_against_new_edges(tx, pks)
    return readiness.edges_to.all(tx, pks)


def starting(chosen: AnySelect, worker_id: str, now: datetime) -> Executable:
    """The statement that makes the chosen tasks `running`. Its rows go to `finish_starting`."""
    session_id = select(Worker.session_id).where(Worker.id == worker_id).scalar_subquery()
    return (
        update(Task)
        .where(among(Task.pk, chosen))
        .values(
            status=constant(TaskStatus.RUNNING),
            attempts=Task.attempts + constant(1),
            claimed_by_worker_id=worker_id,
            claimed_by_session=session_id,
            not_before=null(),
            updated_at=now,
        )
        .returning(*columns_of(StartedTask, Task, task=TASK_COLUMNS))
    )


def finish_starting(tx: Transaction, started: list[StartedTask]) -> list[StartedTask]:
    """Log tasks that have been started, and return them in claim order."""
    in_order = sorted(started, key=lambda each: (-each.task.priority, each.sort_ordinal, each.pk))
    kind, stream = EventKind.TASK_CLAIMED, event_log.WORKER
    tasks = (each.task for each in in_order)
    event_log.write_all(
        tx, (Entry(kind, stream, task.claimed_by_session, None, about_task(task)) for task in tasks)
    )
    return in_order
