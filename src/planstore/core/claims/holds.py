"""When a job's claim is taken from it, its agent may go on for a while.

So the task is held: it and its paths, its provider's slot and its reservation stay taken, until the
loop says that the agent has stopped or the hold runs out.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Executable, null, select, update

from planstore.db.sql import AnySelect, among
from planstore.db.statements import command
from planstore.db.transaction import Transaction
from planstore.db.types import ALL_TIME
from planstore.models import Claim, Task
from planstore.models.claims import IS_LAST_ATTEMPT
from planstore.models.tasks import MAY_BE_HELD

LONGEST_HOLD = timedelta(seconds=30)


def held_tasks(now: datetime) -> AnySelect:
    """A query for the keys of the tasks that are held."""
    # With no upper bound, a PostgreSQL with no statistics would read every task.
    is_held = (Task.held_until > now) & (Task.held_until < ALL_TIME[1])
    return select(Task.pk).where(MAY_BE_HELD, is_held).correlate(None)


def of_last_claim(column: Any) -> ColumnElement[Any]:
    """For the `Task` of an enclosing query. A planner might serve a join by reading every claim."""
    return (
        select(column).select_from(Claim).where(IS_LAST_ATTEMPT).correlate(Task).scalar_subquery()
    )


@command
def _hold(tokens: Collection[str], until: datetime) -> Executable:
    of_jobs = select(Claim.task_pk).where(
        among(Claim.token, tokens), Claim.retry_policy.is_not(None)
    )
    return update(Task).where(among(Task.pk, of_jobs)).values(held_until=until)


def hold(tx: Transaction, tokens: Collection[str]) -> None:
    """Hold the tasks of those of these claims that are jobs'. Nobody would let go of the others."""
    _hold(tx, tokens, tx.now + LONGEST_HOLD)


@command
def let_go(plan_id: str, task_id: str, attempt: int) -> Executable:
    """End the hold of an attempt whose agent has stopped."""
    task = update(Task).where(Task.plan_id == plan_id, Task.id == task_id)
    return task.where(Task.attempts == attempt, MAY_BE_HELD).values(held_until=null())
