"""The limits that an attempt's ending can count towards. Each says what becomes of the task."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Executable, func, select

from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import RetryPolicy
from planstore.core.tasks.transitions import NO_SETBACKS, TaskChanges
from planstore.db.sql import constant
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.db.types import WholeSum
from planstore.models import Run, StepExecution, Task
from planstore.records import StepStatus, TaskStatus

FIRST_DELAYED_GIVE_BACK, LAST_GIVE_BACK = 3, 10
LONGEST_OUTAGE = timedelta(days=1)


class Terms(NamedTuple):
    """The limits that hold for one ending, and what its caller changes in the task."""

    policy: RetryPolicy
    max_reclaims: int
    changes: TaskChanges


class Verdict(NamedTuple):
    """What an ending changes in its task."""

    changes: TaskChanges
    #: The task's status, if it is past the limit.
    stops_as: TaskStatus | None = None
    #: What goes before the reason then.
    why_stopped: str | None = None


Count = Callable[[Transaction, ClaimRow, Terms], Verdict]


class _Setbacks(NamedTuple):
    steps_counted: int
    steps_recorded: int
    give_back_count: int
    outage_count: int
    own_outage_count: int
    outage_since: datetime | None


@query(_Setbacks)
def _setbacks_of(task_pk: int) -> Executable:
    is_recorded = StepExecution.status == constant(StepStatus.COMPLETED)
    # A subquery, since a planner might serve a join by reading every step.
    of_run = select(func.count()).where(StepExecution.run_pk == Run.pk, is_recorded)
    steps = select(func.sum(of_run.scalar_subquery(), type_=WholeSum)).where(Run.task_pk == task_pk)
    columns = columns_of(_Setbacks, Task, steps_recorded=steps.scalar_subquery())
    return select(*columns).where(Task.pk == task_pk)


def setbacks(tx: Transaction, claim: ClaimRow) -> tuple[TaskChanges, bool]:
    """The task's setbacks in a row, and whether a new step has just ended that row.

    Steps are counted here and not as they are recorded, so that work which goes well pays nothing.
    """
    stored = _setbacks_of.one(tx, claim.task_pk)
    if stored.steps_recorded != stored.steps_counted:
        return NO_SETBACKS | TaskChanges(steps_counted=stored.steps_recorded), True
    in_a_row = TaskChanges(
        give_back_count=stored.give_back_count,
        outage_count=stored.outage_count,
        own_outage_count=stored.own_outage_count,
        outage_since=stored.outage_since,
    )
    return in_a_row, False


def after(tx: Transaction, delay: timedelta) -> datetime | None:
    """The `not_before` for a delay."""
    return tx.now + delay if delay else None


def nothing(tx: Transaction, claim: ClaimRow, terms: Terms) -> Verdict:
    """The task does not wait."""
    return Verdict(TaskChanges())


def retries(tx: Transaction, claim: ClaimRow, terms: Terms) -> Verdict:
    """The task waits for its retry. With none left, it has failed."""
    if not terms.policy.allows_retry(claim.retry_count):
        return Verdict(TaskChanges(), TaskStatus.FAILED)
    not_before = after(tx, terms.policy.delay(claim.retry_count))
    return Verdict(TaskChanges(retry_count=claim.retry_count + 1, not_before=not_before))


def reclaims(tx: Transaction, claim: ClaimRow, terms: Terms) -> Verdict:
    """The task does not wait. Past `max_reclaims` it is blocked, as it may be killing workers."""
    count = claim.reclaim_count + 1
    if count > terms.max_reclaims:
        return Verdict(
            TaskChanges(reclaim_count=count), TaskStatus.BLOCKED, f"reaped {count} times"
        )
    return Verdict(TaskChanges(reclaim_count=count))


def give_backs(tx: Transaction, claim: ClaimRow, terms: Terms) -> Verdict:
    """With no progress, the task comes to wait like a retry, and in the end is blocked."""
    changes, has_progressed = setbacks(tx, claim)
    count = changes["give_back_count"] = 0 if has_progressed else changes["give_back_count"] + 1
    if count >= LAST_GIVE_BACK:
        why = f"given back {count} times in a row with no progress"
        return Verdict(changes | NO_SETBACKS, TaskStatus.BLOCKED, why)
    if count >= FIRST_DELAYED_GIVE_BACK:
        changes["not_before"] = after(tx, terms.policy.delay(count - FIRST_DELAYED_GIVE_BACK))
    return Verdict(changes)


def day_of_outage(tx: Transaction, claim: ClaimRow, terms: Terms) -> Verdict:
    """The task is blocked after a day of outages with no known end, and no task's success."""
    if tx.now - (terms.changes.get("outage_since") or tx.now) >= LONGEST_OUTAGE:
        why = "its provider has been unavailable for a day"
        return Verdict(TaskChanges(), TaskStatus.BLOCKED, why)
    return Verdict(TaskChanges())
