"""Tasks: reading them, adding them, and what an operator does to them."""

import builtins
from collections.abc import Iterable
from typing import Unpack

from planstore.core import arguments, event_log, lookups
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef, WorkerRef
from planstore.core.claims import context, explanations, logs
from planstore.core.claims.request import Claimant
from planstore.core.masking import masked
from planstore.core.runs import transcripts
from planstore.core.spend.amounts import Amounts
from planstore.core.tasks import (
    creating,
    editing,
    finding,
    follow_ups,
    listing,
    operator_actions,
    reopening,
)
from planstore.core.tasks.fields import checked_edit
from planstore.core.tasks.specs import Batch
from planstore.core.workers import leases
from planstore.errors import InvalidInput
from planstore.records import (
    Attempt,
    Task,
    TaskContext,
    TaskSpec,
    TaskStatus,
    validation,
)
from planstore.records.enum_literals import TaskStatusName
from planstore.records.tasks import EditableFields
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
            return listing.by_keys.one(tx, creating.add_by_hand(tx, plan_id, batch, actor))

    @writes
    def add(
        self,
        plan_id: PlanRef,
        spec: TaskSpec,
        *,
        claim: ClaimRef | None = None,
        blocking: bool = False,
        actor: str | None = None,
    ) -> tuple[Task, bool]:
        """`create`, for work that an agent has found. Returns the task, and whether it is new.

        A spec whose id is `""` gets one from its parent, description and dependencies, so adding it
        again changes nothing, unless the parent has been reopened since that task finished.

        Under a `claim`, the claim's task is the parent, whose `providers`, `requires` and
        `time_limit` it inherits. It needs approval if 20 tasks already descend from one planned
        task. If it is `blocking`, the claim ends, and its task waits as after `claims.spawn`.

        Raises:
            ClaimLost: The claim has ended.
            DuplicateTask, UnknownDependency, DependencyCycle: As for `create`.
            DepthExceeded: As for `claims.spawn`.
            InvalidInput: The spec is malformed, or the claim is another plan's or is missing. Or
                there is a claim, and the spec's check has a command.
        """
        plan_id, actor = arguments.plan(plan_id), arguments.actor(actor)
        token = None if claim is None else self._token(claim)
        follow_ups.check(spec)
        if validation.flag(blocking, "blocking") and token is None:
            raise InvalidInput("a blocking task needs the claim of the task that is to wait")
        with leases.write_ending_claims(self._db, [token] if token and blocking else []) as tx:
            if token is None:
                return follow_ups.add(tx, plan_id, spec, actor)
            return follow_ups.add_under_claim(tx, plan_id, spec, token, blocking=blocking)

    @writes
    def update(
        self,
        plan_id: PlanRef,
        id: str,
        *,
        add_dependencies: Iterable[str] = (),
        remove_dependencies: Iterable[str] = (),
        actor: str | None = None,
        **fields: Unpack[EditableFields],
    ) -> Task:
        """Set any fields of `TaskSpec` but `id`, `depends_on` and `done`, and return the task.

        If what an approved task does is changed, it needs approval again. A new description, input
        or acceptance also ends its run, and its earlier answers are not reused. `plans.sync` keeps
        an edit until its list changes that same field. New ids in `different_from` become
        dependencies, and those that leave it stay dependencies. `add_dependencies` and
        `remove_dependencies` change edges in the same step.

        Raises:
            InvalidInput: A field is unknown or malformed, or an edge to remove is not there.
            InvalidState: The task is running or has succeeded, and more than its `priority` and
                `labels` would change.
            UnknownDependency, DependencyCycle: An edge or `parent_task_id` does not fit.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        changes = checked_edit(fields)
        added = validation.identifiers(add_dependencies, "add_dependencies")
        removed = validation.identifiers(remove_dependencies, "remove_dependencies")
        with self._db.write() as tx:
            pk = editing.update_with_edges(tx, plan_id, id, changes, added, removed, actor)
            return listing.by_keys.one(tx, [pk])

    @writes
    def add_dependency(
        self, plan_id: PlanRef, task_id: str, depends_on: str, *, actor: str | None = None
    ) -> None:
        """Make a task wait for another. An edge that is already there is fine.

        A milestone that is done opens again, if the other task has yet to succeed.

        Raises:
            DependencyCycle: The other task waits for this one; `path` says how.
            InvalidState: The task is running, done, skipped or decomposed.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        depends_on, actor = validation.identifier(depends_on, "depends_on"), arguments.actor(actor)
        with self._db.write() as tx:
            editing.add_dependency(tx, plan_id, task_id, depends_on, actor)

    @writes
    def remove_dependency(
        self, plan_id: PlanRef, task_id: str, depends_on: str, *, actor: str | None = None
    ) -> bool:
        """Stop a task from waiting for another, and for its parts. False if there was no such edge.

        An approved task that still waited for the other needs approval again.

        Raises:
            InvalidState: The task is running, done, skipped or decomposed, or has the other in its
                `different_from`.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        depends_on, actor = validation.identifier(depends_on, "depends_on"), arguments.actor(actor)
        with self._db.write() as tx:
            return editing.remove_dependency(tx, plan_id, task_id, depends_on, actor)

    def get(self, plan_id: PlanRef, id: str) -> Task:
        """One task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, id = arguments.plan(plan_id), arguments.task(id)
        with self._db.read(snapshot=True) as tx:
            return listing.by_keys.one(tx, [lookups.task(tx, plan_id, id).pk])

    def find(
        self,
        project_id: ProjectRef | None = None,
        *,
        plan_id: PlanRef | None = None,
        statuses: Iterable[TaskStatusName] | None = None,
        labels: Iterable[str] | None = None,
        text: str | None = None,
        claimable: bool | None = None,
        after: Task | None = None,
        limit: int = 100,
    ) -> builtins.list[Task]:
        """A page of the tasks that match every filter, plan by plan, in the order of creation.

        A task must have all the `labels`, and have `text` in its description or id, in any letter
        case. `claimable` is what `plans.explain` says without a worker. For the next page, give
        the last task of this one as `after`.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
            InvalidInput: A status is unknown, or the plan is another project's.
        """
        filters = finding.Filters(
            arguments.optional_project(project_id),
            arguments.optional_plan(plan_id),
            validation.members(statuses, TaskStatus, "statuses"),
            validation.identifiers(() if labels is None else labels, "labels"),
            validation.optional_text(text, "text"),
            None if claimable is None else validation.flag(claimable, "claimable"),
        )
        after = None if after is None else validation.instance(after, Task, "after")
        limit = validation.page_size(limit)
        with self._db.read(snapshot=True) as tx:
            return finding.find(tx, filters, after, limit)

    def context(self, plan_id: PlanRef, id: str) -> TaskContext:
        """All that bears on a task, claimed or not, as `claims.context` gives it to a holder.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, id = arguments.plan(plan_id), arguments.task(id)
        with self._db.read(snapshot=True) as tx:
            return context.of_task(tx, plan_id, lookups.task(tx, plan_id, id).pk)

    def attempts(self, plan_id: PlanRef, id: str) -> builtins.list[Attempt]:
        """Every attempt at a task, oldest first, with those from before any reopening.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, id = arguments.plan(plan_id), arguments.task(id)
        with self._db.read(snapshot=True) as tx:
            return context.attempts.all(tx, lookups.task(tx, plan_id, id).pk)

    def log(self, plan_id: PlanRef, id: str, *, attempt: int | None = None) -> str:
        """What an attempt has logged so far, by default the last. It is empty if there is nothing.

        It has what `job.log`, `job.exec` and checks wrote, and the conversation of an agent's SDK.
        Secrets are masked, and control characters are written out. Of over 490,000 characters, the
        middle is left out.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: The task has had no such attempt.
        """
        plan_id, id = arguments.plan(plan_id), arguments.task(id)
        attempt = validation.optional_integer(attempt, "attempt", 1)
        with self._db.read(snapshot=True) as tx:
            pk = lookups.task(tx, plan_id, id).pk
            last = listing.by_keys.one(tx, [pk]).attempts
            if (attempt := attempt or last) > last:
                raise InvalidInput(f"task {id!r} has had no attempt {attempt}; it has had {last}")
            return logs.read(tx, pk, attempt) or transcripts.as_log(tx, pk, attempt)

    def ready(self, plan_id: PlanRef) -> builtins.list[Task]:
        """The queued tasks whose dependencies and gate are met, in claim order.

        Raises:
            PlanNotFound: The id is unknown.
        """
        plan_id = arguments.plan(plan_id)
        with self._db.read() as tx:
            return listing.ready.all(tx, lookups.plan(tx, plan_id).id)

    def claimable(
        self,
        project_id: ProjectRef,
        plan_id: PlanRef | None = None,
        *,
        worker_id: WorkerRef | None = None,
        limit: int | None = None,
    ) -> builtins.list[Task]:
        """The tasks that every claim rule lets through now, best first, in active plans or in one.

        With no `worker_id`, a worker that fits is assumed.

        Raises:
            ProjectNotFound, PlanNotFound, WorkerNotFound: An id is unknown.
        """
        project_id, plan_id = arguments.project(project_id), arguments.optional_plan(plan_id)
        worker_id = arguments.optional_worker(worker_id)
        limit = validation.optional_integer(limit, "limit", 1)
        with self._db.read(snapshot=True) as tx:
            lookups.project(tx, project_id)
            claimant = Claimant.of(lookups.worker(tx, worker_id), Amounts()) if worker_id else None
            return explanations.claimable_tasks(tx, project_id, plan_id, claimant, limit)

    def dependencies(
        self, plan_id: PlanRef, *, task_ids: Iterable[str] | None = None
    ) -> dict[str, builtins.list[str]]:
        """For each task of the plan, or among `task_ids`, the ids that it waits for, met or not.

        Raises:
            PlanNotFound: The id is unknown.
        """
        plan_id = arguments.plan(plan_id)
        ids = None if task_ids is None else validation.identifiers(task_ids, "task_ids")
        with self._db.read() as tx:
            pks = None if ids is None else lookups.task_keys.all(tx, plan_id, ids)
            return listing.dependencies(tx, lookups.plan(tx, plan_id).id, pks)

    def neighbours(
        self, plan_id: PlanRef, id: str, *, limit: int = 100
    ) -> tuple[builtins.list[Task], builtins.list[Task]]:
        """The tasks that one waits for, and those that wait for it: up to `limit` of each.

        Those that have yet to succeed come first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, id, limit = (
            arguments.plan(plan_id),
            arguments.task(id),
            validation.page_size(limit),
        )
        with self._db.read(snapshot=True) as tx:
            pk = lookups.task(tx, plan_id, id).pk
            return listing.waited_for_by.all(tx, pk, limit), listing.waiting_for.all(tx, pk, limit)

    @writes
    def approve(
        self,
        plan_id: PlanRef,
        id: str,
        *,
        note: str | None = None,
        seen: Task | None = None,
        actor: str | None = None,
    ) -> bool:
        """Let a task through its gate. False if it has none, or is past it.

        If it lets the task through, `note` becomes a message on it. `seen` is the task as the
        person saw it.

        Raises:
            InvalidState: What it does has changed since it was `seen`. Or it was blocked or
                cancelled at the gate; requeue it first.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        note = masked(validation.optional_text(note, "note"))
        seen = None if seen is None else validation.instance(seen, Task, "seen")
        with self._db.write() as tx:
            return operator_actions.approve(tx, plan_id, id, note, seen, actor)

    @writes
    def block(self, plan_id: PlanRef, id: str, reason: str, *, actor: str | None = None) -> None:
        """Set aside a task that nobody holds, until `requeue`. It withdraws an open question.

        Raises:
            InvalidState: It is running, has succeeded or failed, or is cancelled.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        reason = masked(validation.text(reason, "reason"))
        with self._db.write() as tx:
            operator_actions.block(tx, plan_id, id, reason, actor)

    @writes
    def answer(
        self,
        plan_id: PlanRef,
        id: str,
        text: str,
        *,
        question: str | None = None,
        actor: str | None = None,
    ) -> None:
        """Answer a task's open question. If the task is blocked, it is queued again.

        A holder that is waiting in `claims.ask` gets the answer, and so does a later one that asks
        the same. The task keeps its counters. `question` is the one that the person saw.

        Raises:
            InvalidState: The task has no open question, or it is not this `question`.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        text, question = (
            validation.text(text, "text"),
            validation.optional_text(question, "question"),
        )
        with self._db.write() as tx:
            operator_actions.answer(tx, plan_id, id, text, question, actor)

    @writes
    def reopen(
        self,
        plan_id: PlanRef,
        id: str,
        *,
        note: str | None = None,
        cascade: bool = False,
        actor: str | None = None,
    ) -> None:
        """Queue a done task again: with zeroed counters, in a new run, behind any gate.

        Dependants that have not started wait again, and lose an approval that was given after the
        task was done. Those that have started are left alone, or with `cascade` are reopened too,
        and their claims ended. `note` becomes a message on the task. The plan's status stays.

        Tasks that it had spawned stay done, so its new run must spawn under other ids.

        Raises:
            InvalidState: It is not done. For a milestone or a decomposed task, this names the
                parts to reopen instead.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        note, cascade = (
            masked(validation.optional_text(note, "note")),
            validation.flag(cascade, "cascade"),
        )
        cause = reopening.Cause(actor, event_log.ORCHESTRATOR, note)
        with leases.write_ending_claims(self._db) as tx:
            reopening.reopen_by_hand(tx, plan_id, id, cause, cascade=cascade)

    @writes
    def requeue(
        self, plan_id: PlanRef, id: str, *, note: str | None = None, actor: str | None = None
    ) -> None:
        """Give a blocked, failed, cancelled or skipped task a fresh start, with zeroed counters.

        A gate that was never approved closes again, and an open question is withdrawn. `note`
        becomes a message on the task.

        Raises:
            InvalidState: It has another status, or was skipped and a dependant has started.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        note = masked(validation.optional_text(note, "note"))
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
        reason = masked(validation.optional_text(reason, "reason"))
        with self._db.write() as tx:
            operator_actions.skip(tx, plan_id, id, reason, actor)

    @writes
    def cancel(
        self,
        plan_id: PlanRef,
        id: str,
        *,
        reason: str | None = None,
        cascade: bool = False,
        actor: str | None = None,
    ) -> builtins.list[Task]:
        """Stop a task, ending any live claim. Its dependants keep waiting. A repeat is fine.

        It returns the task's open children, and theirs. They go on, unless `cascade` cancels them.

        Raises:
            InvalidState: It is done, skipped or decomposed, and no child is cancelled either.
        """
        plan_id, id, actor = arguments.plan(plan_id), arguments.task(id), arguments.actor(actor)
        reason = masked(validation.optional_text(reason, "reason"))
        cascade = validation.flag(cascade, "cascade")
        with leases.write_ending_claims(self._db) as tx:
            children = operator_actions.cancel(tx, plan_id, id, reason, actor, cascade=cascade)
            return listing.by_keys.all(tx, children) if children else []

    def list(
        self, plan_id: PlanRef, statuses: Iterable[TaskStatusName] | None = None
    ) -> builtins.list[Task]:
        """A plan's tasks, ordered: at a gate, blocked, running, pending, done, failed, the rest.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidInput: A status is unknown.
        """
        plan_id = arguments.plan(plan_id)
        wanted = validation.members(statuses, TaskStatus, "statuses")
        with self._db.read() as tx:
            return listing.of_plan(tx, lookups.plan(tx, plan_id).id, wanted)
