"""The one place where a task changes status. It logs that, and has all else follow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, case, func, null, select, type_coerce, update

from planstore import records
from planstore.core import event_log, locks
from planstore.core.event_log import Entry, about_task
from planstore.core.runs import states
from planstore.core.tasks import gates, milestones, readiness
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.core.tasks.milestones import Milestone
from planstore.core.tasks.readiness import Edge, EdgeChange, Effects
from planstore.db.sql import AnySelect, among, constant
from planstore.db.statements import Pending, columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Task, Worker
from planstore.models.tasks import IS_GATED, QUEUED, SETTLED, Listing
from planstore.records import EventKind, TaskStatus
from planstore.records.validation import EncodedJson

_IS_REACHED = "the milestone's dependencies are met"
_WAITS_AGAIN = "a dependency of the milestone is open"


class TaskChanges(TypedDict, total=False):
    """The columns that can be set together with a status."""

    reason: str | None
    evidence: EncodedJson | None
    not_before: datetime | None
    approved_at: datetime
    retry_count: int
    reclaim_count: int
    send_back_count: int
    steps_counted: int
    give_back_count: int
    outage_count: int
    own_outage_count: int
    outage_since: datetime | None
    wanted_usd: Decimal | None
    wanted_tokens: int | None
    listing: Listing
    ticked_early: bool


NO_SETBACKS = TaskChanges(give_back_count=0, outage_count=0, own_outage_count=0, outage_since=None)
ZEROED_COUNTERS = NO_SETBACKS | TaskChanges(
    retry_count=0, reclaim_count=0, send_back_count=0, wanted_usd=None, wanted_tokens=None
)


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


class MovedTask(NamedTuple):
    """A task that has just been given a status other than `running`."""

    pk: int
    id: str
    plan_id: str
    project_id: str
    has_runs: bool
    requires_approval: bool
    milestone: bool
    unmet_dependencies: int


@query(MovedTask)
def _set_status(
    pks: Collection[int],
    to: TaskStatus,
    finished_at: datetime | None,
    now: datetime,
    **changes: Unpack[TaskChanges],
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
            finished_at=finished_at,
            updated_at=now,
        )
        .returning(*columns_of(MovedTask, Task))
    )


@command
def _change_task(task_pk: int, **changes: Unpack[TaskChanges]) -> Executable:
    return update(Task).where(Task.pk == task_pk)


@dataclass(slots=True)
class Transition:
    """A change of status whose statements have been sent, and whose replies are not yet read."""

    tx: Transaction
    moves: Sequence[Move]
    to: TaskStatus
    kind: EventKind
    stream: str
    #: The tasks' runs end with this outcome, if it is a settled status.
    run_outcome: TaskStatus
    moved: Pending[MovedTask]
    recounts: readiness.Recounts

    def finish(self) -> list[int]:
        """Log the change, and have all else follow. Returns the other tasks that it made ready."""
        effects = Effects()
        self.record(effects)
        finish_edit(self.tx, effects)
        return effects.made_ready

    def record(self, effects: Effects) -> None:
        """Log the change, and have runs follow it. What is left to do goes into `effects`."""
        tx, moves = self.tx, self.moves
        tasks = {task.pk: task for task in self.moved.all()}
        event_log.write_all(tx, (self._entry(move, tasks[move.task_pk]) for move in moves))
        receipts = {move.task_pk: move.payload for move in moves if tasks[move.task_pk].has_runs}
        if self.run_outcome in SETTLED:
            states.finish_with_tasks(tx, self.run_outcome, receipts)
        else:
            states.follow_tasks(tx, receipts)
        if self.to in QUEUED:
            effects.milestones_that_may_be_due += [pk for pk in tasks if tasks[pk].milestone]
        if self.to in (TaskStatus.PENDING, gates.AT_GATE):
            effects.at_gate.update(pk for pk in tasks if tasks[pk].requires_approval)
        readiness.finish(tx, self.recounts, effects)

    def _entry(self, move: Move, task: MovedTask) -> Entry:
        return Entry(self.kind, self.stream, move.actor, move.payload, about_task(task))


def move(
    tx: Transaction,
    moves: Sequence[Move],
    to: TaskStatus,
    kind: EventKind,
    stream: str,
    *,
    fail_runs: bool = False,
) -> list[MovedTask]:
    """Give tasks a status other than `running`.

    The caller has the lock of each task, or of its live claim. A task's run ends when the task
    settles, or with `fail_runs`, and takes the event's payload as its receipt.
    """
    if not moves:
        return []
    edges = _lock_and_read_edges(tx, moves, to)
    transition = begin_move(tx, moves, to, kind, stream, edges, fail_runs=fail_runs)
    transition.finish()
    return transition.moved.all()


def move_in_edit(
    tx: Transaction,
    moves: Sequence[Move],
    to: TaskStatus,
    kind: EventKind,
    stream: str,
    effects: Effects,
) -> None:
    """`move`, as one step of a larger edit, which must give its `effects` to `finish_edit`."""
    edges = _lock_and_read_edges(tx, moves, to)
    begin_move(tx, moves, to, kind, stream, edges).record(effects)


def finish_edit(tx: Transaction, effects: Effects) -> None:
    """Move the milestones that must follow, and log which tasks now need approval."""
    _move_milestones(tx, effects)
    gates.log_approvals_needed(tx, effects.at_gate)


def settle_milestones(tx: Transaction, pks: Collection[int]) -> dict[int, TaskStatus]:
    """Complete or open these milestones, as their counts say. Returns all that this has moved."""
    effects = Effects()
    effects.add_milestones(pks)
    finish_edit(tx, effects)
    return effects.moved_milestones


def follow_recounts(tx: Transaction, recounts: readiness.Recounts) -> None:
    """Have all else follow counts that have changed with no change of status."""
    effects = Effects()
    readiness.finish(tx, recounts, effects)
    finish_edit(tx, effects)


def begin_move(
    tx: Transaction,
    moves: Sequence[Move],
    to: TaskStatus,
    kind: EventKind,
    stream: str,
    edges: Sequence[Edge],
    *,
    fail_runs: bool = False,
) -> Transition:
    """The first half of `move`, for a caller that has read the `edges` to the locked tasks.

    It does not wait, so what the caller sends before it calls `finish` shares the round trip.
    """
    are_alike = all(move.changes == moves[0].changes for move in moves)
    shared = TaskChanges(not_before=None) | (moves[0].changes if are_alike else {})
    pks, finished_at = [move.task_pk for move in moves], tx.now if to in SETTLED else None
    moved = _set_status.send(tx, pks, to, finished_at, tx.now, **shared)
    if not are_alike:
        with _change_task.many(tx) as change_task:
            for move in (move for move in moves if move.changes):
                change_task(move.task_pk, **move.changes)
    changes = {move.task_pk: move.edge_change(to) for move in moves} if edges else {}
    recounts = readiness.tell_dependants(tx, edges, changes)
    run_outcome = TaskStatus.FAILED if fail_runs else to
    return Transition(tx, moves, to, kind, stream, run_outcome, moved, recounts)


def _move_milestones(tx: Transaction, effects: Effects) -> None:
    """Those that are due go first, since one that opens loses its approval."""
    while effects.milestones_that_may_be_due or effects.milestones_that_wait_again:
        if pks := effects.milestones_that_may_be_due:
            effects.milestones_that_may_be_due = []
            found = milestones.lock_due(tx, pks)
            to, kind = TaskStatus.DONE, EventKind.TASK_MARKED_DONE
        else:
            pks, effects.milestones_that_wait_again = effects.milestones_that_wait_again, []
            if found := milestones.lock_waiting_again(tx, pks):
                gates.clear_approvals(tx, [each.pk for each in found])
            to, kind = TaskStatus.PENDING, EventKind.TASK_REOPENED
        if moves := [_move_of(milestone, to) for milestone in found]:
            move_in_edit(tx, moves, to, kind, event_log.SERVICE, effects)
            effects.moved_milestones.update((move.task_pk, to) for move in moves)


def _move_of(milestone: Milestone, to: TaskStatus) -> Move:
    reason = _IS_REACHED if to == TaskStatus.DONE else _WAITS_AGAIN
    if to == TaskStatus.PENDING:
        to = gates.queued_status(milestone.requires_approval)
    payload = {"from": str(milestone.status), "to": str(to), "reason": reason}
    changes = TaskChanges(ticked_early=False)
    return Move(milestone.pk, milestone.status, None, payload, changes, milestone.failed_ancestor)


def _lock_and_read_edges(tx: Transaction, moves: Sequence[Move], to: TaskStatus) -> list[Edge]:
    if not (pks := [move.task_pk for move in moves if any(move.edge_change(to))]):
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
            wanted_usd=null(),
            wanted_tokens=null(),
            held_until=null(),
            started_at=func.coalesce(Task.started_at, type_coerce(now, Task.started_at.type)),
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
