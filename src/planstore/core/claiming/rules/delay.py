"""A task waits out its `retry_in`.

A delayed task is not in its plan's queue. The first claim after its time puts it back.
"""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, Executable, select, update

from planstore.core.claiming.rules.rule import Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import among, constant, sealed
from planstore.db.statements import command
from planstore.models import Plan, Task
from planstore.models.tasks import IS_DELAYED
from planstore.records import Explanation, WaitReason

#: When the first delay ends in the `Plan` of an enclosing query.
FIRST_END = (
    select(Task.not_before)
    .where(Task.plan_id == Plan.id, IS_DELAYED)
    .order_by(Task.not_before)
    .limit(constant(1))
    .correlate(Plan)
    .scalar_subquery()
)


def has_due_tasks(now: datetime) -> ColumnElement[bool]:
    """Whether the `Plan` of an enclosing query has a task whose delay is over."""
    # With `now` inside the subquery, PostgreSQL would plan the statement anew for each claim.
    return sealed(now >= FIRST_END)


@command
def queue_due_tasks(plan_ids: Collection[str], now: datetime) -> Executable:
    """Put back in their queues the tasks whose delay is over."""
    due = select(Task.pk).where(among(Task.plan_id, plan_ids), Task.not_before <= now)
    unlocked = due.with_for_update(key_share=True, skip_locked=True)
    return update(Task).where(among(Task.pk, unlocked)).values(not_before=None)


class DelayRule(Rule):
    """Stops a task before its `not_before`."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return has_due_tasks(claimant.now)

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        if task.not_before is None or task.not_before <= self.tx.now:
            return None
        message = f"may not start before {task.not_before:%Y-%m-%d %H:%M:%S} UTC"
        return Explanation(WaitReason.NOT_BEFORE, message, until=task.not_before)
