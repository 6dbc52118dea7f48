"""The one place where a run changes status, by its holder's doing or by its task's."""

from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, select, update

from planstore.core import event_log
from planstore.core.event_log import Entry, Subject
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Fork, Run, StepExecution, Task
from planstore.models.ledger import OPEN, RUN_IS_LIVE
from planstore.records import EventKind, ForkStatus, RunStatus, StepStatus, TaskStatus
from planstore.records.validation import EncodedJson


class RunRow(NamedTuple):
    """A run, with its task."""

    pk: int
    id: str
    status: RunStatus
    rewind_to: str | None
    task_pk: int
    task_id: str
    plan_id: str
    project_id: str
    task_status: TaskStatus
    attempts: int
    unmet_dependencies: int

    @property
    def status_while_unclaimed(self) -> RunStatus:
        """The status of a live run whose task is not running."""
        return RunStatus.WAITING if self.unmet_dependencies else RunStatus.QUEUED


class RunChanges(TypedDict, total=False):
    """The columns of a live run that can change."""

    status: RunStatus
    input: EncodedJson | None
    current_step_id: str
    rewind_to: str | None
    max_cost_usd: Decimal


RUN_COLUMNS = columns_of(RunRow, Run, Task, task_id=Task.id, task_status=Task.status)
RUNS = select(*RUN_COLUMNS).join_from(Run, Task)


@query(RunRow)
def live_runs(task_pks: Collection[int]) -> Executable:
    """The live runs of tasks."""
    return RUNS.where(among(Run.task_pk, task_pks), RUN_IS_LIVE).order_by(Run.pk)


@command
def update_run(pk: int, now: datetime, **changes: Unpack[RunChanges]) -> Executable:
    """Set columns of a run. For its status, use `change`."""
    return update(Run).where(Run.pk == pk).values(updated_at=now)


@command
def _finish_run(
    pk: int, outcome: str, receipt: Any, last_attempt: int, by_holder: bool, now: datetime
) -> Executable:
    return (
        update(Run)
        .where(Run.pk == pk)
        .values(status=constant(RunStatus.FINISHED), finished_at=now, updated_at=now)
        .values(outcome=outcome, receipt=receipt)
        .values(last_attempt=last_attempt, finished_by_holder=by_holder)
    )


@command
def _interrupt_open_steps(run_pk: int, now: datetime) -> Executable:
    return (
        update(StepExecution)
        .where(StepExecution.run_pk == run_pk, one_of(StepExecution.status, OPEN))
        .values(status=constant(StepStatus.INTERRUPTED), updated_at=now)
    )


@command
def _abort_open_forks(run_pk: int) -> Executable:
    return (
        update(Fork)
        .where(Fork.run_pk == run_pk, Fork.status == constant(ForkStatus.SUSPENDED))
        .values(status=constant(ForkStatus.ABORTED))
    )


def follow_tasks(tx: Transaction, task_pks: Collection[int]) -> None:
    """Have the runs of locked tasks that nobody holds say what they wait for."""
    for run in live_runs.all(tx, task_pks) if task_pks else ():
        if run.task_status != TaskStatus.RUNNING:
            change(tx, run, run.status_while_unclaimed)


def finish_with_tasks(tx: Transaction, outcome: str, receipts: Mapping[int, Any]) -> None:
    """Finish the runs of these locked tasks, each with its receipt."""
    for run in live_runs.all(tx, receipts) if receipts else ():
        finish(tx, run, str(outcome), receipts[run.task_pk])


def change(tx: Transaction, run: RunRow, to: RunStatus, holder: str | None = None) -> None:
    """Give a live run another live status."""
    if run.status != to:
        update_run(tx, run.pk, tx.now, status=to)
        log(tx, run, EventKind.RUN_STATUS_CHANGED, holder, {"from": str(run.status), "to": str(to)})


def finish(
    tx: Transaction, run: RunRow, outcome: str, receipt: Any, holder: str | None = None
) -> None:
    """End a run, and whatever is open in it."""
    _finish_run(tx, run.pk, outcome, receipt, run.attempts, by_holder=bool(holder), now=tx.now)
    _interrupt_open_steps(tx, run.pk, tx.now)
    _abort_open_forks(tx, run.pk)
    log(tx, run, EventKind.RUN_FINISHED, holder, {"outcome": outcome})


def log(
    tx: Transaction, run: RunRow, kind: EventKind, holder: str | None, payload: dict[str, str]
) -> None:
    """Log an event about a run, which its holder's session or the store caused."""
    stream = event_log.SERVICE if holder is None else event_log.WORKER
    subject = Subject(run.project_id, run.plan_id, run.task_id)
    event_log.write(tx, Entry(kind, stream, holder, {"run_id": run.id} | payload, subject))
