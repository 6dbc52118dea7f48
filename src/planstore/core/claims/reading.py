"""Claims as callers see them."""

from sqlalchemy import Executable, select

from planstore import records
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.db.sql import constant
from planstore.db.statements import columns_of, query
from planstore.models import Claim, Task
from planstore.models.claims import IS_LIVE

_CLAIMS = (
    select(*columns_of(records.Claim, Claim, task=TASK_COLUMNS))
    .join_from(Claim, Task)
    .order_by(Claim.pk)
)


@query(records.Claim)
def by_token(token: str) -> Executable:
    """A claim, live or not."""
    return _CLAIMS.where(Claim.token == token)


@query(records.Claim)
def live_of_worker(worker_id: str) -> Executable:
    """A worker's live claims, oldest first."""
    return _CLAIMS.where(Claim.worker_id == worker_id, IS_LIVE)


@query(records.Claim)
def of_task(task_pk: int) -> Executable:
    """Every claim on a task, oldest first, without its token."""
    columns = columns_of(records.Claim, Claim, task=TASK_COLUMNS, token=constant(""))
    return _CLAIMS.with_only_columns(*columns).where(Claim.task_pk == task_pk)
