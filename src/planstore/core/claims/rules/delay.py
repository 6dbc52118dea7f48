"""A task waits out its `retry_in`, and its `start_after`.

Until then it is not in its plan's queue. The first claim after its time puts it there.
"""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, Executable, select, update
from sqlalchemy.orm import InstrumentedAttribute

from planstore.core.claims.rules.rule import Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import among, constant, sealed
from planstore.db.statements import command
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.records import Explanation, WaitReason

_Time = InstrumentedAttribute[datetime | None]


def _earliest(time: _Time) -> ColumnElement[datetime | None]:
    times = select(time).where(Task.plan_id == Plan.id, time.is_not(None))
    return times.order_by(time).limit(constant(1)).correlate(Plan).scalar_subquery()


#: The first times that a task waits for, in the `Plan` of an enclosing query.
FIRST_RETRY, FIRST_START = _earliest(Task.not_before), _earliest(Task.awaited_start)


def has_due_tasks(now: datetime) -> ColumnElement[bool]:
    """Whether the `Plan` of an enclosing query has a task whose delay is over."""
    # With `now` inside a subquery, PostgreSQL would plan the statement anew for each claim.
    return sealed((now >= FIRST_RETRY) | (now >= FIRST_START))


def _clear_if_due(time: _Time, plan_ids: Collection[str], now: datetime) -> Executable:
    due = select(Task.pk).where(among(Task.plan_id, plan_ids), time <= now)
    unlocked = due.with_for_update(key_share=True, skip_locked=True)
    return update(Task).where(among(Task.pk, unlocked)).values({time: None})


@command
def _clear_due_retries(plan_ids: Collection[str], now: datetime) -> Executable:
    return _clear_if_due(Task.not_before, plan_ids, now)


@command
def _clear_due_starts(plan_ids: Collection[str], now: datetime) -> Executable:
    return _clear_if_due(Task.awaited_start, plan_ids, now)


def queue_due_tasks(tx: Transaction, plan_ids: Collection[str]) -> None:
    """Put in their queues the tasks whose delay is over."""
    _clear_due_retries(tx, plan_ids, tx.now)
    _clear_due_starts(tx, plan_ids, tx.now)


class DelayRule(Rule):
    """Stops a task before its `not_before` or its `start_after`."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return has_due_tasks(claimant.now)

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        until = max(filter(None, (task.not_before, task.start_after)), default=None)
        if until is None or until <= self.tx.now:
            return None
        message = f"may not start before {until:%Y-%m-%d %H:%M:%S} UTC"
        return Explanation(WaitReason.NOT_BEFORE, message, until=until)
