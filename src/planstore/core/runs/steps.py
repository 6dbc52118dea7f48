"""Step executions: a run's checkpoints."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, case, func, insert, select, update
from sqlalchemy.orm import aliased

from planstore import records
from planstore.core.runs import run_lookups, states
from planstore.core.runs.states import RunChanges, RunRow
from planstore.db.ids import digest
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState, StepNotFound
from planstore.models import StepExecution as Step
from planstore.models.ledger import OPEN
from planstore.records import RunStatus, StepStatus, validation
from planstore.records.validation import EncodedJson

STEP_COLUMNS = columns_of(records.StepExecution, Step)

_FINAL = (StepStatus.COMPLETED, StepStatus.FAILED)


class NewStep(TypedDict):
    """What a caller says of a try at a step. The order is that of its digest."""

    step_id: str
    stack: EncodedJson
    executable_id: str | None
    input_message_id: str | None
    base_checkpoint: str | None


class StepChanges(TypedDict, total=False):
    """The columns of an execution that can change."""

    status: StepStatus
    stack: EncodedJson
    output: EncodedJson
    telemetry: EncodedJson
    base_checkpoint: str
    head_checkpoint: str


class _StoredStep(NamedTuple):
    step: records.StepExecution
    digest: str | None


@query(records.StepExecution)
def _insert_step(
    run_pk: int, id: str, digest: str, now: datetime, **values: Unpack[NewStep]
) -> Executable:
    new = insert(Step).values(run_pk=run_pk, id=id, digest=digest, started_at=now, updated_at=now)
    return new.returning(*STEP_COLUMNS)


@query(_StoredStep)
def _find_step(run_pk: int, id: str) -> Executable:
    steps = select(*columns_of(_StoredStep, Step, step=STEP_COLUMNS))
    return steps.where(Step.run_pk == run_pk, Step.id == id)


@query(records.StepExecution)
def of_run(run_pk: int) -> Executable:
    """A run's executions, in the order in which they started."""
    return select(*STEP_COLUMNS).where(Step.run_pk == run_pk).order_by(Step.pk)


@query(records.StepExecution)
def _change_unless_final(
    run_pk: int, id: str, now: datetime, **changes: Unpack[StepChanges]
) -> Executable:
    step = update(Step).where(Step.run_pk == run_pk, Step.id == id, ~one_of(Step.status, _FINAL))
    return step.values(updated_at=now).returning(*STEP_COLUMNS)


@command
def _rewind_from(run_pk: int, step_id: str) -> Executable:
    earlier = aliased(Step, name="earlier")
    first_try = select(func.min(earlier.pk)).where(
        earlier.run_pk == run_pk, earlier.step_id == step_id, ~earlier.rewound
    )
    closed = case((one_of(Step.status, OPEN), constant(StepStatus.INTERRUPTED)), else_=Step.status)
    later = update(Step).where(Step.run_pk == run_pk, Step.pk >= first_try.scalar_subquery())
    return later.values(rewound=True, status=closed)


@command
def _mark_rewound(run_pk: int, step_ids: Collection[str]) -> Executable:
    steps = update(Step).where(Step.run_pk == run_pk, among(Step.step_id, step_ids))
    return steps.values(rewound=True)


def forget_results(tx: Transaction, token: str, step_ids: Collection[str]) -> None:
    """Take steps out of the run's outputs, as a rewind does."""
    run, _ = run_lookups.enter(tx, token)
    _mark_rewound(tx, run.pk, step_ids)


def digest_of(new: NewStep) -> str:
    """The hash of how a try was started."""
    return digest(*map(validation.decoded, new.values()))


def start(
    tx: Transaction, token: str, id: str | None, new: NewStep, new_digest: str
) -> records.StepExecution:
    """Begin a try, or return the one that this same call has begun."""
    run, session_id = run_lookups.enter(tx, token)
    if id and (earlier := _find_step.first(tx, run.pk, id)):
        as_it_is_now = digest(*(getattr(earlier.step, name) for name in new))
        if new_digest not in (earlier.digest, as_it_is_now):
            raise InvalidState(f"execution {id!r} was started differently")
        return earlier.step
    changes = RunChanges(current_step_id=new["step_id"])
    if run.rewind_to == new["step_id"]:
        _rewind_from(tx, run.pk, new["step_id"])
        changes["rewind_to"] = None
    states.update_run(tx, run.pk, tx.now, **changes)
    states.change(tx, run, RunStatus.RUNNING, session_id)
    return _insert_step.one(tx, run.pk, id or tx.new_id(), new_digest, tx.now, **new)


def change(tx: Transaction, token: str, id: str, changes: StepChanges) -> records.StepExecution:
    """Change an execution, or find a final one already so. If it opens, the run follows it."""
    run, session_id = run_lookups.enter(tx, token)
    if (step := _change_unless_final.first(tx, run.pk, id, tx.now, **changes)) is None:
        step = get(tx, run, id)
        if not all(validation.same_json(getattr(step, name), new) for name, new in changes.items()):
            raise InvalidState(f"execution {id!r} is {step.status}; start the step again")
    if changes.get("status") in OPEN:
        states.change(tx, run, RunStatus(step.status), session_id)
    return step


def get(tx: Transaction, run: RunRow, id: str) -> records.StepExecution:
    """An execution of the run."""
    if (stored := _find_step.first(tx, run.pk, id)) is None:
        raise StepNotFound(f"the run has no execution {id!r}; see steps.list()")
    return stored.step
