"""Step executions: a run's checkpoints."""

import builtins
from typing import Any

from sqlalchemy import bindparam, case, func, insert, select, update
from sqlalchemy.orm import aliased

from planstore import models, validation
from planstore.core.claiming import fence
from planstore.core.record_columns import STEP
from planstore.core.runs import access, states
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, constant, one_of
from planstore.errors import InvalidState, StepNotFound
from planstore.models.ledger import OPEN
from planstore.records import ClaimRef, RunStatus, StepExecution, StepStatus
from planstore.repositories.base import Repository, retried

_FINAL = (StepStatus.COMPLETED, StepStatus.FAILED)
_OPENING = ("step_id", "stack", "executable_id", "input_message_id", "base_checkpoint")

_Step, _Earlier = models.StepExecution, aliased(models.StepExecution)
_IN_RUN = _Step.run_pk == bindparam("run")
_IS_EXECUTION = _IN_RUN & (_Step.id == bindparam("execution"))
_INSERT = insert(_Step).returning(*STEP.columns)
_GET = STEP.select(_Step.digest).where(_IS_EXECUTION)
_LIST = STEP.select().where(_IN_RUN).order_by(_Step.pk)
_CHANGE = update(_Step).where(_IS_EXECUTION, ~one_of(_Step.status, _FINAL)).returning(*STEP.columns)
_FIRST_TRY = select(func.min(_Earlier.pk)).where(
    _Earlier.run_pk == bindparam("run"), _Earlier.step_id == bindparam("step"), ~_Earlier.rewound
)
_REWIND = (
    update(_Step)
    .where(_IN_RUN, _Step.pk >= _FIRST_TRY.scalar_subquery())
    .values(
        rewound=True,
        status=case(
            (one_of(_Step.status, OPEN), constant(StepStatus.INTERRUPTED)), else_=_Step.status
        ),
    )
)


class Steps(Repository):
    """`store.steps`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    @retried
    def start(
        self,
        claim: ClaimRef,
        step_id: str,
        *,
        execution_id: str | None = None,
        stack: Any = (),
        executable_id: str | None = None,
        input_message_id: str | None = None,
        base_checkpoint: str | None = None,
    ) -> StepExecution:
        """Begin a try at a step. A repeat with the same `execution_id` returns it as it is now.

        Raises:
            InvalidState: A different try has this `execution_id`.
            InvalidInput: `stack` is not JSON.
        """
        token = fence.token_of(claim)
        execution_id = validation.optional_identifier(execution_id, "execution_id")
        values = {
            "step_id": validation.identifier(step_id, "step_id"),
            "stack": validation.document(stack, "stack"),
            "executable_id": validation.optional_identifier(executable_id, "executable_id"),
            "input_message_id": validation.optional_identifier(
                input_message_id, "input_message_id"
            ),
            "base_checkpoint": _checkpoint(base_checkpoint, "base_checkpoint"),
        }
        digest = access.digest(*(values | {"stack": stack}).values())
        with self._db.write() as tx:
            run = access.hold(tx, token)
            if execution_id and (earlier := tx.first(_GET, run=run.pk, execution=execution_id)):
                as_it_is_now = access.digest(*(getattr(earlier, name) for name in _OPENING))
                if digest not in (earlier.digest, as_it_is_now):
                    raise InvalidState(f"execution {execution_id!r} was started differently")
                return STEP.one(earlier)
            changes: dict[str, Any] = {"current_step_id": step_id, "updated_at": tx.now}
            if run.rewind_to == step_id:
                tx.run(_REWIND, run=run.pk, step=step_id)
                changes["rewind_to"] = None
            tx.run(states.UPDATE, run=run.pk, **changes)
            states.change(tx, run, RunStatus.RUNNING, run.session_id)
            keys = {"run_pk": run.pk, "id": execution_id or tx.new_id(), "digest": digest}
            return STEP.one(tx.one(_INSERT, started_at=tx.now, updated_at=tx.now, **keys, **values))

    @retried
    def save_stack(
        self, claim: ClaimRef, execution_id: str, stack: Any, *, base_checkpoint: str | None = None
    ) -> StepExecution:
        """Replace an execution's stack, and its base checkpoint if one is given.

        Raises:
            StepNotFound: The run has no such execution.
            InvalidState: It has completed or failed.
        """
        token = fence.token_of(claim)
        changes = _given(
            stack=validation.document(stack, "stack"),
            base_checkpoint=_checkpoint(base_checkpoint, "base_checkpoint"),
        )
        with self._db.write() as tx:
            return _change(tx, access.hold(tx, token), execution_id, changes)

    @retried
    def transition(
        self,
        claim: ClaimRef,
        execution_id: str,
        status: str,
        *,
        output: Any = None,
        telemetry: Any = None,
        base_checkpoint: str | None = None,
        head_checkpoint: str | None = None,
    ) -> StepExecution:
        """Set an execution's status, and whatever else is given. The run follows it when it opens.

        Raises:
            StepNotFound: The run has no such execution.
            InvalidState: It has completed or failed, and this is no repeat of that.
        """
        token, to = fence.token_of(claim), validation.member(status, StepStatus, "status")
        changes = _given(
            status=to,
            output=validation.optional_document(output, "output"),
            telemetry=validation.optional_document(telemetry, "telemetry"),
            base_checkpoint=_checkpoint(base_checkpoint, "base_checkpoint"),
            head_checkpoint=_checkpoint(head_checkpoint, "head_checkpoint"),
        )
        with self._db.write() as tx:
            run = access.hold(tx, token)
            step = _change(tx, run, execution_id, changes)
            if to in OPEN:
                states.change(tx, run, RunStatus(to), run.session_id)
            return step

    def list(self, run_id: str) -> builtins.list[StepExecution]:
        """A run's executions, in the order in which they started.

        Raises:
            RunNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return STEP.all(tx.run(_LIST, run=access.get(tx, run_id).pk))


def get(tx: Transaction, run: AnyRow, execution_id: str) -> StepExecution:
    """An execution of the run."""
    row = tx.first(_GET, run=run.pk, execution=execution_id)
    if row is None:
        raise StepNotFound(f"the run has no execution {execution_id!r}; see steps.list()")
    return STEP.one(row)


def _change(tx: Transaction, run: AnyRow, id: str, changes: dict[str, Any]) -> StepExecution:
    id = validation.identifier(id, "execution_id")
    if row := tx.first(_CHANGE, run=run.pk, execution=id, updated_at=tx.now, **changes):
        return STEP.one(row)
    step = get(tx, run, id)
    if not all(validation.same_json(getattr(step, name), new) for name, new in changes.items()):
        raise InvalidState(f"execution {id!r} is {step.status}; start the step again")
    return step


def _checkpoint(value: object, name: str) -> str | None:
    return None if value is None else validation.identifier(value, name, validation.MAX_TEXT_LENGTH)


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
