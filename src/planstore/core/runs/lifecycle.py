"""A holder starts, resumes and finishes its run, and anyone compacts a finished one."""

from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Executable, select, update

from planstore import records
from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.runs import history, run_lookups, states
from planstore.core.runs.states import RunRow
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, InvalidState
from planstore.models import Run, Spend, Task, WireFrame
from planstore.records import EventKind, RunStatus, validation
from planstore.records.validation import EncodedJson


class NewRun(NamedTuple):
    """What a caller says of a run."""

    id: str | None = None
    input: EncodedJson | None = None
    prefixes: EncodedJson | None = None
    max_cost_usd: Decimal | None = None


class _FinishedRun(NamedTuple):
    pk: int
    outcome: str
    receipt: Any


@command
def _note_that_task_has_runs(task_pk: int) -> Executable:
    return update(Task).where(Task.pk == task_pk).values(has_runs=True)


@command
def _adopt_earlier_spend(claim_pk: int, run_pk: int) -> Executable:
    unassigned = update(Spend).where(Spend.claim_pk == claim_pk, Spend.run_pk.is_(None))
    return unassigned.values(run_pk=run_pk)


@query(_FinishedRun)
def _last_finished_in_attempt(task_pk: int, attempt: int) -> Executable:
    runs = select(*columns_of(_FinishedRun, Run)).order_by(Run.pk.desc())
    return runs.where(Run.task_pk == task_pk, Run.last_attempt == attempt)


@command
def _mark_compacted(pk: int) -> Executable:
    return update(Run).where(Run.pk == pk).values(compacted=True)


@command
def _drop_raw_bytes(run_pk: int) -> Executable:
    frames = update(WireFrame).where(WireFrame.run_pk == run_pk, WireFrame.raw.is_not(None))
    return frames.values(raw=None)


def start(tx: Transaction, token: str, new: NewRun) -> records.Run:
    """Resume the task's live run, or create one."""
    claim = fence.enter(tx, token)
    if new.id is not None and (named := run_lookups.find_run.first(tx, new.id)):
        if named.task_pk != claim.task_pk:
            raise _taken(new.id)
        if named.status == RunStatus.FINISHED:
            raise InvalidState(f"run {new.id!r} is finished; choose another run_id, or give none")
    if (run := run_lookups.resume(tx, claim)) is None:
        return replace(history.one(tx, _create(tx, claim, new).pk), created=True)
    if new.max_cost_usd is not None:
        states.update_run(tx, run.pk, tx.now, max_cost_usd=new.max_cost_usd)
    return history.one(tx, run.pk)


def finish(tx: Transaction, token: str, outcome: str, receipt: EncodedJson | None) -> records.Run:
    """End the claim's run, or return the one that this same call has ended."""
    claim = fence.enter(tx, token)
    if run := run_lookups.resume(tx, claim):
        states.finish(tx, run, outcome, receipt, claim.session_id)
        return history.one(tx, run.pk)
    last = _last_finished_in_attempt.first(tx, claim.task_pk, claim.attempt)
    if last is None or last.outcome != outcome or not validation.same_json(last.receipt, receipt):
        raise run_lookups.no_live_run(claim)
    return history.one(tx, last.pk)


def compact(tx: Transaction, run_id: str) -> int:
    """Drop the raw bytes of a finished run's frames, and count those frames."""
    run = run_lookups.get(tx, run_id)
    if run.status != RunStatus.FINISHED:
        raise InvalidState(f"run {run_id!r} is {run.status}; compact it once it is finished")
    _mark_compacted(tx, run.pk)
    return _drop_raw_bytes.count(tx, run.pk)


def _create(tx: Transaction, claim: ClaimRow, new: NewRun) -> RunRow:
    id = new.id or tx.new_id()
    row = {"id": id, "task_pk": claim.task_pk, "first_attempt": claim.attempt}
    if not tx.insert_if_new(
        Run, new._asdict() | row | {"created_at": tx.now, "updated_at": tx.now}
    ):
        raise _taken(id)
    run = run_lookups.get(tx, id)
    _note_that_task_has_runs(tx, claim.task_pk)
    _adopt_earlier_spend(tx, claim.pk, run.pk)
    states.log(tx, run, EventKind.RUN_STARTED, claim.session_id, {})
    return run


def _taken(run_id: str) -> InvalidInput:
    return InvalidInput(f"run {run_id!r} is another task's; choose another run_id")
