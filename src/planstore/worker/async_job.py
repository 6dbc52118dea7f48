"""What an async handler is given."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from subprocess import CompletedProcess
from typing import Any, TypeVar, overload

from planstore.core.async_runners import Lane, Runner, shielded, until_stopped
from planstore.db.retrying import wait_out_outage_async
from planstore.records import Spend, TaskContext, Usage, validation
from planstore.records.validation import Duration
from planstore.worker import checks, programs
from planstore.worker.job import BaseJob
from planstore.worker.job_programs import JobPrograms
from planstore.worker.programs import Word
from planstore.worker.slots import Lost
from planstore.worker.steps import Step, Steps

T = TypeVar("T")


class AsyncLost:
    """Whether a job is lost. Any thread may test it, and a coroutine may wait for it."""

    def __init__(self, blocking: Lost, event: asyncio.Event) -> None:
        self._blocking, self._event = blocking, event

    def __bool__(self) -> bool:
        return self.is_set()

    def is_set(self) -> bool:
        """Whether the job is lost."""
        return self._blocking.is_set()

    async def wait(self, timeout: Duration | None = None) -> bool:
        """Wait until the job is lost, or until the timeout. Returns whether it is lost."""
        seconds = None if timeout is None else validation.seconds(timeout, "timeout", endless=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._event.wait(), seconds)
        return self.is_set()


class AsyncJob(BaseJob):
    """One attempt at a `task`, under a `claim`. `lost` turns true once the handler should stop.

    While the store is unavailable, its calls wait.
    """

    def __init__(self, steps: Steps, runner: Runner, lost: asyncio.Event) -> None:
        super().__init__(steps)
        #: True once the handler is being cancelled; its result no longer counts.
        self.lost = AsyncLost(steps.calls.slot.lost, lost)
        self._runner = runner

    async def context(self) -> TaskContext:
        """All that bears on the task, from one moment. `as_markdown` makes a prompt of it.

        Raises:
            ClaimLost: The claim has ended.
        """
        return await self._run(self._calls.context, "read")

    async def exec(
        self,
        argv: Sequence[Word],
        *,
        input: str | bytes | None = None,
        cwd: Word | None = None,
        env: Mapping[str, str] | None = None,
        idle_limit: Duration | None = None,
        time_limit: Duration | None = None,
        on_line: Callable[[str], object] | None = None,
        check: bool = True,
    ) -> CompletedProcess[str]:
        """As `Job.exec`. If it is cancelled, it first ends the program.

        `on_line` is a plain function, which is called on another thread.

        Raises:
            ProgramFailed, ClaimLost, InvalidInput: As for `Job.exec`.
        """
        program = programs.checked(argv, input, cwd, env, idle_limit, time_limit, on_line)
        return await until_stopped(
            lambda watch: JobPrograms(self._calls, watch).exec(program, check)
        )

    async def check(
        self,
        cwd: Word | None = None,
        *,
        also: Iterable[str] = (),
        time_limit: Duration = checks.DEFAULT_TIME_LIMIT,
    ) -> None:
        """As `Job.check`. If it is cancelled, it first ends the command.

        Raises:
            CheckFailed, ClaimLost: As for `Job.check`.
        """
        await until_stopped(
            lambda watch: JobPrograms(self._calls, watch).check(cwd, also, time_limit)
        )

    async def log(self, text: str) -> None:
        """Add a line to the attempt's log, even if the job is lost. It is stored within a second.

        Raises:
            InvalidInput: It is not text.
        """
        self._calls.log(text)

    @overload
    async def step(self, name: str, function: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def step(self, name: str, function: Callable[[], T]) -> T: ...
    async def step(self, name: str, function: Callable[[], object]) -> Any:
        """As `Job.step`. What the function gives is awaited, if it can be.

        Raises:
            ClaimLost: The job is lost, or its claim has ended. Nothing was recorded.
            InvalidInput: The result is not JSON.
            BudgetExceeded: The step is new, and a budget is used up. It has not been run.
        """
        return await self._take(self._steps.next(name, function), function)

    async def spend(
        self, usage: Usage, *, key: str | None = None, provider: str | None = None
    ) -> Spend:
        """Record a charge to this claim, even if the job is lost.

        With a `key` that the task's run has seen, return that charge instead. An unknown cost is
        estimated if it can be, for the usage's model or else the worker's. Name the `provider` if
        it is not the worker's, as for a reviewer.

        Raises:
            InvalidInput: `usage` is not a `Usage`.
            BudgetExceeded: Outside a step, this is the job's second charge past a cap. It has been
                recorded.
            ClaimLost: The job was lost while the store was unavailable.
        """
        recorded = await self._insist(self._calls.charge(usage, key, provider))
        return self._calls.within_budget(recorded, is_in_step=self._steps.is_inside_one)

    async def track(self, pid: int) -> None:
        """Record a process that you have started, so that `workers.orphans` lists it if it is left.

        If the job is lost, its task is held until the process is gone, for up to 30 seconds.

        Raises:
            InvalidInput: `pid` is not a process id. One whose process has ended is fine.
        """
        await self._insist(lambda: self._calls.track(pid))

    async def _take(self, step: Step, function: Callable[[], object]) -> Any:
        if await self._run(step.begin, "write"):
            try:
                with step.running():
                    result = function()
                    if inspect.isawaitable(result):
                        result = await result
                    await self._run(lambda: step.complete(result), "write")
            except Exception:
                await self._runner.run(step.fail, "write")
                raise
        return step.result

    async def _run(self, call: Callable[[], T], lane: Lane) -> T:
        return await self._through_outages(lambda: self._runner.run(call, lane))

    async def _insist(self, call: Callable[[], T]) -> T:
        return await shielded(self._through_outages(lambda: self._runner.insist(call, "write")))

    async def _through_outages(self, call: Callable[[], Awaitable[T]]) -> T:
        async def sleep(seconds: float) -> None:
            await self.lost.wait(seconds)
            self._calls.refuse_if_lost()

        with self._calls.slot.using_store():
            return await wait_out_outage_async(call, sleep, math.inf)
