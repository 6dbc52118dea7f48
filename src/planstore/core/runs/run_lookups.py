"""From a claim to the run that it may write to, and from an id to the run to read."""

from typing import NamedTuple

from sqlalchemy import Executable, func, select

from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.runs import states
from planstore.core.runs.states import RUNS, RunRow
from planstore.db.sql import one_of
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState, RunNotFound
from planstore.models import Claim, Run, Task
from planstore.models.claims import IS_LIVE
from planstore.models.ledger import RUN_IS_LIVE
from planstore.records import RunStatus

_UNDER_WAY = (RunStatus.RUNNING, RunStatus.SUSPENDED)


class ClaimedRun(NamedTuple):
    """A live run, and the session of the claim that may write to it."""

    run: RunRow
    session_id: str


@query(RunRow)
def find_run(id: str) -> Executable:
    """A run, live or not."""
    return RUNS.where(Run.id == id)


@query(ClaimedRun)
def _lock_run_under_way(token: str) -> Executable:
    return (
        RUNS.add_columns(Claim.session_id)
        .join(Claim, Claim.task_pk == Task.pk)
        .where(Claim.token == token, IS_LIVE, RUN_IS_LIVE, one_of(Run.status, _UNDER_WAY))
        .with_for_update(key_share=True, of=[Claim, Run])
    )


@query(int)
def run_of_attempt(task_pk: int, attempt: int) -> Executable:
    """The key of the run that a claim's spend belongs to, or NULL."""
    return select(func.max(Run.pk)).where(
        Run.task_pk == task_pk,
        Run.first_attempt <= attempt,
        Run.last_attempt.is_(None) | (Run.last_attempt >= attempt),
    )


def get(tx: Transaction, run_id: str) -> RunRow:
    """A run that exists."""
    if (run := find_run.first(tx, run_id)) is None:
        raise RunNotFound(f"no run has the id {run_id!r}; see runs.list()")
    return run


def resume(tx: Transaction, claim: ClaimRow) -> RunRow | None:
    """The live run of a locked claim's task, if it has one. It no longer waits for a claimant."""
    run = states.live_runs.first(tx, [claim.task_pk])
    if run is None or run.status in _UNDER_WAY:
        return run
    states.change(tx, run, RunStatus.RUNNING, claim.session_id)
    return run._replace(status=RunStatus.RUNNING)


def enter(tx: Transaction, token: str) -> ClaimedRun:
    """Pass the fence, and find the claim's live run."""
    if under_way := _lock_run_under_way.first(tx, token):
        return under_way
    claim = fence.enter(tx, token)
    return ClaimedRun(require_live(tx, claim), claim.session_id)


def require_live(tx: Transaction, claim: ClaimRow) -> RunRow:
    """As `resume`, for a write that needs a run."""
    if (run := resume(tx, claim)) is None:
        raise no_live_run(claim)
    return run


def no_live_run(claim: ClaimRow) -> InvalidState:
    """The error for a write with no run to take it."""
    return InvalidState(f"task {claim.task_id!r} has no live run; call runs.start() first")
