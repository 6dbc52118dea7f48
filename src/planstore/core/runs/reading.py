"""Puts together a run's record from its rows, and a task's receipt."""

from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sqlalchemy import bindparam, false, func, null, select

from planstore import records
from planstore.core import lookups
from planstore.core.record_columns import STEP, Shape
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, AnySelect, among, constant, one_of
from planstore.models import Dependency, Run, Spend, StepExecution, Task
from planstore.models.ledger import OPEN, RUN_IS_LIVE
from planstore.models.tasks import SETTLED
from planstore.records import Receipt, StepStatus, TaskStatus, WaitReason

_RUN = Shape(
    records.Run,
    Run,
    project_id=Task.project_id,
    plan_id=Task.plan_id,
    task_id=Task.id.label("task_id"),
    has_live_claim=RUN_IS_LIVE & (Task.status == constant(TaskStatus.RUNNING)),
    created=false(),
    **{name: null().label(name) for name in ("cost_usd", "depends_on", "outputs", "open_steps")},
)
_RUNS = _RUN.select(Run.pk, Run.task_pk).join_from(Run, Task)
_ONE = _RUNS.where(Run.pk == bindparam("run"))
OF_TASK = _RUNS.where(Run.task_pk == bindparam("task"))
LIVE = _RUNS.where(RUN_IS_LIVE)
LIVE_IN_PROJECT = LIVE.where(Task.project_id == bindparam("project"))

_IN_RUNS = among(StepExecution.run_pk, "runs")
_OPEN_STEPS = (
    STEP.select(StepExecution.run_pk)
    .where(_IN_RUNS, one_of(StepExecution.status, OPEN))
    .order_by(StepExecution.pk)
)
_OUTPUTS = (
    select(StepExecution.run_pk, StepExecution.step_id, StepExecution.output)
    .where(_IN_RUNS, StepExecution.status == constant(StepStatus.COMPLETED), ~StepExecution.rewound)
    .order_by(StepExecution.pk)
)
_COSTS = (
    select(Spend.run_pk, func.sum(Spend.cost_usd))
    .where(among(Spend.run_pk, "runs"))
    .group_by(Spend.run_pk)
)
_PREREQUISITES = (
    select(Dependency.task_pk, Task.id)
    .join(Task, Task.pk == Dependency.depends_on_pk)
    .where(among(Dependency.task_pk, "tasks"))
    .order_by(Task.pk)
)
_ENDINGS = (
    select(
        Task.id,
        Task.status,
        Task.attempts,
        Task.evidence,
        Task.reason,
        Task.failed_ancestor,
        Run.id.label("run_id"),
        Run.outcome,
        Run.receipt,
        Run.last_attempt,
        Run.finished_by_holder,
    )
    .outerjoin(Run, (Run.task_pk == Task.pk) & ~RUN_IS_LIVE)
    .where(Task.plan_id == bindparam("plan"), among(Task.id, "ids"))
    .order_by(Run.pk)
)


def one(tx: Transaction, run_pk: int) -> records.Run:
    """The record of a run."""
    return many(tx, _ONE, run=run_pk)[0]


def many(tx: Transaction, query: AnySelect, **parameters: Any) -> list[records.Run]:
    """The records of the runs that one of this module's queries finds, oldest first."""
    rows = sorted(tx.all(query, **parameters), key=lambda row: row.pk)
    runs = [row.pk for row in rows]
    open_steps, prerequisites = defaultdict(list), defaultdict(list)
    outputs: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for step in tx.each(_OPEN_STEPS, runs=runs):
        open_steps[step.run_pk].append(STEP.one(step))
    for run_pk, step_id, output in tx.each(_OUTPUTS, runs=runs):
        outputs[run_pk][step_id] = output
    for task_pk, id in tx.each(_PREREQUISITES, tasks=[row.task_pk for row in rows]):
        prerequisites[task_pk].append(id)
    costs = {row[0]: row[1] for row in tx.each(_COSTS, runs=runs)}
    return [
        replace(
            _RUN.one(row),
            cost_usd=costs.get(row.pk, Decimal("0.00")),
            depends_on=tuple(prerequisites[row.task_pk]),
            outputs=outputs[row.pk],
            open_steps=open_steps[row.pk],
        )
        for row in rows
    ]


def receipts(tx: Transaction, plan_id: str, task_ids: list[str]) -> dict[str, Receipt]:
    """The receipts of those of the tasks that have one."""
    latest = {row.id: row for row in tx.each(_ENDINGS, plan=plan_id, ids=task_ids)}
    found = (_receipt(latest.get(id) or lookups.task(tx, plan_id, id)) for id in task_ids)
    return {receipt.task_id: receipt for receipt in found if receipt}


def _receipt(row: AnyRow) -> Receipt | None:
    if row.failed_ancestor is not None:
        why = {"reason": f"cannot run, as {row.failed_ancestor!r} has failed"}
        return Receipt(row.id, row.status, None, str(WaitReason.UNREACHABLE), why)
    ended_by_holder = row.status not in (TaskStatus.SKIPPED, TaskStatus.CANCELLED)
    run_tells_the_end = row.last_attempt == row.attempts and (
        ended_by_holder if row.finished_by_holder else row.outcome == row.status
    )
    if row.status in SETTLED and not run_tells_the_end:
        reason = {"reason": row.reason} if row.reason else None
        receipt = row.evidence if row.status == TaskStatus.DONE else reason
        return Receipt(row.id, row.status, None, str(row.status), receipt)
    if row.run_id is None:
        return None
    return Receipt(row.id, row.status, row.run_id, row.outcome, row.receipt)
