"""Runs."""

import builtins
from collections.abc import Iterable
from dataclasses import replace
from types import EllipsisType
from typing import Any

from sqlalchemy import bindparam, select, update

from planstore import models, validation
from planstore.core import lookups
from planstore.core.claiming import fence
from planstore.core.runs import access, reading, states
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import InvalidInput, InvalidState
from planstore.models import Spend, Task, WireFrame
from planstore.records import ClaimRef, EventKind, Receipt, Run, RunStatus
from planstore.repositories.base import Repository, retried
from planstore.validation import Amount

_NOTE_ON_TASK = update(Task).where(Task.pk == bindparam("task")).values(has_runs=True)
_ADOPT_SPEND = update(Spend).where(Spend.claim_pk == bindparam("claim"), Spend.run_pk.is_(None))
_DROP_BYTES = (
    update(WireFrame)
    .where(WireFrame.run_pk == bindparam("run"), WireFrame.raw.is_not(None))
    .values(raw=None)
)
_FINISHED_UNDER_CLAIM = (
    select(models.Run.pk, models.Run.outcome, models.Run.receipt)
    .where(
        models.Run.task_pk == bindparam("task"),
        models.Run.last_attempt == bindparam("attempt"),
    )
    .order_by(models.Run.pk.desc())
)


class Runs(Repository):
    """`store.runs`. A task has at most one live run, which outlives the claim that started it."""

    @retried
    def start(
        self,
        claim: ClaimRef,
        *,
        run_id: str | None = None,
        input: Any = None,
        prefixes: Any = None,
        max_cost_usd: Amount | None = None,
    ) -> Run:
        """Resume the task's live run, or create one; `created` says which.

        A resumed run keeps its id, input and prefixes. Only a given `max_cost_usd` is replaced.

        Raises:
            ClaimLost: The claim has ended.
            InvalidInput: `run_id` is another task's, or `input` or `prefixes` is not JSON.
            InvalidState: `run_id` names a finished run.
        """
        token = fence.token_of(claim)
        cap = validation.optional_money(max_cost_usd, "max_cost_usd")
        values = {
            "input": validation.optional_document(input, "input"),
            "prefixes": validation.optional_document(prefixes, "prefixes"),
            "max_cost_usd": cap,
        }
        with self._db.write() as tx:
            held = fence.hold(tx, token)
            if run_id is not None:
                _refuse_if_taken(tx, run_id, held)
            if (run := access.resume(tx, held)) is None:
                return replace(reading.one(tx, _create(tx, held, run_id, values)), created=True)
            if cap is not None:
                tx.run(states.UPDATE, run=run.pk, max_cost_usd=cap, updated_at=tx.now)
            return reading.one(tx, run.pk)

    def get(self, run_id: str) -> Run:
        """One run, live or finished.

        Raises:
            RunNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return reading.one(tx, access.get(tx, run_id).pk)

    @retried
    def update_input(
        self, claim: ClaimRef, input: Any, *, rewind_to: str | EllipsisType | None = ...
    ) -> None:
        """Replace the run's input. `rewind_to` names a step to go back to, and None clears it.

        Once that step starts again, it and all later ones leave `outputs`.

        Raises:
            ClaimLost: The claim has ended.
            InvalidState: The task has no live run.
        """
        token = fence.token_of(claim)
        changes: dict[str, Any] = {"input": validation.optional_document(input, "input")}
        if rewind_to is not ...:
            changes["rewind_to"] = validation.optional_identifier(rewind_to, "rewind_to")
        with self._db.write() as tx:
            run = access.hold(tx, token)
            tx.run(states.UPDATE, run=run.pk, updated_at=tx.now, **changes)

    @retried
    def finish(self, claim: ClaimRef, outcome: str, receipt: Any = None) -> Run:
        """End the run with an outcome of your own. The claim stays live. A repeat is fine.

        Raises:
            ClaimLost: The claim has ended.
            InvalidState: The task has no live run.
        """
        token, outcome = fence.token_of(claim), validation.identifier(outcome, "outcome")
        encoded = validation.optional_document(receipt, "receipt")
        with self._db.write() as tx:
            held = fence.hold(tx, token)
            if run := access.resume(tx, held):
                states.finish(tx, run, outcome, encoded, held.session_id)
                return reading.one(tx, run.pk)
            last = tx.first(_FINISHED_UNDER_CLAIM, task=held.task_pk, attempt=held.attempt)
            if last is None or access.digest(*last[1:]) != access.digest(outcome, receipt):
                raise access.no_live_run(held)
            return reading.one(tx, last.pk)

    def receipts(self, plan_id: str, task_ids: Iterable[str]) -> dict[str, Receipt]:
        """How the work on each task last ended, in the order asked. Tasks with none are left out.

        A task that is done, failed, skipped, decomposed or cancelled has one even with no run.
        So has a spawner's prerequisite that needs a failed task: its outcome is "unreachable".

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        ids = validation.identifiers(task_ids, "task_ids")
        with self._db.read(snapshot=True) as tx:
            return reading.receipts(tx, lookups.plan(tx, plan_id).id, ids)

    def interrupted(self, project_id: str | None = None) -> builtins.list[Run]:
        """The live runs, oldest first. Those without `has_live_claim` await a claimant.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            if project_id is None:
                return reading.many(tx, reading.LIVE)
            return reading.many(
                tx, reading.LIVE_IN_PROJECT, project=lookups.project(tx, project_id)
            )

    @retried
    def compact(self, run_id: str) -> int:
        """Drop the raw bytes of a finished run's frames. Returns how many frames lost theirs.

        Raises:
            RunNotFound: The id is unknown.
            InvalidState: The run is live, and may need them.
        """
        with self._db.write() as tx:
            run = access.get(tx, run_id)
            if run.status != RunStatus.FINISHED:
                raise InvalidState(
                    f"run {run_id!r} is {run.status}; compact it once it is finished"
                )
            tx.run(states.UPDATE, run=run.pk, compacted=True)
            return tx.run(_DROP_BYTES, run=run.pk).rowcount

    def list(self, plan_id: str, task_id: str) -> builtins.list[Run]:
        """A task's runs, oldest first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return reading.many(tx, reading.OF_TASK, task=lookups.task(tx, plan_id, task_id).pk)


def _refuse_if_taken(tx: Transaction, run_id: str, claim: AnyRow) -> None:
    run = access.find(tx, run_id)
    if run is not None and run.task_pk != claim.task_pk:
        raise InvalidInput(f"run {run_id!r} is another task's; choose another run_id")
    if run is not None and run.status == RunStatus.FINISHED:
        raise InvalidState(f"run {run_id!r} is finished; choose another run_id, or give none")


def _create(tx: Transaction, claim: AnyRow, run_id: str | None, values: dict[str, Any]) -> int:
    id = run_id or tx.new_id()
    place = {"task_pk": claim.task_pk, "first_attempt": claim.attempt}
    times = {"created_at": tx.now, "updated_at": tx.now}
    if not tx.insert_if_new(models.Run, id=id, **place, **times, **values):
        raise InvalidInput(f"run {id!r} is another task's; choose another run_id")
    run = access.get(tx, id)
    tx.run(_NOTE_ON_TASK, task=claim.task_pk)
    tx.run(_ADOPT_SPEND, claim=claim.pk, run_pk=run.pk)
    states.log_run(tx, run, EventKind.RUN_STARTED, claim.session_id, {})
    return int(run.pk)
