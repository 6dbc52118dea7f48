"""Step executions: a run's checkpoints."""

import builtins
from typing import Any

from planstore.core import arguments
from planstore.core.arguments import ClaimRef
from planstore.core.runs import run_lookups, steps
from planstore.core.runs.steps import NewStep, StepChanges
from planstore.records import (
    StepExecution,
    StepStatus,
    validation,
)
from planstore.records.enum_literals import StepStatusName
from planstore.repositories.base import Repository, writes


class Steps(Repository):
    """`store.steps`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    @writes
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
        token = arguments.token(claim)
        execution_id = validation.optional_identifier(execution_id, "execution_id")
        new = NewStep(
            step_id=validation.identifier(step_id, "step_id"),
            stack=validation.document(stack, "stack"),
            executable_id=validation.optional_identifier(executable_id, "executable_id"),
            input_message_id=validation.optional_identifier(input_message_id, "input_message_id"),
            base_checkpoint=_checkpoint(base_checkpoint, "base_checkpoint"),
        )
        digest = steps.digest_of(new)
        with self._db.write() as tx:
            return steps.start(tx, token, execution_id, new, digest)

    @writes
    def save_stack(
        self, claim: ClaimRef, execution_id: str, stack: Any, *, base_checkpoint: str | None = None
    ) -> StepExecution:
        """Replace an execution's stack, and its base checkpoint if one is given.

        Raises:
            StepNotFound: The run has no such execution.
            InvalidState: It has completed or failed.
        """
        changes = StepChanges(stack=validation.document(stack, "stack"))
        if base := _checkpoint(base_checkpoint, "base_checkpoint"):
            changes["base_checkpoint"] = base
        return self._change(claim, execution_id, changes)

    @writes
    def transition(
        self,
        claim: ClaimRef,
        execution_id: str,
        status: StepStatusName,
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
        changes = StepChanges(status=validation.member(status, StepStatus, "status"))
        if output is not None:
            changes["output"] = validation.document(output, "output")
        if telemetry is not None:
            changes["telemetry"] = validation.document(telemetry, "telemetry")
        if base := _checkpoint(base_checkpoint, "base_checkpoint"):
            changes["base_checkpoint"] = base
        if head := _checkpoint(head_checkpoint, "head_checkpoint"):
            changes["head_checkpoint"] = head
        return self._change(claim, execution_id, changes)

    def list(self, run_id: str) -> builtins.list[StepExecution]:
        """A run's executions, in the order in which they started.

        Raises:
            RunNotFound: The id is unknown.
        """
        run_id = arguments.run(run_id)
        with self._db.read(snapshot=True) as tx:
            return steps.of_run.all(tx, run_lookups.get(tx, run_id).pk)

    def _change(self, claim: ClaimRef, execution_id: str, changes: StepChanges) -> StepExecution:
        token, id = arguments.token(claim), validation.identifier(execution_id, "execution_id")
        with self._db.write() as tx:
            return steps.change(tx, token, id, changes)


def _checkpoint(value: object, name: str) -> str | None:
    return None if value is None else validation.identifier(value, name, validation.MAX_TEXT_LENGTH)
