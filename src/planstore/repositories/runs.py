"""Runs."""

import builtins
from collections.abc import Iterable
from types import EllipsisType
from typing import Any

from planstore.core import arguments, lookups
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef
from planstore.core.runs import history, lifecycle, run_lookups, states
from planstore.core.runs.lifecycle import NewRun
from planstore.core.runs.states import RunChanges
from planstore.records import (
    Receipt,
    Run,
    validation,
)
from planstore.records.validation import Amount
from planstore.repositories.base import Repository, writes


class Runs(Repository):
    """`store.runs`. A task has at most one live run, which outlives the claim that started it."""

    @writes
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
        `input` and `prefixes` are JSON of your own, such as the fixed starts of its prompts.

        Raises:
            ClaimLost: The claim has ended.
            InvalidInput: `run_id` is another task's, or `input` or `prefixes` is not JSON.
            InvalidState: `run_id` names a finished run.
        """
        token = arguments.token(claim)
        new = NewRun(
            validation.optional_identifier(run_id, "run_id"),
            validation.optional_document(input, "input"),
            validation.optional_document(prefixes, "prefixes"),
            validation.optional_money(max_cost_usd, "max_cost_usd"),
        )
        with self._db.write() as tx:
            return lifecycle.start(tx, token, new)

    def get(self, run_id: str) -> Run:
        """One run, live or finished.

        Raises:
            RunNotFound: The id is unknown.
        """
        run_id = arguments.run(run_id)
        with self._db.read(snapshot=True) as tx:
            return history.one(tx, run_lookups.get(tx, run_id).pk)

    @writes
    def update_input(
        self, claim: ClaimRef, input: Any, *, rewind_to: str | EllipsisType | None = ...
    ) -> None:
        """Replace the run's input. `rewind_to` names a step to go back to, and None clears it.

        Once that step starts again, it and all later ones leave `outputs`.

        Raises:
            ClaimLost: The claim has ended.
            InvalidState: The task has no live run.
        """
        token = arguments.token(claim)
        changes = RunChanges(input=validation.optional_document(input, "input"))
        if rewind_to is not ...:
            changes["rewind_to"] = validation.optional_identifier(rewind_to, "rewind_to")
        with self._db.write() as tx:
            states.update_run(tx, run_lookups.enter(tx, token).run.pk, tx.now, **changes)

    @writes
    def finish(self, claim: ClaimRef, outcome: str, receipt: Any = None) -> Run:
        """End the run with an outcome of your own. The claim stays live. A repeat is fine.

        Its open steps are interrupted, and its open forks aborted. A run also finishes when its
        task is completed, fails without `resume`, or is decomposed, skipped or cancelled.

        Raises:
            ClaimLost: The claim has ended.
            InvalidState: The task has no live run.
        """
        token, outcome = arguments.token(claim), validation.identifier(outcome, "outcome")
        encoded = validation.optional_document(receipt, "receipt")
        with self._db.write() as tx:
            return lifecycle.finish(tx, token, outcome, encoded)

    def receipts(self, plan_id: PlanRef, task_ids: Iterable[str]) -> dict[str, Receipt]:
        """How the work on each task last ended, in the order asked. Tasks with none are left out.

        A task that is done, failed, skipped, decomposed or cancelled has one even with no run.
        So has a spawner's prerequisite that needs a failed task: its outcome is "unreachable".

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, ids = arguments.plan(plan_id), validation.identifiers(task_ids, "task_ids")
        with self._db.read(snapshot=True) as tx:
            return history.receipts(tx, plan_id, ids)

    def interrupted(self, project_id: ProjectRef | None = None) -> builtins.list[Run]:
        """The live runs, oldest first. Those without `has_live_claim` await a claimant.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id = arguments.optional_project(project_id)
        with self._db.read(snapshot=True) as tx:
            return history.live(tx, project_id)

    @writes
    def compact(self, run_id: str) -> int:
        """Drop the raw bytes of a finished run's frames. Returns how many frames lost theirs.

        Raises:
            RunNotFound: The id is unknown.
            InvalidState: The run is live, and may need them.
        """
        run_id = arguments.run(run_id)
        with self._db.write() as tx:
            return lifecycle.compact(tx, run_id)

    def list(self, plan_id: PlanRef, task_id: str) -> builtins.list[Run]:
        """A task's runs, oldest first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        with self._db.read(snapshot=True) as tx:
            return history.of_task(tx, lookups.task(tx, plan_id, task_id).pk)
