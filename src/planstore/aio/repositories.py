"""The repositories, for asyncio. `make format` writes this file."""

import builtins
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from types import EllipsisType
from typing import Any, Unpack

from planstore.aio.waiting_calls import AsyncCalls, WaitingClaims, WaitingEvents, WaitingWorkers
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef, WorkerRef
from planstore.core.claims.retries import DEFAULT_MAX_RECLAIMS
from planstore.core.tasks.subtasks import DEFAULT_MAX_DEPTH
from planstore.models.workers import DEFAULT_STALE_AFTER
from planstore.records import (
    Attempt,
    Budget,
    Claim,
    Event,
    EventPayload,
    Explanation,
    Fingerprint,
    Fork,
    Message,
    Orphan,
    Plan,
    PlanChanges,
    PlanStatus,
    Progress,
    Project,
    Receipt,
    Run,
    Session,
    Spend,
    SpendTotal,
    StepExecution,
    Task,
    TaskContext,
    TaskSpec,
    Usage,
    WireFrame,
    Worker,
    WorkerStatus,
)
from planstore.records.enum_literals import (
    BudgetPeriodName,
    ForkResolution,
    PlanStatusName,
    SpendGrouping,
    StepStatusName,
    TasklessWorkerStatus,
    TaskStatusName,
)
from planstore.records.tasks import EditableFields
from planstore.records.validation import Amount, Duration
from planstore.repositories.budgets import Budgets
from planstore.repositories.config import Config
from planstore.repositories.forks import Forks
from planstore.repositories.frames import Frames
from planstore.repositories.messages import Messages
from planstore.repositories.plans import Plans
from planstore.repositories.projects import Projects
from planstore.repositories.runs import Runs
from planstore.repositories.sessions import Sessions
from planstore.repositories.spend import Spending
from planstore.repositories.steps import Steps
from planstore.repositories.tasks import Tasks


class AsyncBudgets(AsyncCalls[Budgets]):
    """`store.budgets`. Once spend and reservations reach a budget, it stops all claims."""

    async def set(
        self,
        project_id: ProjectRef,
        *,
        usd: Amount | None = None,
        tokens: int | None = None,
        provider: str | None = None,
        plan_id: PlanRef | None = None,
        period: BudgetPeriodName | None = None,
        actor: str | None = None,
    ) -> Budget:
        """Cap dollars, tokens (input plus output) or both, in all or for each "day" or "month".

        It replaces a budget with the same provider, plan and period. Earlier spend counts.

        Every budget that matches a claim applies to it.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
            InvalidInput: There is no cap, or the plan is another project's.
        """
        return await self._runner.run(
            lambda: self._blocking.set(
                project_id,
                usd=usd,
                tokens=tokens,
                provider=provider,
                plan_id=plan_id,
                period=period,
                actor=actor,
            ),
            "write",
        )

    async def delete(
        self,
        project_id: ProjectRef,
        *,
        provider: str | None = None,
        plan_id: PlanRef | None = None,
        period: BudgetPeriodName | None = None,
        actor: str | None = None,
    ) -> bool:
        """Remove the budget with exactly this scope. False if there was none.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.delete(
                project_id, provider=provider, plan_id=plan_id, period=period, actor=actor
            ),
            "write",
        )

    async def reserve(
        self, claim: ClaimRef, *, usd: Amount | None = None, tokens: int | None = None
    ) -> None:
        """Set the claim's reservation. Its spend draws that down, and its end frees it.

        Raises:
            BudgetExceeded: More does not fit a budget, or the run's `max_cost_usd`. The claim
                keeps the reservation that it had.
            ClaimLost: The claim has ended.
        """
        return await self._runner.run(
            lambda: self._blocking.reserve(claim, usd=usd, tokens=tokens), "write"
        )

    async def list(self, project_id: ProjectRef) -> builtins.list[Budget]:
        """A project's budgets, oldest first, with what is spent and held.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(project_id), "read")


class AsyncClaims(WaitingClaims):
    """`store.claims`. Wherever a call takes a claim, the claim's token will do."""

    async def get(self, claim: ClaimRef) -> Claim:
        """The claim as it is now, live or ended.

        Raises:
            ClaimNotFound: No claim has this token.
        """
        return await self._runner.run(lambda: self._blocking.get(claim), "read")

    async def check(self, claim: ClaimRef) -> Claim:
        """The claim as it is now, if it is still live.

        Raises:
            ClaimLost: It has ended.
        """
        return await self._runner.run(lambda: self._blocking.check(claim), "read")

    async def context(self, claim: ClaimRef) -> TaskContext:
        """All that bears on the claim's task, from one moment. `as_markdown` makes a prompt of it.

        Raises:
            ClaimLost: The claim has ended.
        """
        return await self._runner.run(lambda: self._blocking.context(claim), "read")

    async def comment(self, claim: ClaimRef, text: str) -> Message:
        """Leave a message on the claim's task, for people and for later attempts.

        Raises:
            ClaimLost: The claim has ended.
        """
        return await self._runner.run(lambda: self._blocking.comment(claim, text), "write")

    async def notes(self, claim: ClaimRef, *, mark_read: bool = True) -> builtins.list[Message]:
        """The messages that people have left since the claim began, and that are still unread.

        Raises:
            ClaimLost: The claim has ended.
        """
        return await self._runner.run(
            lambda: self._blocking.notes(claim, mark_read=mark_read), "write"
        )

    async def heartbeat(self, claim: ClaimRef) -> None:
        """Say that the claim's worker is alive, for a process that has only the token.

        It does not move the claim's deadline, and ends a claim that is past it.

        Raises:
            ClaimLost: The claim has ended.
        """
        return await self._runner.run(lambda: self._blocking.heartbeat(claim), "beat")

    async def held(self, worker_id: WorkerRef) -> builtins.list[Claim]:
        """A worker's live claims, oldest first. It finds one whose reply was lost.

        Call it on the `Store` that claimed, also after a `transaction()` that claimed and failed to
        commit. Otherwise the worker's next claim there releases such a claim.

        Raises:
            WorkerNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.held(worker_id), "read")

    async def complete(self, claim: ClaimRef, evidence: Any = None) -> builtins.list[Task]:
        """Mark the task done, with JSON `evidence`. Returns the tasks that this made ready.

        It runs no check. For that, use `submit`.

        Raises:
            ClaimLost: The claim has ended in some other way.
            InvalidInput: `evidence` is not JSON. The claim is still good.
        """
        return await self._runner.run(lambda: self._blocking.complete(claim, evidence), "write")

    async def complete_many(
        self, claims: Iterable[ClaimRef], evidence: Mapping[str, Any] | None = None
    ) -> builtins.list[Task]:
        """Complete all of the claims or none. `evidence` maps a claim's token to its evidence.

        Raises:
            ClaimLost: One of them has ended in some other way.
            InvalidInput: `evidence` is not JSON, or has a key that is not one of the tokens.
        """
        return await self._runner.run(
            lambda: self._blocking.complete_many(claims, evidence), "write"
        )

    async def fail(
        self,
        claim: ClaimRef,
        reason: str | EventPayload | BaseException,
        *,
        max_retries: int | None = None,
        resume: bool = False,
        retry_in: Duration | None = None,
    ) -> bool:
        """Report a failed attempt. True if the task will be tried again, and False if not.

        It is retried up to `max_retries` times, or 2. The retry waits for `retry_in`, and starts a
        new run unless `resume` keeps this one for it. A job's claim follows its loop's policy:
        this call can only lower `max_retries`, give a `retry_in` above 0, or ask to `resume`.

        An exception counts as it would if a handler raised it, so `ProviderUnavailable` and
        `BudgetExceeded` use no retry.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        return await self._runner.run(
            lambda: self._blocking.fail(
                claim, reason, max_retries=max_retries, resume=resume, retry_in=retry_in
            ),
            "write",
        )

    async def block(self, claim: ClaimRef, reason: str | EventPayload) -> None:
        """Set the task aside until someone calls `tasks.requeue`. For a question, use `ask`.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        return await self._runner.run(lambda: self._blocking.block(claim, reason), "write")

    async def release(
        self,
        claim: ClaimRef,
        reason: str | EventPayload | None = None,
        *,
        retry_in: Duration | None = None,
    ) -> None:
        """Put the task back in the queue, charging no retry. It waits there for `retry_in`.

        Without that, and with no new step recorded, the third release in a row waits like a retry,
        and the tenth blocks the task.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        return await self._runner.run(
            lambda: self._blocking.release(claim, reason, retry_in=retry_in), "write"
        )

    async def send_back(
        self, claim: ClaimRef, task_ids: Iterable[str], note: str, *, max_rounds: int = 3
    ) -> bool:
        """As a reviewer, reopen done tasks that the claim's task depends on, and wait for them.

        Each gets `note` as a message. The reviewer's run ends, and its task returns to the queue
        without using a retry. The rework does not go to the provider of any review that is
        `different_from` it. After `max_rounds` such rounds, this call reopens nothing, blocks the
        review for a person, and returns False.

        Only the named tasks are done again, so another reviewer's finished review stands.

        Raises:
            ClaimLost: The claim has ended in some other way.
            TaskNotFound, InvalidInput: An id is unknown, or is not one that the task depends on.
            InvalidState: One of them cannot be reopened, as for `tasks.reopen`. It is fine if
                somebody else has reopened it already.
        """
        return await self._runner.run(
            lambda: self._blocking.send_back(claim, task_ids, note, max_rounds=max_rounds), "write"
        )

    async def decompose(
        self, claim: ClaimRef, tasks: Iterable[TaskSpec], *, max_depth: int = DEFAULT_MAX_DEPTH
    ) -> builtins.list[Task]:
        """Replace the task with children, and return them. What waits for it waits for them.

        A child inherits the task's routing, paths, time limit and priority, unless it has its own.

        The children also have the task's gate and its approval, which each can then lose.

        Raises:
            ClaimLost: The claim has ended in some other way.
            DepthExceeded: Parts would be nested more than `max_depth` deep.
            DuplicateTask, UnknownDependency, DependencyCycle: The children do not fit the plan.
            InvalidInput: There are none, or one is malformed.
        """
        return await self._runner.run(
            lambda: self._blocking.decompose(claim, tasks, max_depth=max_depth), "write"
        )

    async def spawn(
        self,
        claim: ClaimRef,
        tasks: Iterable[TaskSpec] = (),
        *,
        depends_on: Iterable[str] = (),
        max_depth: int = DEFAULT_MAX_DEPTH,
        chain: bool = False,
    ) -> builtins.list[Task]:
        """Give the task back, uncharged, until prerequisites have run. Returns the new ones.

        They are `tasks`, one after another if `chain`, and the stored tasks in `depends_on`. The
        task and its run go on once each has succeeded, failed for good, or cannot run because of a
        failure; see `runs.receipts`. An edge in a spec's own `depends_on` needs success.

        New tasks inherit `providers`, `requires` and `time_limit`. A spawn that leaves nothing to
        wait for counts as a `release`.

        A `chain` goes on past a failure. A blocked or cancelled prerequisite holds the task up.

        Raises:
            ClaimLost: The claim has ended in some other way.
            DepthExceeded: More than `max_depth` spawned edges would be waited on in a row.
            DuplicateTask, UnknownDependency, DependencyCycle: They do not fit the plan.
            InvalidInput: There are none, or one is malformed.
        """
        return await self._runner.run(
            lambda: self._blocking.spawn(
                claim, tasks, depends_on=depends_on, max_depth=max_depth, chain=chain
            ),
            "write",
        )

    async def list(self, plan_id: PlanRef, task_id: str) -> builtins.list[Claim]:
        """Every attempt at a task, oldest first, each with how it ended.

        Each has an empty `token`, so it is safe to show. To report on a live claim, get it from
        `held`.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(plan_id, task_id), "read")

    async def history(
        self,
        project_id: ProjectRef,
        *,
        plan_id: PlanRef | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> builtins.list[Attempt]:
        """A project's or a plan's attempts, newest first, but none that ended before `since`.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
            InvalidInput: The plan is another project's.
        """
        return await self._runner.run(
            lambda: self._blocking.history(project_id, plan_id=plan_id, since=since, limit=limit),
            "read",
        )


class AsyncConfig(AsyncCalls[Config]):
    """`store.config`: JSON values by key, for each project."""

    async def get(self, project_id: ProjectRef) -> dict[str, Any]:
        """All of a project's settings.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.get(project_id), "read")

    async def set(self, project_id: ProjectRef, key: str, value: Any) -> None:
        """Add or replace a setting.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: `value` is not JSON.
        """
        return await self._runner.run(lambda: self._blocking.set(project_id, key, value), "write")

    async def delete(self, project_id: ProjectRef, key: str) -> bool:
        """Remove a setting. False if there was none.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.delete(project_id, key), "write")


class AsyncEvents(WaitingEvents):
    """`store.events`. A `project_id` of None reads the whole log."""

    async def emit(
        self,
        kind: str,
        *,
        project_id: ProjectRef | None = None,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        payload: Any = None,
        stream: str | None = None,
        actor: str | None = None,
    ) -> Event:
        """Log an event of your own. With no `project_id`, it is in its plan's project.

        Raises:
            ProjectNotFound, PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: `payload` is not JSON, `task_id` comes without `plan_id`, or the plan is
                another project's.
        """
        return await self._runner.run(
            lambda: self._blocking.emit(
                kind,
                project_id=project_id,
                plan_id=plan_id,
                task_id=task_id,
                payload=payload,
                stream=stream,
                actor=actor,
            ),
            "write",
        )

    async def after(
        self, project_id: ProjectRef | None, after_id: int = 0, limit: int = 256
    ) -> list[Event]:
        """The events past a cursor, in id order. None can later appear among them.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: The database is a standby.
        """
        return await self._runner.run(
            lambda: self._blocking.after(project_id, after_id, limit), "read"
        )

    async def last_id(self, project_id: ProjectRef | None) -> int:
        """The cursor for the present, or 0 if there are no events.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: The database is a standby.
        """
        return await self._runner.run(lambda: self._blocking.last_id(project_id), "read")

    async def recent(
        self,
        project_id: ProjectRef | None,
        limit: int = 20,
        *,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        kind: str | None = None,
        since: datetime | None = None,
    ) -> list[Event]:
        """The latest events that match every filter, newest first.

        A `kind` that ends in `*` matches all that begin so. Except on a standby, the first event's
        id is a cursor.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.recent(
                project_id, limit, plan_id=plan_id, task_id=task_id, kind=kind, since=since
            ),
            "read",
        )

    async def for_task(self, plan_id: PlanRef, task_id: str, limit: int = 20) -> list[Event]:
        """A task's latest events, newest first. They outlive the task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown, and is in no event.
        """
        return await self._runner.run(
            lambda: self._blocking.for_task(plan_id, task_id, limit), "read"
        )


class AsyncForks(AsyncCalls[Forks]):
    """`store.forks`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    async def suspend(self, claim: ClaimRef, fork: Fork) -> Fork:
        """Record a fork's pause. A repeat returns it as it is now, and does not reopen it.

        Raises:
            StepNotFound: The run has no execution `parent_execution_id`.
            InvalidState: A different pause has this fork id and epoch.
        """
        return await self._runner.run(lambda: self._blocking.suspend(claim, fork), "write")

    async def suspended(
        self,
        run_id: str,
        *,
        fork_ids: Iterable[str] | None = None,
        parent_execution_id: str | None = None,
    ) -> list[Fork]:
        """A run's open pauses, by epoch and then id. `fork_ids` holds fork ids or `fork#epoch`s.

        Raises:
            RunNotFound: The id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.suspended(
                run_id, fork_ids=fork_ids, parent_execution_id=parent_execution_id
            ),
            "read",
        )

    async def resolve(
        self, claim: ClaimRef, suspended_fork_id: str, status: ForkResolution
    ) -> list[Fork]:
        """Close a fork's open pauses up to `fork#epoch` as resumed or aborted, and return them.

        Raises:
            InvalidInput: The id is not `fork#epoch`, or the status is neither of the two.
            ForkNotFound: The fork has never paused in this run.
        """
        return await self._runner.run(
            lambda: self._blocking.resolve(claim, suspended_fork_id, status), "write"
        )


class AsyncFrames(AsyncCalls[Frames]):
    """`store.frames`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    async def append(self, claim: ClaimRef, frame: WireFrame) -> None:
        """Add a message under its parent. Appending the same frame again changes nothing.

        Raises:
            UnknownParent: Its parent is not in the run, or is the frame itself.
            InvalidState: A different frame has this `message_id`.
        """
        return await self._runner.run(lambda: self._blocking.append(claim, frame), "write")

    async def replace(self, claim: ClaimRef, frame: WireFrame) -> None:
        """Give a message new bytes, canonical form and digest. It keeps its parent and tombstones.

        Raises:
            FrameNotFound: The run has no such message.
        """
        return await self._runner.run(lambda: self._blocking.replace(claim, frame), "write")

    async def tombstone(self, claim: ClaimRef, message_id: str, call_id: str, text: str) -> None:
        """Note text that stands in for a tool call's result. Applying it is up to you.

        Raises:
            FrameNotFound: The run has no such message.
        """
        return await self._runner.run(
            lambda: self._blocking.tombstone(claim, message_id, call_id, text), "write"
        )

    async def chain(self, run_id: str, leaf_id: str) -> list[WireFrame]:
        """The transcript that ends in a message, from its root on.

        Raises:
            RunNotFound, FrameNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.chain(run_id, leaf_id), "read")

    async def leaves(self, run_id: str) -> list[str]:
        """The ids of the messages that no other follows, the latest last.

        Raises:
            RunNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.leaves(run_id), "read")


class AsyncMessages(AsyncCalls[Messages]):
    """`store.messages`. Anyone may write one: it needs no claim, and changes no task."""

    async def append(
        self,
        plan_id: PlanRef,
        task_id: str,
        role: str,
        content: Any,
        *,
        worker_id: WorkerRef | None = None,
        actor: str | None = None,
    ) -> Message:
        """Add a message, whose `content` is text or any other JSON.

        One with no `worker_id` is a note. If the task is running, `claims.notes` gives it to the
        holder, and `claims.submit` is refused until then.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: `content` is None, empty text, or not JSON.
        """
        return await self._runner.run(
            lambda: self._blocking.append(
                plan_id, task_id, role, content, worker_id=worker_id, actor=actor
            ),
            "write",
        )

    async def list(self, plan_id: PlanRef, task_id: str) -> builtins.list[Message]:
        """A task's messages, oldest first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(plan_id, task_id), "read")


class AsyncPlans(AsyncCalls[Plans]):
    """`store.plans`. A plan is a graph of tasks in a project."""

    async def create(
        self,
        project_id: ProjectRef,
        slug: str,
        title: str,
        *,
        tasks: Iterable[TaskSpec] = (),
        status: PlanStatusName = PlanStatus.DRAFT,
        source_markdown: str | None = None,
        source_path: str | None = None,
        source_style: str | None = None,
        source_tag: str | None = None,
        source_section: str | None = None,
        tags: Iterable[str] = (),
        actor: str | None = None,
    ) -> Plan:
        """Create a plan with its whole graph, or nothing. The tasks may come in any order.

        Raises:
            ProjectNotFound: The id is unknown.
            DuplicateSlug: The project has a plan with this slug.
            DuplicateTask, UnknownDependency, DependencyCycle: The tasks are not a graph.
            InvalidInput: An argument or a task is malformed.
        """
        return await self._runner.run(
            lambda: self._blocking.create(
                project_id,
                slug,
                title,
                tasks=tasks,
                status=status,
                source_markdown=source_markdown,
                source_path=source_path,
                source_style=source_style,
                source_tag=source_tag,
                source_section=source_section,
                tags=tags,
                actor=actor,
            ),
            "write",
        )

    async def sync(
        self,
        plan_id: PlanRef,
        tasks: Iterable[TaskSpec],
        *,
        source_markdown: str | None = None,
        source_path: str | None = None,
        source_style: str | None = None,
        source_tag: str | None = None,
        source_section: str | None = None,
        dry_run: bool = False,
        force: bool = False,
        actor: str | None = None,
    ) -> PlanChanges:
        """Make the changes that the plan's list of tasks has had since last time, and say which.

        It adds new tasks, rewrites those that have yet to run, and cancels those that are gone.
        Tasks and edges that were added by hand or by workers stay, done stays done, and a changed
        task needs approval again. A `positional` task is found by its text, and keeps its id.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidState: Without `force`, it would cancel a running task, or remove or get past a
                gate that is not approved. Or new work might be taken for a finished task.
            DuplicateTask, UnknownDependency, DependencyCycle: The tasks are not a graph.
        """
        return await self._runner.run(
            lambda: self._blocking.sync(
                plan_id,
                tasks,
                source_markdown=source_markdown,
                source_path=source_path,
                source_style=source_style,
                source_tag=source_tag,
                source_section=source_section,
                dry_run=dry_run,
                force=force,
                actor=actor,
            ),
            "write",
        )

    async def get(self, id: PlanRef) -> Plan:
        """One plan.

        Raises:
            PlanNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.get(id), "read")

    async def find(self, project_id: ProjectRef, slug: str) -> Plan | None:
        """The project's plan with this slug, or None.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.find(project_id, slug), "read")

    async def update(
        self,
        id: PlanRef,
        *,
        slug: str | None = None,
        title: str | None = None,
        tags: Iterable[str] | None = None,
        actor: str | None = None,
    ) -> Plan:
        """Change whichever of a plan's slug, title and tags are given, and return the plan.

        Raises:
            PlanNotFound: The id is unknown.
            DuplicateSlug: Another plan of the project has this slug.
        """
        return await self._runner.run(
            lambda: self._blocking.update(id, slug=slug, title=title, tags=tags, actor=actor),
            "write",
        )

    async def set_status(
        self, id: PlanRef, status: PlanStatusName, *, actor: str | None = None
    ) -> None:
        """Change a plan's status. Its running tasks can still report.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidInput: The status is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.set_status(id, status, actor=actor), "write"
        )

    async def progress(self, id: PlanRef) -> Progress:
        """Counts of the plan's tasks, and whether anything more can run.

        Raises:
            PlanNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.progress(id), "read")

    async def explain(
        self,
        id: PlanRef,
        *,
        task_ids: Iterable[str] | None = None,
        worker_id: WorkerRef | None = None,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
    ) -> dict[str, Explanation]:
        """For each task that has not succeeded, in all or among `task_ids`, why it is where it is.

        With a `worker_id` it answers for that worker, and for the reservations that it would ask
        `claims.next` for. Without, it says where no live worker fits, or all that fit are
        paused or have no free slot, and leaves out providers' own budgets.

        Raises:
            PlanNotFound, WorkerNotFound: An id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.explain(
                id,
                task_ids=task_ids,
                worker_id=worker_id,
                reserve_usd=reserve_usd,
                reserve_tokens=reserve_tokens,
            ),
            "read",
        )

    async def delete(self, id: PlanRef, *, actor: str | None = None) -> None:
        """Delete a plan with its tasks, claims, messages and events. Its spend stays.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidState: One of its tasks is running.
        """
        return await self._runner.run(lambda: self._blocking.delete(id, actor=actor), "write")

    async def list(
        self, project_id: ProjectRef | None = None, statuses: Iterable[PlanStatusName] | None = None
    ) -> builtins.list[Plan]:
        """Plans, the most recently changed first.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: A status is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(project_id, statuses), "read")


class AsyncProjects(AsyncCalls[Projects]):
    """`store.projects`. A project is a code base, which is recognised by its fingerprints."""

    async def create(self, name: str, fingerprints: Iterable[Fingerprint] = ()) -> Project:
        """Create a project. For a folder, `ensure` is the call to use.

        Raises:
            InvalidState: A path or remote among the fingerprints is another project's.
            InvalidInput: The name is blank, or a fingerprint is malformed.
        """
        return await self._runner.run(lambda: self._blocking.create(name, fingerprints), "write")

    async def resolve(self, fingerprints: Iterable[Fingerprint]) -> Project | None:
        """The project that these fingerprints identify, or None.

        Raises:
            InvalidInput: A fingerprint is malformed.
        """
        return await self._runner.run(lambda: self._blocking.resolve(fingerprints), "read")

    async def ensure(
        self, directory: str | os.PathLike[str], *, name: str | None = None
    ) -> Project:
        """The project in a folder, which is created, as `name` or after the folder, if it is new.

        Raises:
            InvalidInput: `directory` is not a folder.
            InvalidState: git cannot start, is killed, or refuses to read the repository, as when
                another user owns it.
        """
        return await self._runner.run(lambda: self._blocking.ensure(directory, name=name), "write")

    async def get(self, id: ProjectRef) -> Project:
        """One project.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.get(id), "read")

    async def add_identifiers(
        self, id: ProjectRef, fingerprints: Iterable[Fingerprint]
    ) -> builtins.list[Fingerprint]:
        """Give a project more fingerprints. Returns those refused for being another project's.

        A fingerprint of your own kind is tried after the remote, and before the path.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.add_identifiers(id, fingerprints), "write"
        )

    async def touch(self, id: ProjectRef) -> None:
        """Set the project's `last_seen_at` to now.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.touch(id), "write")

    async def path(self, id: ProjectRef) -> str | None:
        """The folder in which the project was seen last, or None.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.path(id), "read")

    async def list(self) -> builtins.list[Project]:
        """Every project, oldest first."""
        return await self._runner.run(lambda: self._blocking.list(), "read")


class AsyncRuns(AsyncCalls[Runs]):
    """`store.runs`. A task has at most one live run, which outlives the claim that started it."""

    async def start(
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
        return await self._runner.run(
            lambda: self._blocking.start(
                claim, run_id=run_id, input=input, prefixes=prefixes, max_cost_usd=max_cost_usd
            ),
            "write",
        )

    async def get(self, run_id: str) -> Run:
        """One run, live or finished.

        Raises:
            RunNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.get(run_id), "read")

    async def update_input(
        self, claim: ClaimRef, input: Any, *, rewind_to: str | EllipsisType | None = ...
    ) -> None:
        """Replace the run's input. `rewind_to` names a step to go back to, and None clears it.

        Once that step starts again, it and all later ones leave `outputs`.

        Raises:
            ClaimLost: The claim has ended.
            InvalidState: The task has no live run.
        """
        return await self._runner.run(
            lambda: self._blocking.update_input(claim, input, rewind_to=rewind_to), "write"
        )

    async def finish(self, claim: ClaimRef, outcome: str, receipt: Any = None) -> Run:
        """End the run with an outcome of your own. The claim stays live. A repeat is fine.

        Its open steps are interrupted, and its open forks aborted. A run also finishes when its
        task is completed, fails without `resume`, or is decomposed, skipped or cancelled.

        Raises:
            ClaimLost: The claim has ended.
            InvalidState: The task has no live run.
        """
        return await self._runner.run(
            lambda: self._blocking.finish(claim, outcome, receipt), "write"
        )

    async def receipts(self, plan_id: PlanRef, task_ids: Iterable[str]) -> dict[str, Receipt]:
        """How the work on each task last ended, in the order asked. Tasks with none are left out.

        A task that is done, failed, skipped, decomposed or cancelled has one even with no run.
        So has a spawner's prerequisite that needs a failed task: its outcome is "unreachable".

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.receipts(plan_id, task_ids), "read")

    async def interrupted(self, project_id: ProjectRef | None = None) -> builtins.list[Run]:
        """The live runs, oldest first. Those without `has_live_claim` await a claimant.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.interrupted(project_id), "read")

    async def compact(self, run_id: str) -> int:
        """Drop the raw bytes of a finished run's frames. Returns how many frames lost theirs.

        Raises:
            RunNotFound: The id is unknown.
            InvalidState: The run is live, and may need them.
        """
        return await self._runner.run(lambda: self._blocking.compact(run_id), "write")

    async def list(self, plan_id: PlanRef, task_id: str) -> builtins.list[Run]:
        """A task's runs, oldest first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(plan_id, task_id), "read")


class AsyncSessions(AsyncCalls[Sessions]):
    """`store.sessions`. `workers.attach` makes and closes one for you."""

    async def create(
        self,
        role: str,
        *,
        id: str | None = None,
        pid: int | None = None,
        pid_start_time: str | None = None,
        host: str | None = None,
    ) -> Session:
        """Register a process.

        Raises:
            InvalidState: The `id` is taken.
        """
        return await self._runner.run(
            lambda: self._blocking.create(
                role, id=id, pid=pid, pid_start_time=pid_start_time, host=host
            ),
            "write",
        )

    async def heartbeat(self, id: str) -> None:
        """Say that the process is alive. Its workers' heartbeats do so too.

        Raises:
            SessionNotFound: The id is unknown.
            InvalidState: The session has ended.
        """
        return await self._runner.run(lambda: self._blocking.heartbeat(id), "beat")

    async def close(self, id: str) -> None:
        """End a session and its workers, and requeue their tasks uncharged. A repeat is fine.

        Raises:
            SessionNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.close(id), "write")

    async def list(self, *, live: bool = False) -> builtins.list[Session]:
        """Every session, or only the `live` ones, oldest first."""
        return await self._runner.run(lambda: self._blocking.list(live=live), "read")


class AsyncSpending(AsyncCalls[Spending]):
    """`store.spend`. Money that was spent is recorded whatever became of the claim or worker."""

    async def record(
        self,
        project_id: ProjectRef,
        provider: str,
        *,
        usage: Usage | None = None,
        cost_usd: Amount | None = None,
        model: str | None = None,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        worker_id: WorkerRef | None = None,
        claim: ClaimRef | None = None,
        key: str | None = None,
    ) -> Spend:
        """Record a charge. With a `key` that the project has seen, return that charge instead.

        Give a `usage`, or the counts of tokens one by one. `cost_usd` and `model` go with either,
        and replace those of the `usage`. An unknown cost is estimated if it can be, as by
        `Usage.priced`. Otherwise a cap in dollars counts the tokens at a high rate. The `claim`
        may have ended, and may be one from `claims.list`.

        The counts mean what those of `Usage` do, so include the cached tokens in `input_tokens`.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: An amount is negative or not finite, the claim is another project's, or
                both a `usage` and counts are given.
        """
        return await self._runner.run(
            lambda: self._blocking.record(
                project_id,
                provider,
                usage=usage,
                cost_usd=cost_usd,
                model=model,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                cached_tokens=cached_tokens,
                worker_id=worker_id,
                claim=claim,
                key=key,
            ),
            "write",
        )

    async def by_provider(self, project_id: ProjectRef) -> dict[str, Decimal | None]:
        """Each provider's total known cost. It is None if no charge of theirs had a cost.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.by_provider(project_id), "read")

    async def summary(
        self,
        project_id: ProjectRef,
        by: SpendGrouping = "provider",
        *,
        plan_id: PlanRef | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        top: int | None = None,
    ) -> dict[Any, SpendTotal]:
        """Totals of the charges from `since` and before `until`, in the order of their keys.

        `by` is "provider", "model", "plan" (keyed by id), "task" (by plan id and task id) or "day"
        (by `date`, in UTC). Charges that name no model, plan or task are under None. `plan_id`
        keeps to one plan's charges, and `top` to so many totals, those of the highest cost.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.summary(
                project_id, by, plan_id=plan_id, since=since, until=until, top=top
            ),
            "read",
        )


class AsyncSteps(AsyncCalls[Steps]):
    """`store.steps`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    async def start(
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
        return await self._runner.run(
            lambda: self._blocking.start(
                claim,
                step_id,
                execution_id=execution_id,
                stack=stack,
                executable_id=executable_id,
                input_message_id=input_message_id,
                base_checkpoint=base_checkpoint,
            ),
            "write",
        )

    async def save_stack(
        self, claim: ClaimRef, execution_id: str, stack: Any, *, base_checkpoint: str | None = None
    ) -> StepExecution:
        """Replace an execution's stack, and its base checkpoint if one is given.

        Raises:
            StepNotFound: The run has no such execution.
            InvalidState: It has completed or failed.
        """
        return await self._runner.run(
            lambda: self._blocking.save_stack(
                claim, execution_id, stack, base_checkpoint=base_checkpoint
            ),
            "write",
        )

    async def transition(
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
        return await self._runner.run(
            lambda: self._blocking.transition(
                claim,
                execution_id,
                status,
                output=output,
                telemetry=telemetry,
                base_checkpoint=base_checkpoint,
                head_checkpoint=head_checkpoint,
            ),
            "write",
        )

    async def list(self, run_id: str) -> builtins.list[StepExecution]:
        """A run's executions, in the order in which they started.

        Raises:
            RunNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(run_id), "read")


class AsyncTasks(AsyncCalls[Tasks]):
    """`store.tasks`. Each call raises `PlanNotFound` or `TaskNotFound` for an unknown id."""

    async def create(self, plan_id: PlanRef, spec: TaskSpec, *, actor: str | None = None) -> Task:
        """Add a task to a plan. `plans.sync` leaves it alone until a list has named it.

        Raises:
            DuplicateTask: The id is taken.
            UnknownDependency, DependencyCycle: It waits for an unknown task, or for itself.
            InvalidInput: The spec is malformed.
        """
        return await self._runner.run(
            lambda: self._blocking.create(plan_id, spec, actor=actor), "write"
        )

    async def add(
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
        return await self._runner.run(
            lambda: self._blocking.add(plan_id, spec, claim=claim, blocking=blocking, actor=actor),
            "write",
        )

    async def update(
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
        return await self._runner.run(
            lambda: self._blocking.update(
                plan_id,
                id,
                add_dependencies=add_dependencies,
                remove_dependencies=remove_dependencies,
                actor=actor,
                **fields,
            ),
            "write",
        )

    async def add_dependency(
        self, plan_id: PlanRef, task_id: str, depends_on: str, *, actor: str | None = None
    ) -> None:
        """Make a task wait for another. An edge that is already there is fine.

        A milestone that is done opens again, if the other task has yet to succeed.

        Raises:
            DependencyCycle: The other task waits for this one; `path` says how.
            InvalidState: The task is running, done, skipped or decomposed.
        """
        return await self._runner.run(
            lambda: self._blocking.add_dependency(plan_id, task_id, depends_on, actor=actor),
            "write",
        )

    async def remove_dependency(
        self, plan_id: PlanRef, task_id: str, depends_on: str, *, actor: str | None = None
    ) -> bool:
        """Stop a task from waiting for another, and for its parts. False if there was no such edge.

        An approved task that still waited for the other needs approval again.

        Raises:
            InvalidState: The task is running, done, skipped or decomposed, or has the other in its
                `different_from`.
        """
        return await self._runner.run(
            lambda: self._blocking.remove_dependency(plan_id, task_id, depends_on, actor=actor),
            "write",
        )

    async def get(self, plan_id: PlanRef, id: str) -> Task:
        """One task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.get(plan_id, id), "read")

    async def find(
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
        return await self._runner.run(
            lambda: self._blocking.find(
                project_id,
                plan_id=plan_id,
                statuses=statuses,
                labels=labels,
                text=text,
                claimable=claimable,
                after=after,
                limit=limit,
            ),
            "read",
        )

    async def context(self, plan_id: PlanRef, id: str) -> TaskContext:
        """All that bears on a task, claimed or not, as `claims.context` gives it to a holder.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.context(plan_id, id), "read")

    async def attempts(self, plan_id: PlanRef, id: str) -> builtins.list[Attempt]:
        """Every attempt at a task, oldest first, with those from before any reopening.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.attempts(plan_id, id), "read")

    async def log(self, plan_id: PlanRef, id: str, *, attempt: int | None = None) -> str:
        """What an attempt has logged so far, by default the last. It is empty if there is nothing.

        It has what `job.log`, `job.exec` and checks wrote, and the conversation of an agent's SDK.
        Secrets are masked, and control characters are written out. Of over 490,000 characters, the
        middle is left out.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: The task has had no such attempt.
        """
        return await self._runner.run(
            lambda: self._blocking.log(plan_id, id, attempt=attempt), "read"
        )

    async def ready(self, plan_id: PlanRef) -> builtins.list[Task]:
        """The queued tasks whose dependencies and gate are met, in claim order.

        Raises:
            PlanNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.ready(plan_id), "read")

    async def claimable(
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
        return await self._runner.run(
            lambda: self._blocking.claimable(project_id, plan_id, worker_id=worker_id, limit=limit),
            "read",
        )

    async def dependencies(
        self, plan_id: PlanRef, *, task_ids: Iterable[str] | None = None
    ) -> dict[str, builtins.list[str]]:
        """For each task of the plan, or among `task_ids`, the ids that it waits for, met or not.

        Raises:
            PlanNotFound: The id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.dependencies(plan_id, task_ids=task_ids), "read"
        )

    async def neighbours(
        self, plan_id: PlanRef, id: str, *, limit: int = 100
    ) -> tuple[builtins.list[Task], builtins.list[Task]]:
        """The tasks that one waits for, and those that wait for it: up to `limit` of each.

        Those that have yet to succeed come first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.neighbours(plan_id, id, limit=limit), "read"
        )

    async def approve(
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
        return await self._runner.run(
            lambda: self._blocking.approve(plan_id, id, note=note, seen=seen, actor=actor), "write"
        )

    async def block(
        self, plan_id: PlanRef, id: str, reason: str, *, actor: str | None = None
    ) -> None:
        """Set aside a task that nobody holds, until `requeue`. It withdraws an open question.

        Raises:
            InvalidState: It is running, has succeeded or failed, or is cancelled.
        """
        return await self._runner.run(
            lambda: self._blocking.block(plan_id, id, reason, actor=actor), "write"
        )

    async def answer(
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
        return await self._runner.run(
            lambda: self._blocking.answer(plan_id, id, text, question=question, actor=actor),
            "write",
        )

    async def reopen(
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
        return await self._runner.run(
            lambda: self._blocking.reopen(plan_id, id, note=note, cascade=cascade, actor=actor),
            "write",
        )

    async def requeue(
        self, plan_id: PlanRef, id: str, *, note: str | None = None, actor: str | None = None
    ) -> None:
        """Give a blocked, failed, cancelled or skipped task a fresh start, with zeroed counters.

        A gate that was never approved closes again, and an open question is withdrawn. `note`
        becomes a message on the task.

        Raises:
            InvalidState: It has another status, or was skipped and a dependant has started.
        """
        return await self._runner.run(
            lambda: self._blocking.requeue(plan_id, id, note=note, actor=actor), "write"
        )

    async def skip(
        self, plan_id: PlanRef, id: str, *, reason: str | None = None, actor: str | None = None
    ) -> None:
        """Let a task's dependants go ahead without it. Skipping it again changes nothing.

        Raises:
            InvalidState: It is running, done or decomposed.
        """
        return await self._runner.run(
            lambda: self._blocking.skip(plan_id, id, reason=reason, actor=actor), "write"
        )

    async def cancel(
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
        return await self._runner.run(
            lambda: self._blocking.cancel(plan_id, id, reason=reason, cascade=cascade, actor=actor),
            "write",
        )

    async def list(
        self, plan_id: PlanRef, statuses: Iterable[TaskStatusName] | None = None
    ) -> builtins.list[Task]:
        """A plan's tasks, ordered: at a gate, blocked, running, pending, done, failed, the rest.

        Raises:
            PlanNotFound: The id is unknown.
            InvalidInput: A status is unknown.
        """
        return await self._runner.run(lambda: self._blocking.list(plan_id, statuses), "read")


class AsyncWorkers(WaitingWorkers):
    """`store.workers`. `attach` is the usual way to be one."""

    async def create(
        self,
        session_id: str,
        provider: str,
        *,
        model: str | None = None,
        native_fanout: bool = False,
        pid: int | None = None,
        pid_start_time: str | None = None,
        stale_after: Duration = DEFAULT_STALE_AFTER,
        capabilities: Iterable[str] = (),
    ) -> Worker:
        """Register a worker. The reaper ends it once it is silent for longer than `stale_after`.

        It gets a task only if its `capabilities` include all that the task `requires`.

        Raises:
            SessionNotFound: The id is unknown.
            InvalidState: The session has ended.
        """
        return await self._runner.run(
            lambda: self._blocking.create(
                session_id,
                provider,
                model=model,
                native_fanout=native_fanout,
                pid=pid,
                pid_start_time=pid_start_time,
                stale_after=stale_after,
                capabilities=capabilities,
            ),
            "write",
        )

    async def get(self, id: WorkerRef) -> Worker:
        """One worker, live or ended.

        Raises:
            WorkerNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.get(id), "read")

    async def set_process(self, id: WorkerRef, pid: int, pid_start_time: str | None = None) -> None:
        """Note the agent's process, so that a restarted supervisor can find it.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.set_process(id, pid, pid_start_time), "write"
        )

    async def heartbeat(self, id: WorkerRef) -> None:
        """Say that the worker and its session are alive.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
        """
        return await self._runner.run(lambda: self._blocking.heartbeat(id), "beat")

    async def set_task(self, id: WorkerRef, plan_id: PlanRef, task_id: str) -> None:
        """Show the worker as running a task. This claims nothing, and claims do it themselves.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        return await self._runner.run(
            lambda: self._blocking.set_task(id, plan_id, task_id), "write"
        )

    async def clear_task(
        self, id: WorkerRef, status: TasklessWorkerStatus = WorkerStatus.IDLE
    ) -> None:
        """Undo `set_task`. As `terminated` or `crashed`, end the worker and requeue its tasks.

        Raises:
            WorkerLost: The worker is unknown, or has ended and cannot be idle.
            InvalidInput: The status is "running", or unknown.
        """
        return await self._runner.run(lambda: self._blocking.clear_task(id, status), "write")

    async def running(self) -> builtins.list[Worker]:
        """The workers that have a task, oldest first."""
        return await self._runner.run(lambda: self._blocking.running(), "read")

    async def count_running(self) -> int:
        """How many workers have a task."""
        return await self._runner.run(lambda: self._blocking.count_running(), "read")

    async def reclaim(self, id: WorkerRef, *, actor: str | None = None) -> bool:
        """End a worker and requeue its tasks, uncharged. False if the id is unknown.

        If it has died on this machine, what its `job.exec` left running is ended first.

        Raises:
            InvalidInput: An argument is malformed.
        """
        return await self._runner.run(lambda: self._blocking.reclaim(id, actor=actor), "write")

    async def reap(
        self, stale_after: Duration | None = None, *, max_reclaims: int = DEFAULT_MAX_RECLAIMS
    ) -> int:
        """End silent workers and overdue claims, and return how many tasks were taken back.

        Each worker's own `stale_after` applies unless one is given. A task that has been reaped
        or timed out more than `max_reclaims` times is blocked, since the fault may be its own.

        Raises:
            InvalidInput: An argument is negative.
        """
        return await self._runner.run(
            lambda: self._blocking.reap(stale_after, max_reclaims=max_reclaims), "write"
        )

    async def recover(self) -> int:
        """End the workers that `attach` made on this machine, and whose processes are gone.

        What their `job.exec` has left running is ended first. They count as reaped. One with a
        live agent from `job.track` is left until that is gone; see `orphans`. Returns how many
        tasks were taken back.
        """
        return await self._runner.run(lambda: self._blocking.recover(), "write")

    async def orphans(self) -> builtins.list[Orphan]:
        """This machine's agents that have outlived their claims or supervisors, and are alive now.

        It is for you to end those from `job.track`. `recover` ends those from `job.exec`.

        Deleting or pruning a plan also deletes the record of its agents.
        """
        return await self._runner.run(lambda: self._blocking.orphans(), "read")

    async def pause(self, provider: str, until: datetime | Duration) -> datetime:
        """Give a provider's workers no tasks until a time, or for a duration. Returns the end.

        A pause is only ever extended, so a shorter one that comes later changes nothing.

        Raises:
            InvalidInput: `until` has no time zone, or is negative.
        """
        return await self._runner.run(lambda: self._blocking.pause(provider, until), "write")

    async def resume(self, provider: str) -> bool:
        """End a provider's pause, and have its slowed loops speed up. False if it had neither."""
        return await self._runner.run(lambda: self._blocking.resume(provider), "write")

    async def pauses(self) -> dict[str, datetime]:
        """When each paused provider may go on."""
        return await self._runner.run(lambda: self._blocking.pauses(), "read")

    async def set_limit(self, provider: str, n: int | None) -> None:
        """Allow a provider at most `n` live claims, on all machines together. None lifts that.

        Claims that are live already go on, and count against it. So do a dead worker's, until it is
        reaped. 0 stops new claims.

        Raises:
            InvalidInput: `n` is negative.
        """
        return await self._runner.run(lambda: self._blocking.set_limit(provider, n), "write")

    async def limits(self) -> dict[str, int]:
        """The most live claims that each limited provider may have."""
        return await self._runner.run(lambda: self._blocking.limits(), "read")

    async def list(self, *, live: bool = False) -> builtins.list[Worker]:
        """Every worker, or only the `live` ones, oldest first."""
        return await self._runner.run(lambda: self._blocking.list(live=live), "read")
