"""A run's record, put together from its rows, and receipts of how tasks last ended."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Executable, false, func, null, select

from planstore import records
from planstore.core import lookups
from planstore.core.runs.steps import STEP_COLUMNS
from planstore.core.spend.amounts import NO_DOLLARS
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Run, Spend, StepExecution, Task
from planstore.models.ledger import OPEN, RUN_IS_LIVE
from planstore.models.tasks import SETTLED
from planstore.records import Receipt, StepStatus, TaskStatus, WaitReason


class _BareRun(NamedTuple):
    """A record that still lacks the fields that come from other tables."""

    run: records.Run
    pk: int
    task_pk: int


class _OpenStep(NamedTuple):
    run_pk: int
    step: records.StepExecution


class _Output(NamedTuple):
    run_pk: int
    step_id: str
    output: Any


class _Cost(NamedTuple):
    run_pk: int
    cost_usd: Decimal | None


class _Target(NamedTuple):
    task_pk: int
    id: str


_RECORD_COLUMNS = columns_of(
    records.Run,
    Run,
    Task,
    task_id=Task.id,
    has_live_claim=RUN_IS_LIVE & (Task.status == constant(TaskStatus.RUNNING)),
    created=false(),
    **{name: null() for name in ("cost_usd", "depends_on", "outputs", "open_steps")},
)
_RUNS = select(*columns_of(_BareRun, Run, run=_RECORD_COLUMNS)).join_from(Run, Task)


@query(_BareRun)
def _run_by_key(pk: int) -> Executable:
    return _RUNS.where(Run.pk == pk)


@query(_BareRun)
def _runs_of_task(task_pk: int) -> Executable:
    return _RUNS.where(Run.task_pk == task_pk)


@query(_BareRun)
def _live_runs() -> Executable:
    return _RUNS.where(RUN_IS_LIVE)


@query(_BareRun)
def _live_runs_of_project(project_id: str) -> Executable:
    return _RUNS.where(RUN_IS_LIVE, Task.project_id == project_id)


@query(_OpenStep)
def _open_steps(run_pks: Collection[int]) -> Executable:
    return (
        select(*columns_of(_OpenStep, StepExecution, step=STEP_COLUMNS))
        .where(among(StepExecution.run_pk, run_pks), one_of(StepExecution.status, OPEN))
        .order_by(StepExecution.pk)
    )


@query(_Output)
def _outputs(run_pks: Collection[int]) -> Executable:
    is_completed = StepExecution.status == constant(StepStatus.COMPLETED)
    return (
        select(*columns_of(_Output, StepExecution))
        .where(among(StepExecution.run_pk, run_pks), is_completed, ~StepExecution.rewound)
        .order_by(StepExecution.pk)
    )


@query(_Cost)
def _costs(run_pks: Collection[int]) -> Executable:
    costs = select(*columns_of(_Cost, Spend, cost_usd=func.sum(Spend.cost_usd)))
    return costs.where(among(Spend.run_pk, run_pks)).group_by(Spend.run_pk)


@query(_Target)
def _targets(task_pks: Collection[int]) -> Executable:
    return (
        select(*columns_of(_Target, Dependency, Task))
        .join(Task, Task.pk == Dependency.depends_on_pk)
        .where(among(Dependency.task_pk, task_pks))
        .order_by(Task.pk)
    )


def one(tx: Transaction, run_pk: int) -> records.Run:
    """The record of a run."""
    return _filled_in(tx, _run_by_key.all(tx, run_pk))[0]


def of_task(tx: Transaction, task_pk: int) -> list[records.Run]:
    """A task's runs, oldest first."""
    return _filled_in(tx, _runs_of_task.all(tx, task_pk))


def live(tx: Transaction, project_id: str | None) -> list[records.Run]:
    """The live runs of a project or of the store, oldest first."""
    if project_id is None:
        return _filled_in(tx, _live_runs.all(tx))
    return _filled_in(tx, _live_runs_of_project.all(tx, lookups.project(tx, project_id)))


def _filled_in(tx: Transaction, rows: list[_BareRun]) -> list[records.Run]:
    pks = [row.pk for row in rows]
    step_rows, output_rows = _open_steps.send(tx, pks), _outputs.send(tx, pks)
    target_rows = _targets.send(tx, [row.task_pk for row in rows])
    costs = dict(_costs.all(tx, pks))
    open_steps, depends_on = defaultdict(list), defaultdict(list)
    outputs: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for run_pk, step in step_rows.all():
        open_steps[run_pk].append(step)
    for run_pk, step_id, output in output_rows.all():
        outputs[run_pk][step_id] = output
    for task_pk, id in target_rows.all():
        depends_on[task_pk].append(id)
    return [
        replace(
            row.run,
            cost_usd=costs.get(row.pk, NO_DOLLARS),
            depends_on=tuple(depends_on[row.task_pk]),
            outputs=outputs[row.pk],
            open_steps=open_steps[row.pk],
        )
        for row in sorted(rows, key=lambda row: row.pk)
    ]


class _Ending(NamedTuple):
    """A task, with one of its finished runs if it has any."""

    id: str
    status: TaskStatus
    attempts: int
    evidence: Any
    reason: str | None
    failed_ancestor: str | None
    run_id: str | None
    outcome: str | None
    receipt: Any
    last_attempt: int | None
    finished_by_holder: bool | None

    @property
    def run_ended_with_task(self) -> bool:
        """Whether the run's outcome tells how the task came by its status."""
        if self.last_attempt != self.attempts:
            return False
        if self.finished_by_holder:
            return self.status not in (TaskStatus.SKIPPED, TaskStatus.CANCELLED)
        return self.outcome == self.status


@query(_Ending)
def _endings(plan_id: str, ids: Collection[str]) -> Executable:
    reopened_after = Task.attempts_before_reopening
    is_of_this_opening = reopened_after.is_(None) | (Run.first_attempt > reopened_after)
    return (
        select(*columns_of(_Ending, Task, Run, run_id=Run.id))
        .outerjoin_from(Task, Run, (Run.task_pk == Task.pk) & ~RUN_IS_LIVE & is_of_this_opening)
        .where(Task.plan_id == plan_id, among(Task.id, ids))
        .order_by(Run.pk)
    )


def receipts(tx: Transaction, plan_id: str, ids: list[str]) -> dict[str, Receipt]:
    """The receipts of those of the tasks that have one, in the order asked."""
    latest = {row.id: row for row in _endings.all(tx, lookups.plan(tx, plan_id).id, ids)}
    for id in ids:
        if id not in latest:
            lookups.task(tx, plan_id, id)
    found = (_receipt(latest[id]) for id in ids if id in latest)
    return {receipt.task_id: receipt for receipt in found if receipt}


def _receipt(row: _Ending) -> Receipt | None:
    if row.failed_ancestor is not None:
        why = {"reason": f"cannot run, as {row.failed_ancestor!r} has failed"}
        return Receipt(row.id, row.status, None, str(WaitReason.UNREACHABLE), why)
    if row.status in SETTLED and not row.run_ended_with_task:
        reason = {"reason": row.reason} if row.reason else None
        receipt = row.evidence if row.status == TaskStatus.DONE else reason
        return Receipt(row.id, row.status, None, str(row.status), receipt)
    if row.outcome is None:
        return None
    return Receipt(row.id, row.status, row.run_id, row.outcome, row.receipt)
