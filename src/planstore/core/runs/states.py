"""The one place where a run changes status, by its holder's doing or by its task's."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import bindparam, select, update

from planstore.core import event_log
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among, constant, one_of
from planstore.models import Fork, Run, StepExecution, Task
from planstore.models.ledger import OPEN, RUN_IS_LIVE
from planstore.records import EventKind, ForkStatus, RunStatus, StepStatus, TaskStatus

#: Runs with their tasks, whose `id`, `plan_id` and `project_id` these are.
RUNS = select(
    Run.pk,
    Run.id.label("run_id"),
    Run.task_pk,
    Run.status,
    Run.rewind_to,
    Task.id,
    Task.plan_id,
    Task.project_id,
    Task.status.label("task_status"),
    Task.attempts,
    Task.unmet_dependencies,
).join_from(Run, Task)

_LIVE = RUNS.where(among(Run.task_pk, "pks"), RUN_IS_LIVE).order_by(Run.pk)
UPDATE = update(Run).where(Run.pk == bindparam("run"))
_CLOSE_STEPS = (
    update(StepExecution)
    .where(StepExecution.run_pk == bindparam("run"), one_of(StepExecution.status, OPEN))
    .values(status=constant(StepStatus.INTERRUPTED))
)
_CLOSE_FORKS = (
    update(Fork)
    .where(Fork.run_pk == bindparam("run"), Fork.status == constant(ForkStatus.SUSPENDED))
    .values(status=constant(ForkStatus.ABORTED))
)


def follow_tasks(tx: Transaction, task_pks: Collection[int]) -> None:
    """Have the runs of locked tasks that nobody holds say what they wait for."""
    for run in tx.all(_LIVE, pks=task_pks) if task_pks else ():
        if run.task_status != TaskStatus.RUNNING:
            change(tx, run, idle_status(run))


def idle_status(run: AnyRow) -> RunStatus:
    """The status of a live run whose task is not running."""
    return RunStatus.WAITING if run.unmet_dependencies else RunStatus.QUEUED


def finish_with_tasks(tx: Transaction, outcome: TaskStatus, receipts: Mapping[int, Any]) -> None:
    """Finish the runs of these locked tasks, each with its receipt."""
    for run in tx.all(_LIVE, pks=receipts):
        finish(tx, run, str(outcome), receipts[run.task_pk])


def change(tx: Transaction, run: AnyRow, to: RunStatus, actor: str | None = None) -> None:
    """Give a live run another live status."""
    if run.status != to:
        tx.run(UPDATE, run=run.pk, status=to, updated_at=tx.now)
        payload = {"from": str(run.status), "to": str(to)}
        log_run(tx, run, EventKind.RUN_STATUS_CHANGED, actor, payload)


def finish(
    tx: Transaction, run: AnyRow, outcome: str, receipt: Any, holder: str | None = None
) -> None:
    """End a run, and whatever is open in it."""
    tx.run(
        UPDATE,
        run=run.pk,
        status=RunStatus.FINISHED,
        outcome=outcome,
        receipt=receipt,
        last_attempt=run.attempts,
        finished_by_holder=holder is not None,
        finished_at=tx.now,
        updated_at=tx.now,
    )
    tx.run(_CLOSE_STEPS, run=run.pk, updated_at=tx.now)
    tx.run(_CLOSE_FORKS, run=run.pk)
    log_run(tx, run, EventKind.RUN_FINISHED, holder, {"outcome": outcome})


def log_run(
    tx: Transaction, run: AnyRow, kind: EventKind, holder: str | None, payload: dict[str, str]
) -> None:
    """Log an event about a run, which its holder or the store caused."""
    stream = event_log.SERVICE if holder is None else event_log.WORKER
    event_log.write(
        tx, event_log.task_entry(tx, run, kind, stream, holder, {"run_id": run.run_id} | payload)
    )
