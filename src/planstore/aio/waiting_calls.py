"""The async calls that are more than a blocking call on a thread, because they wait."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from planstore.core import arguments, waiting
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef, WorkerRef
from planstore.core.async_runners import Runner, until_stopped
from planstore.core.claims.claimer import Claimer
from planstore.core.spend.amounts import Amounts
from planstore.core.waiting import NewEvents
from planstore.errors import InvalidState
from planstore.models.workers import DEFAULT_STALE_AFTER
from planstore.records import Claim, Event, validation
from planstore.records.validation import Amount, Duration
from planstore.repositories.claims import Claims
from planstore.repositories.events import Events
from planstore.repositories.workers import Workers
from planstore.worker.async_handlers import AsyncAttachment, claim_on_own_thread
from planstore.worker.attachment import Attachment
from planstore.worker.claimers import DEFAULT_LEASE, Wait
from planstore.worker.programs import Word

B = TypeVar("B")


class AsyncCalls(Generic[B]):
    """The asyncio side of a blocking object."""

    def __init__(self, blocking: B, runner: Runner) -> None:
        self._blocking = blocking
        self._runner = runner


class WaitingClaims(AsyncCalls[Claims]):
    """A claim waits on the loop and not on a thread. If it is cancelled, it is given back."""

    async def next(
        self,
        worker_id: WorkerRef,
        plan_id: PlanRef | None = None,
        *,
        project_id: ProjectRef | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        time_limit: Duration | None = None,
    ) -> Claim | None:
        """Claim the first ready task that fits the worker, waiting up to `wait` for one.

        The order is: higher priority, older plan, `sequence_ordinal`, creation. A named plan hands
        out tasks while it is a draft or active; otherwise only active plans do. With `reserve_usd`
        or `reserve_tokens`, it gets a task only if that reservation fits every budget. The shorter
        of `time_limit` and the task's own sets the claim's `deadline`.

        It returns None if there is no task just now, which does not mean that a plan is finished.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
            PlanNotFound, ProjectNotFound: An id is unknown.
            InvalidState: `wait` is used inside a transaction.
            SchemaError: The store has been migrated since it was opened.
        """
        scope = arguments.scope(project_id, plan_id)
        reservation = Amounts.to_reserve(reserve_usd, reserve_tokens)
        claims = await self._claim(
            self._blocking._claimer(worker_id, scope, 1, wait, reservation, time_limit)
        )
        return claims[0] if claims else None

    async def batch(
        self,
        worker_id: WorkerRef,
        plan_id: PlanRef | None = None,
        *,
        limit: int,
        project_id: ProjectRef | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        time_limit: Duration | None = None,
    ) -> list[Claim]:
        """Claim up to `limit` ready tasks in one transaction. It waits only while there is none.

        Raises:
            WorkerLost, NotFound, InvalidState, SchemaError: As for `next`.
        """
        scope = arguments.scope(project_id, plan_id)
        reservation = Amounts.to_reserve(reserve_usd, reserve_tokens)
        return await self._claim(
            self._blocking._claimer(worker_id, scope, limit, wait, reservation, time_limit)
        )

    async def take(
        self,
        worker_id: WorkerRef,
        plan_id: PlanRef,
        task_id: str,
        *,
        project_id: ProjectRef | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        time_limit: Duration | None = None,
    ) -> Claim:
        """Claim one task by name, under the rules of `next`.

        Raises:
            InvalidState: The task cannot be claimed; the message says why. If a budget is the
                reason, this is a `BudgetExceeded`.
            WorkerLost, NotFound, SchemaError: As for `next`.
        """
        scope = arguments.scope(project_id, arguments.plan(plan_id), arguments.task(task_id))
        reservation = Amounts.to_reserve(reserve_usd, reserve_tokens)
        claimer = self._blocking._claimer(worker_id, scope, 1, wait, reservation, time_limit)
        return (await self._claim(claimer))[0]

    async def lease(
        self,
        provider: str,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        *,
        project_id: ProjectRef | None = None,
        capabilities: Iterable[str] = (),
        duration: Duration = DEFAULT_LEASE,
        wait: Wait = 0,
        while_waiting: Callable[[], object] | None = None,
    ) -> Claim:
        """Claim a task, or a named one, for a holder with no process of its own, such as a shell.

        The claim has a worker of its own, and lasts for `duration` after each write with its token.
        There may be no supervisor, so this recovers and reaps first, and while it waits. It waits
        through outages, and with `wait="finished"`, until nothing more can run. `while_waiting` is
        called about twice a second, and may raise to end the wait. It is a plain function, which
        may be called on another thread.

        Raises:
            NothingToClaim: No task came. It says `why`, and whether the plans are `finished`.
            NotFound, SchemaError: As for `next`.
            InvalidState: It is called inside a transaction.
        """
        lease = partial(
            self._blocking.lease,
            provider,
            plan_id,
            task_id,
            project_id=project_id,
            capabilities=capabilities,
            duration=duration,
            wait=wait,
        )
        return await claim_on_own_thread(self._blocking._db, lease, while_waiting)

    async def ask(
        self,
        claim: ClaimRef,
        question: str,
        *,
        wait: Duration = 0,
        while_waiting: Callable[[], object] | None = None,
    ) -> str | None:
        """Ask a person, and wait up to `wait` for `tasks.answer`. If it comes, the claim goes on.

        Otherwise the claim ends, the task is blocked until it is answered, and this gives None.
        A question that has been answered since the task was last opened, in exactly these words,
        gives that answer at once. Waiting keeps the worker alive, but moves no deadline. If
        `while_waiting` raises, as for `lease`, the claim and the question both stay.

        Raises:
            ClaimLost: The claim has ended in some other way, before or during the wait.
            InvalidState: `wait` is used inside a transaction, or the holder asks something else
                meanwhile.
        """
        asker = self._blocking._asker(claim, question, wait, while_waiting)
        return await asker.ask_async(lambda attempt: self._runner.run(attempt, "write"))

    async def submit(
        self,
        claim: ClaimRef,
        evidence: Any = None,
        *,
        cwd: Word | None = None,
        check: bool = True,
        while_waiting: Callable[[], object] | None = None,
    ) -> bool:
        """`complete`, on an agent's word: it first runs the task's check, as `job.check` does.

        Meanwhile it keeps the claim alive. `while_waiting` is called before the check's command
        starts, and then as for `lease`. On a job's claim it runs no check, and returns False: the
        evidence is only the agent's report, and the handler's return completes the task.

        Raises:
            CheckFailed: The check has not passed. The claim is still good.
            InvalidState: The task has unread `notes`, and the claim is still good. Or there is a
                check to run, inside a transaction.
            ClaimLost: The claim has ended in some other way, before or during the check.
            InvalidInput: `evidence` is not JSON.
        """
        validation.optional_function(while_waiting, "while_waiting")
        submit = partial(self._blocking.submit, claim, evidence, cwd=cwd, check=check)
        if self._blocking._db.joined:  # It runs no check there.
            return await self._runner.run(submit, "write")
        return await until_stopped(lambda watch: submit(while_waiting=watch), while_waiting)

    async def _claim(self, claimer: Claimer) -> list[Claim]:
        return await claimer.claim_async(
            lambda attempt: self._runner.run(attempt, "write", undo=claimer.give_back)
        )


class WaitingWorkers(AsyncCalls[Workers]):
    """An attached worker beats on a thread of its own."""

    def attach(
        self,
        provider: str,
        *,
        heartbeat: Duration | None = None,
        stale_after: Duration = DEFAULT_STALE_AFTER,
        reap: bool = True,
        model: str | None = None,
        native_fanout: bool = False,
        capabilities: Iterable[str] = (),
    ) -> AbstractAsyncContextManager[AsyncAttachment]:
        """Be a worker for the length of an `async with` block. A busy loop delays no heartbeat.

        Raises:
            InvalidInput, InvalidState: As for `Store`'s `workers.attach`.
        """
        attaching = self._blocking.attach(
            provider,
            heartbeat=heartbeat,
            stale_after=stale_after,
            reap=reap,
            model=model,
            native_fanout=native_fanout,
            capabilities=capabilities,
        )
        return self._attached(attaching)

    @asynccontextmanager
    async def _attached(
        self, attaching: AbstractContextManager[Attachment]
    ) -> AsyncIterator[AsyncAttachment]:
        async with self._runner.entered(attaching, "write") as worker:
            yield AsyncAttachment(worker, self._runner)


class WaitingEvents(AsyncCalls[Events]):
    """A follower waits on the loop and not on a thread."""

    async def follow(
        self, project_id: ProjectRef | None, after_id: int = 0, *, timeout: Duration | None = None
    ) -> AsyncGenerator[Event, None]:
        """Yield the events past a cursor, then each new one, until `timeout` passes with none.

        Raises:
            ProjectNotFound, InvalidState: As for `Store`'s `events.follow`.
        """
        project_id, seconds = self._blocking._begin_following(project_id, timeout)
        while page := await self._next_page(project_id, after_id, seconds):
            for event in page:
                yield event
            after_id = page[-1].id

    async def _next_page(self, project_id: str | None, cursor: int, seconds: float) -> list[Event]:
        events = self._blocking

        async def read() -> list[Event]:
            return await self._runner.run(lambda: events.after(project_id, cursor), "read")

        deadline = time.monotonic() + seconds
        try:
            if (page := await read()) or not seconds:
                return page
            watcher, conditions = events._shared.watcher, [NewEvents(project_id, cursor)]
            return await waiting.wait_async(watcher, conditions, read, deadline) or await read()
        except InvalidState:
            if events._db.closed or self._runner.is_draining:
                return []
            raise
