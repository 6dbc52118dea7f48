"""How the work on a task last ended, from its last run or from the task itself."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Executable, select

from planstore.core import lookups
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Run, Task
from planstore.models.ledger import RUN_IS_LIVE
from planstore.models.tasks import SETTLED
from planstore.records import Receipt, TaskStatus, WaitReason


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


def of_tasks(tx: Transaction, plan_id: str, ids: list[str]) -> dict[str, Receipt]:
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
