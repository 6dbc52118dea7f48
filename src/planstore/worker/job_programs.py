"""The programs of one job, which end with it."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from subprocess import CompletedProcess

from planstore.core.claims import outcomes
from planstore.errors import ClaimLost, ProgramFailed
from planstore.records import validation
from planstore.records.validation import Duration
from planstore.worker import checks, programs
from planstore.worker.calls import JobCalls
from planstore.worker.programs import Program, Result, Watch, Word
from planstore.worker.tracing import ERROR_TYPE, Attributes


class JobPrograms:
    """A job's `exec` and `check`. They block, so a coroutine runs them on a thread of their own."""

    def __init__(self, calls: JobCalls, watch: Watch = lambda: None) -> None:
        self._calls, self._slot, self._callers_watch = calls, calls.slot, watch

    def exec(self, program: Program, check: bool) -> CompletedProcess[str]:
        """As `Job.exec`."""
        check = validation.flag(check, "check")
        name = self._slot.log.masks(program.env).apply(os.path.basename(program.command[0]))
        traced: Attributes = {"process.executable.name": name}
        with self._slot.trace.span(name, traced, is_call=True):
            result = self._run(program, lambda pid: traced.update({"process.pid": pid}))
            if result.returncode is not None:
                traced["process.exit.code"] = result.returncode
            if result.failure:
                traced[ERROR_TYPE] = result.failure
        self._slot.log.store()
        if result.returncode is None or (check and result.failure):
            message = result.explained(name)
            raise ProgramFailed(
                message, result.failure or "failed", result.returncode, result.stdout, result.stderr
            )
        return CompletedProcess(program.command, result.returncode, result.stdout, result.stderr)

    def check(self, cwd: Word | None, also: Iterable[str], time_limit: Duration) -> None:
        """As `Job.check`."""
        limit = validation.positive_seconds(time_limit, "time_limit")
        folder, slot = programs.checked_folder(cwd), self._slot
        more = [{"command": validation.text(c, "also")} for c in validation.items(also, "also")]
        parts = [slot.claim.task.check, *more]
        try:
            with slot.trace.span("check", {}) if any(parts) else nullcontext():
                checks.check(parts, folder, limit, slot.log, self._run, self._record)
        finally:
            slot.log.store()

    def _run(self, program: Program, on_start: Callable[[int], None] = lambda _: None) -> Result:
        def track(pid: int) -> None:
            on_start(pid)
            self._calls.track(pid, from_exec=True)

        slot = self._slot
        slot.programs.append(program)
        try:
            return programs.run(program, slot.log, self._watch, track)
        finally:
            slot.programs.remove(program)
            if slot.has_returned:
                slot.wake_loop()

    def _watch(self) -> None:
        self._calls.refuse_if_lost()
        if self._slot.has_returned:  # It has left this call behind, on a thread or in a task.
            raise ClaimLost(f"the job for task {self._slot.claim.task_id!r} is over")
        self._callers_watch()

    def _record(self, verdict: bool | None) -> None:
        calls = self._calls
        calls.through_outages(lambda: calls.write(outcomes.record_verdict, calls.token, verdict))
