"""What `workers.attach` gives."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from planstore.core import arguments
from planstore.core.arguments import AttachedWorker, PlanRef, ProjectRef
from planstore.core.claims.retries import DEFAULT_MAX_RETRIES
from planstore.errors import InvalidState
from planstore.records import Claim, JobCounts, validation
from planstore.records.validation import Amount, Duration
from planstore.worker.claimers import AttachedClaimer, Wait
from planstore.worker.handlers import HandlerThreads
from planstore.worker.job import Job
from planstore.worker.keep_alive import KeepAlive
from planstore.worker.loop import Loop, StartHandler
from planstore.worker.options import Options, checked_options

UntilName = Literal["finished", "idle", "stopped"]


class BaseAttachment(AttachedWorker):
    """What `Attachment` and `AsyncAttachment` have in common."""

    def __init__(self, keep_alive: KeepAlive) -> None:
        self._keep_alive = keep_alive
        self._loops: list[Loop] = []
        self._is_asked_to_stop = False

    @property
    def id(self) -> str:
        """The worker's id. It changes if `run` or `claim` attaches again."""
        return self._keep_alive.worker.id

    @property
    def session_id(self) -> str:
        """The id of the worker's session."""
        return self._keep_alive.worker.session_id

    @property
    def provider(self) -> str:
        """The worker's provider."""
        return self._keep_alive.worker.provider

    @property
    def lost(self) -> bool:
        """True once the worker is found to have been ended. Its claims are gone."""
        return self._keep_alive.is_lost

    def __repr__(self) -> str:
        fields = f"id={self.id!r}, provider={self.provider!r}, lost={self.lost}"
        return f"{type(self).__name__}({fields})"

    def stop(self, *, interrupt: bool = False) -> None:
        """Have `run` claim no more, and return once its handlers have. This does not wait for that.

        Any thread or signal handler may call it. With no `run` under way, it stops the next.

        Args:
            interrupt: Also set `job.lost` and release the tasks, as Ctrl-C does for a loop on the
                main thread. This is not for a signal handler.
        """
        end = Loop.interrupt if validation.flag(interrupt, "interrupt") else Loop.stop
        self._is_asked_to_stop = True
        for loop in self._loops.copy():
            end(loop)

    @contextmanager
    def _new_loop(self, options: Options, start: StartHandler) -> Iterator[Loop]:
        self._keep_alive.database.refuse_waiting("worker.run")
        if self._keep_alive.is_stopped or self._keep_alive.pid != os.getpid():
            raise InvalidState("call run inside the attach block, in the process that attached")
        loop = Loop(self._keep_alive, options, start)
        self._loops.append(loop)
        try:
            if self._is_asked_to_stop:
                loop.stop()
            yield loop
        finally:
            self._loops.remove(loop)
            if not self._loops:
                self._is_asked_to_stop = False


class Attachment(BaseAttachment):
    """The worker that `workers.attach` keeps alive."""

    def run(
        self,
        handler: Callable[[Job], object],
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
        """Claim tasks as `claims.next` does, and call `handler(job)` for each, on other threads.

        What it returns completes the task, as JSON evidence. If it raises, overruns its time limit
        or returns anything else, the attempt has failed. But `ProviderUnavailable`, the vendors'
        errors of that kind, `BudgetExceeded` and an outage of the store use no retry. Once five
        tasks have failed in a row, the loop slows down until one succeeds.

        The loop waits out an outage of the store, and attaches again if it was reaped. Ctrl-C sets
        `job.lost`, and releases tasks uncharged. So do SIGTERM and SIGHUP, if this is the main
        thread and the program has no handler for them.

        Handlers get a copy of the caller's context variables. A plan that is paused after the loop
        has worked on it, or waited for it, keeps the loop waiting.

        Args:
            all_projects: With no plan or project named, a loop that starts in a project's folder
                keeps to that project, unless this is true.
            concurrency: The most handlers at once. Loops that are given the same semaphore share
                its count, and take turns.
            retry_in: The delay before a retry. By default it is 1 to 2 seconds, and doubles.
                With it, or with `until="idle"`, the loop never slows down.
            resume: Whether a retry keeps the steps that the failed attempt recorded.
            reserve_usd, reserve_tokens: Held against budgets for each job. It waits until they fit.
            until: `"finished"` ends once nothing more can run in the plans, and no question is
                open. `"idle"` ends when there is nothing for this worker just now. Any loop ends
                by `stop` or `workers.reclaim`.
            in_order: Whether a task that has met a provider's outage keeps its place, as it must
                if tasks share a folder. By default others go first, in case it was the cause.

        Raises:
            InvalidInput: The handler is async, or does not take a job. No task is charged for that.
            PlanNotFound, ProjectNotFound: An id is unknown, or the plan is deleted meanwhile.
            WorkerLost: The worker was already known to have been ended on purpose.
            SchemaError: The store has been migrated since it was opened.
            InvalidState: It is called inside a transaction, or outside the `attach` block or its
                process.
        """
        threads = HandlerThreads(handler)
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
        with self._new_loop(options, threads.start) as loop:
            return threads.run(loop)

    def claim(
        self,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        *,
        project_id: ProjectRef | None = None,
        time_limit: Duration | None = None,
        wait: Wait = 0,
        while_waiting: Callable[[], object] | None = None,
    ) -> Claim:
        """Claim one task as `claims.lease` does, but for this worker, which keeps it alive.

        `time_limit` is as for `claims.next`. If the worker has been reaped, it attaches again.

        Raises:
            NothingToClaim: No task came. It says `why`, and whether the plans are `finished`.
            WorkerLost: The worker has been ended on purpose.
            NotFound, SchemaError, InvalidState: As for `claims.lease`.
        """
        scope = arguments.scope(project_id, plan_id, task_id)
        limit = validation.optional_time_limit(time_limit, "time_limit")
        claimer = AttachedClaimer(self._keep_alive, scope, limit)
        return claimer.claim(wait, while_waiting)
