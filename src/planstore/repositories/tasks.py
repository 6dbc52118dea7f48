"""Tasks: reading them, adding them, and what an operator does to them."""

import builtins
from collections.abc import Iterable

from planstore import validation
from planstore.core import lookups
from planstore.core.tasks import creating, operator_actions, reading
from planstore.core.tasks.specs import Batch
from planstore.records import (
    Task,
    TaskSpec,
    TaskStatus,
)
from planstore.records.enum_literals import TaskStatusName
from planstore.repositories import arguments
from planstore.repositories.arguments import PlanRef
from planstore.repositories.base import Repository, writes


class Tasks(Repository):
    """`store.tasks`. Each call raises `PlanNotFound` or `TaskNotFound` for an unknown id."""

    @writes
    def create(self, plan_id: PlanRef, spec: TaskSpec, *, actor: str | None = None) -> Task:
        """Add a task to a plan. `plans.sync` leaves it alone until a list has named it.

        Raises:
            DuplicateTask: The id is taken.
            UnknownDependency, DependencyCycle: It waits for an unknown task, or for itself.
            InvalidInput: The spec is malformed.
        """
        plan_id, batch, actor = arguments.plan(plan_id), Batch([spec]), arguments.actor(actor)
        with self._db.write() as tx:
            return reading.by_keys.one(tx, creating.add_by_hand(tx, plan_id, batch, actor))

    @writes
    def add_dependency(self, plan_id: PlanRef, task_id: str, depends_on: str) -> None:
        """Make a task wait for another. An edge that is already there is fine.

        A milestone that is done opens again, if the other task has yet to succeed.

        Raises:
            DependencyCycle: The other task waits for this one; `path` says how.
            InvalidState: The task is running, done, skipped or decomposed.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        depends_on = validation.identifier(depends_on, "depends_on")
        with self._db.write() as tx:
            operator_actions.add_dependency(tx, plan_id, task_id, depends_on)

    def get(self, plan_id: PlanRef, id: str) -> Task:
        """One task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, id = arguments.plan(plan_id), arguments.task(id)
        with self._db.read(snapshot=True) as tx:
            return reading.by_keys.one(tx, [lookups.task(tx, plan_id, id).pk])

    def ready(self, plan_id: PlanRef) -> builtins.list[Task]:
        """The queued tasks whose dependencies and gate are met, in claim order.

        Raises:
            PlanNotFound: The id is unknown.
        """
        plan_id = arguments.plan(plan_id)
        with self._db.read() as tx:
            return reading.ready.all(tx, lookups.plan(tx, plan_id).id)

    def dependencies(self, plan_id: PlanRef) -> dict[str, builtins.list[str]]:
        """For every task of the plan, the ids of those that it waits for, met or not.

        Raises:
            PlanNotFound: The id is unknown.
        """
        plan_id = arguments.plan(plan_id)
        with self._db.read() as tx:
            return reading.dependencies(tx, lookups.plan(tx, plan_id).id)

    @writes
    def approve(self, plan_id: PlanRef, id: str, *, actor: str | None = None) -> bool:
        """Let a task through its gate. False if it has none, or is past it.

        Raises:
            InvalidState: It was cancelled at the gate; requeue it first.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        with self._db.write() as tx:
            return operator_actions.approve(tx, plan_id, id, actor)

    @writes
    def requeue(
        self, plan_id: PlanRef, id: str, *, note: str | None = None, actor: str | None = None
    ) -> None:
        """Give a blocked, failed, cancelled or skipped task a fresh start, with zeroed counters.

        A gate that was never approved closes again. `note` becomes a message on the task.

        Raises:
            InvalidState: It has another status, or was skipped and a dependant has started.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        note = validation.optional_text(note, "note")
        with self._db.write() as tx:
            operator_actions.requeue(tx, plan_id, id, note, actor)

    @writes
    def skip(
        self, plan_id: PlanRef, id: str, *, reason: str | None = None, actor: str | None = None
    ) -> None:
        """Let a task's dependants go ahead without it. Skipping it again changes nothing.

        Raises:
            InvalidState: It is running, done or decomposed.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        reason = validation.optional_text(reason, "reason")
        with self._db.write() as tx:
            operator_actions.skip(tx, plan_id, id, reason, actor)

    @writes
    def cancel(
        self, plan_id: PlanRef, id: str, *, reason: str | None = None, actor: str | None = None
    ) -> None:
        """Stop a task, ending any live claim. Its dependants keep waiting. A repeat is fine.

        Raises:
            InvalidState: It is done, skipped or decomposed.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        reason = validation.optional_text(reason, "reason")
        with self._db.write() as tx:
            operator_actions.cancel(tx, plan_id, id, reason, actor)

    def list(
        self, plan_id: PlanRef, statuses: Iterable[TaskStatusName] | None = None
    ) -> builtins.list[Task]:
        """A plan's tasks: at a gate, blocked, running, pending, done, failed, then the rest.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidInput: A status is unknown.
        """
        plan_id = arguments.plan(plan_id)
        wanted = validation.members(statuses, TaskStatus, "statuses")
        with self._db.read() as tx:
            return reading.of_plan(tx, lookups.plan(tx, plan_id).id, wanted)
