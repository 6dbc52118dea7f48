"""What a handler is given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from subprocess import CompletedProcess
from typing import TypeVar, cast

from planstore.core.async_runners import LOOPS_THREADS, Runner
from planstore.db.database import Database
from planstore.records import Spend, TaskContext, Usage
from planstore.records.validation import Duration
from planstore.worker import checks, programs
from planstore.worker.calls import JobCalls
from planstore.worker.job_programs import JobPrograms
from planstore.worker.programs import Word
from planstore.worker.slots import Slot
from planstore.worker.steps import Steps

T = TypeVar("T")

#: For an agent's framework, which is not given the job: its steps, and where their calls may block.
running_job: ContextVar[tuple[Steps, Runner] | None] = ContextVar("running_job", default=None)


def enter_job(database: Database, slot: Slot, runner: Runner = LOOPS_THREADS) -> Steps:
    """Make a job the running one for the rest of this context, which must be its handler's own."""
    steps = Steps(JobCalls(database, slot))
    running_job.set((steps, runner))
    slot.trace.begin()
    return steps


class BaseJob:
    """What `Job` and `AsyncJob` have in common."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._calls = steps, steps.calls
        #: The `Claim`, for the store's own calls, such as `claims.ask` and `claims.spawn`.
        self.claim = steps.calls.claim
        #: The `Task`, as it was claimed.
        self.task = self.claim.task

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.task.id!r}, attempt {self.claim.attempt}>"


class Job(BaseJob):
    """One attempt at a `task`, under a `claim`. `lost` turns true once the handler should stop.

    While the store is unavailable, its calls wait.
    """

    def __init__(self, steps: Steps) -> None:
        super().__init__(steps)
        #: True once the handler should stop; its result no longer counts. It has `wait(timeout)`.
        self.lost = steps.calls.slot.lost

    def context(self) -> TaskContext:
        """All that bears on the task, from one moment. `as_markdown` makes a prompt of it.

        Raises:
            ClaimLost: The claim has ended.
        """
        return self._calls.through_outages(self._calls.context)

    def exec(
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
        """Run a program, and give its `returncode`, `stdout` and `stderr`, with secrets masked.

        Its output goes to the attempt's log as it comes. Once it exits, passes a limit or the job
        is lost, all of its processes get SIGTERM, and 2 seconds later SIGKILL.

        It uses no shell. `stdout` and `stderr` are read as UTF-8, with one kind of line end, and
        each keeps its first and last 2,000,000 characters. For exact bytes, have the program write
        a file.

        Args:
            input: Its standard input. By default that is empty.
            env: Its whole environment. By default it is ours, without `PLANSTORE_CLAIM`.
            idle_limit: How long it may print nothing.
            time_limit: How long it may run.
            on_line: It is given each line of `stdout` as that comes, on this thread. If it raises,
                the program is ended, and this call raises that.
            check: Whether a status other than 0 raises.

        Raises:
            ProgramFailed: Its status is not 0, it has passed a limit, or it could not start.
            ClaimLost: The job is lost. The program has been ended.
            InvalidInput: An argument is malformed.
        """
        program = programs.checked(argv, input, cwd, env, idle_limit, time_limit, on_line)
        return JobPrograms(self._calls).exec(program, check)

    def check(
        self,
        cwd: Word | None = None,
        *,
        also: Iterable[str] = (),
        time_limit: Duration = checks.DEFAULT_TIME_LIMIT,
    ) -> None:
        """Run the task's check, if it has one, and record the verdict as `Attempt.checked`.

        The `command` of its acceptance runs in a shell, and must exit with 0 within `time_limit`.
        Then its `file_exists` must be there. Both start from `cwd`, or the current folder.
        Then the commands in `also`, such as a project's whole suite, must pass in the same way.

        The shell's status 126 or 127 counts as not started. The job's own time limit runs on.

        Raises:
            CheckFailed: It has failed, timed out or could not start. If the handler lets this pass,
                the next attempt is shown the end of the output.
            ClaimLost: The job is lost, or its claim has ended.
        """
        JobPrograms(self._calls).check(cwd, also, time_limit)

    def log(self, text: str) -> None:
        """Add a line to the attempt's log, even if the job is lost. It is stored within a second.

        Raises:
            InvalidInput: It is not text.
        """
        self._calls.log(text)

    def step(self, name: str, function: Callable[[], T]) -> T:
        """Run a function and record its JSON result, or in a resumed run, give the recorded one.

        The n-th call with one name is its own step. The result is always as JSON gives it back,
        with lists for tuples. The function runs again if a crash came before the record.

        The ids are "edit", "edit#2" and, inside another step, "outer#1/inner". If "edit" raised in
        an earlier attempt and now succeeds, "edit#2" and later ones run again, since they may have
        been its retries.

        Raises:
            ClaimLost: The job is lost, or its claim has ended. Nothing was recorded.
            InvalidInput: The result is not JSON.
            BudgetExceeded: The step is new, and a budget is used up. It has not been run.
        """
        step = self._steps.next(name, function)
        if self._calls.through_outages(step.begin):
            try:
                with step.running():
                    result = function()
                    self._calls.through_outages(lambda: step.complete(result))
            except Exception:
                step.fail()
                raise
        return cast(T, step.result)

    def spend(self, usage: Usage, *, key: str | None = None, provider: str | None = None) -> Spend:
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
        recorded = self._calls.through_outages(self._calls.charge(usage, key, provider))
        return self._calls.within_budget(recorded, is_in_step=self._steps.is_inside_one)

    def track(self, pid: int) -> None:
        """Record a process that you have started, so that `workers.orphans` lists it if it is left.

        If the job is lost, its task is held until the process is gone, for up to 30 seconds.

        Raises:
            InvalidInput: `pid` is not a process id. One whose process has ended is fine.
        """
        self._calls.through_outages(lambda: self._calls.track(pid))
