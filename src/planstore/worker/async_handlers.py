"""The attached worker of an `AsyncStore`, which runs its handlers as asyncio tasks."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import cast

from planstore.core.arguments import PlanRef, ProjectRef
from planstore.core.async_runners import Runner, Threads
from planstore.core.claims import outcomes
from planstore.core.claims.retries import DEFAULT_MAX_RETRIES
from planstore.core.waiting import LONGEST_MAIN_THREAD_SLEEP
from planstore.core.workers import leases
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.errors import InvalidInput, InvalidState
from planstore.records import Claim, JobCounts, validation
from planstore.records.validation import Amount, Duration
from planstore.worker import reports, sigterm
from planstore.worker.async_job import AsyncJob
from planstore.worker.attachment import Attachment, BaseAttachment, UntilName
from planstore.worker.claimers import Wait
from planstore.worker.job import enter_job
from planstore.worker.loop import TIMEOUT_AFTER_INTERRUPT, Loop
from planstore.worker.options import check_handler, checked_options
from planstore.worker.reports import Report
from planstore.worker.slots import Slot

AsyncHandler = Callable[[AsyncJob], Awaitable[object]]

_NOT_ASYNC = "the handler must be async, or give something to await; for threads, use Store"


class HandlerTasks:
    """The handlers' tasks, on the event loop on which this was made."""

    def __init__(self, handler: AsyncHandler, runner: Runner) -> None:
        check_handler(handler)
        if _is_plain_function(handler):
            raise InvalidInput(_NOT_ASYNC)
        self._handler, self._runner = handler, runner
        self._event_loop = asyncio.get_running_loop()
        self._caller = cast("asyncio.Task[JobCounts]", asyncio.current_task())
        #: The caller may have survived some, as a `TaskGroup`'s parent does.
        self._earlier_cancellations = self._caller.cancelling()
        self._context = contextvars.copy_context()
        #: The event loop keeps only weak references to its tasks.
        self._tasks: set[asyncio.Task[Report]] = set()

    async def run(self, loop: Loop) -> JobCounts:
        """Start the loop, and wait for its end."""
        ended: asyncio.Future[None] = self._event_loop.create_future()
        loop.result.add_done_callback(lambda _: self._call_soon(partial(ended.set_result, None)))
        try:
            # Not in the signal's handler, which may have cut into a lock that this needs.
            interrupt = partial(self._call_soon, lambda: loop.interrupt(KeyboardInterrupt()))
            with sigterm.interrupting(interrupt):
                loop.start()
                while not ended.done():
                    await asyncio.wait([ended], timeout=LONGEST_MAIN_THREAD_SLEEP)
        except BaseException as error:
            loop.interrupt()
            if isinstance(error, asyncio.CancelledError):
                await asyncio.wait([ended], timeout=TIMEOUT_AFTER_INTERRUPT)
            raise
        return loop.result.result()

    def start(self, loop: Loop, slot: Slot) -> None:
        """From the loop's thread, have a task call the handler."""
        self._event_loop.call_soon_threadsafe(self._create_task, loop, slot)

    def _create_task(self, loop: Loop, slot: Slot) -> None:
        lost = asyncio.Event()
        call = self._call_handler(loop, slot, lost)
        task = asyncio.create_task(call, context=self._context.copy())
        self._tasks.add(task)

        def cancel() -> None:
            if not lost.is_set():
                lost.set()
                task.cancel()

        def finish(_: object) -> None:
            self._tasks.discard(task)
            slot.finish(reports.INTERRUPTED if task.cancelled() else task.result())
            loop.wake()

        task.add_done_callback(finish)
        slot.on_lost = lambda: self._call_soon(cancel)
        if slot.lost:
            cancel()

    async def _call_handler(self, loop: Loop, slot: Slot, lost: asyncio.Event) -> Report:
        try:
            job = AsyncJob(enter_job(loop.database, slot, self._runner), self._runner, lost)
            if inspect.isawaitable(result := self._handler(job)):
                return reports.of_result(await result)
            loop.interrupt(InvalidInput(_NOT_ASYNC))
        except KeyboardInterrupt as error:
            loop.interrupt(error)
        except BaseException as error:
            # A cancellation that did not come from the loop or its caller is the handler's failure.
            if not (isinstance(error, asyncio.CancelledError) and self._is_caller_cancelled()):
                return reports.of_error(error)
        return reports.INTERRUPTED

    def _is_caller_cancelled(self) -> bool:
        """At its end, `asyncio.run` cancels all tasks at once, and ours may hear of it first."""
        return self._caller.cancelling() > self._earlier_cancellations

    def _call_soon(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The event loop is closed.
            self._event_loop.call_soon_threadsafe(call)


def _is_plain_function(handler: AsyncHandler) -> bool:
    """It would block the event loop. A lambda or a wrapper, though, may give a coroutine."""
    inner = inspect.unwrap(handler, stop=inspect.iscoroutinefunction)
    is_function = inspect.isfunction(inner) or inspect.ismethod(inner)
    return is_function and inner.__name__ != "<lambda>" and not inspect.iscoroutinefunction(inner)


class AsyncAttachment(BaseAttachment):
    """`Attachment` for asyncio. `stop` is not awaited, so a signal handler can call it."""

    def __init__(self, blocking: Attachment, runner: Runner) -> None:
        super().__init__(blocking._keep_alive)  # noqa: SLF001
        self._blocking, self._runner = blocking, runner

    async def run(
        self,
        handler: AsyncHandler,
        plan_id: PlanRef | None = None,
        *,
        project_id: ProjectRef | None = None,
        all_projects: bool = False,
        concurrency: int | threading.Semaphore = 1,
        max_retries: int = DEFAULT_MAX_RETRIES,
        retry_in: Duration | None = None,
        resume: bool = False,
        time_limit: Duration | None = None,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        until: UntilName = "finished",
        in_order: bool = False,
    ) -> JobCounts:
        """As `Attachment.run`, with an asyncio task for each job, which is cancelled if it is lost.

        Cancelling this call cancels the handlers, and releases their tasks uncharged.

        Raises:
            InvalidInput: The handler is not async. No task is charged for that.
            NotFound, WorkerLost, SchemaError, InvalidState: As for `Attachment.run`.
        """
        tasks = HandlerTasks(handler, self._runner)
        options = checked_options(
            plan_id=plan_id,
            project_id=project_id,
            all_projects=all_projects,
            concurrency=concurrency,
            max_retries=max_retries,
            retry_in=retry_in,
            resume=resume,
            time_limit=time_limit,
            reserve_usd=reserve_usd,
            reserve_tokens=reserve_tokens,
            until=until,
            in_order=in_order,
        )
        with self._new_loop(options, tasks.start) as loop:
            return await tasks.run(loop)

    async def claim(
        self,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        *,
        project_id: ProjectRef | None = None,
        time_limit: Duration | None = None,
        wait: Wait = 0,
        while_waiting: Callable[[], object] | None = None,
    ) -> Claim:
        """As `Attachment.claim`. If it is cancelled, its claim is given back.

        Raises:
            NothingToClaim, WorkerLost, NotFound, SchemaError, InvalidState: As for that.
        """
        claim = partial(
            self._blocking.claim,
            plan_id,
            task_id,
            project_id=project_id,
            time_limit=time_limit,
            wait=wait,
        )
        return await claim_on_own_thread(self._keep_alive.database, claim, while_waiting)


async def claim_on_own_thread(
    database: Database, claim: Callable[..., Claim], while_waiting: Callable[[], object] | None
) -> Claim:
    """Await a claim that reaps while it waits, and so would hold up a thread of the store's."""
    validation.optional_function(while_waiting, "while_waiting")
    threads, caller = Threads(single=True), cast("asyncio.Task[Claim]", asyncio.current_task())
    cancellations = caller.cancelling()

    def on_tick() -> None:
        if threads.is_draining or caller.cancelling() > cancellations:
            raise InvalidState("the claim's caller has been cancelled")
        if while_waiting:
            while_waiting()

    def give_back(unreceived: Claim) -> None:
        write_retrying(database, outcomes.release_unreceived, [unreceived.token])
        leases.tidy(database, [unreceived.token])

    try:
        return await threads.run(lambda: claim(while_waiting=on_tick), "write", give_back)
    finally:
        threads.is_draining = True
        threads.shut_down(wait=False)
