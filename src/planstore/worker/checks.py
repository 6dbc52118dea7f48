"""A task's check: for a job, and for an agent that says that it is done."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from planstore.core.claims import context, fence, outcomes
from planstore.core.workers import leases, recovery
from planstore.db.database import Database
from planstore.db.retrying import retrying, write_retrying
from planstore.errors import TRANSIENT_ERRORS, CheckFailed
from planstore.records.validation import EncodedJson
from planstore.worker import processes, programs
from planstore.worker.log import Log
from planstore.worker.programs import Program, Result, Watch

DEFAULT_TIME_LIMIT = 30 * 60

#: With these, a POSIX shell and cmd.exe say that they could not run a command.
_NOT_RUNNABLE = (9009,) if os.name == "nt" else (126, 127)
_SECONDS_BETWEEN_BEATS = 0.5


def check(
    parts: Sequence[Mapping[str, Any]],
    cwd: str | None,
    time_limit: float,
    log: Log,
    run: Callable[[Program], Result],
    record: Callable[[bool | None], object],
) -> None:
    """Run parts like `Task.check`, if any has content, and record the verdict. Failure raises."""
    if not any(parts):
        return
    record(None)  # An earlier verdict no longer counts, and an ended claim needs no check.
    folder = os.path.abspath(cwd or os.curdir)
    log.say(f"[the check, in {folder}]")
    failure = next(filter(None, (_failure(part, folder, time_limit, run) for part in parts)), None)
    if failure is None:
        found = f": {path} is there" if (path := parts[0].get("file_exists")) else ""
        log.say(f"[the check passed{found}]")
        record(True)
        return
    summary = str(failure).partition(programs.BEFORE_OUTPUT)[0]
    log.say(f"[{summary}]")
    if failure.kind == "failed":
        record(False)
    raise failure


def _failure(
    part: Mapping[str, Any], folder: str, time_limit: float, run: Callable[[Program], Result]
) -> CheckFailed | None:
    """The command goes first, since it may make the file."""
    command, path = part.get("command"), part.get("file_exists")
    if not all(isinstance(each, str) for each in part.values()):
        return CheckFailed("the check could not start, as its parts must be text", "not_started")
    if not os.path.isdir(folder):
        return CheckFailed(f"the check could not start, as {folder} is no folder", "not_started")
    if command and (result := run(Program(command, cwd=folder, time_limit=time_limit))).failure:
        if result.returncode in _NOT_RUNNABLE:
            result = result._replace(failure="not_started", how=f"could not start: it {result.how}")
        elif result.failure == "failed":
            result = result._replace(how=f"failed: it {result.how}")
        return CheckFailed(result.explained("the check"), result.failure or "failed", result.stdout)
    if path and not os.path.exists(os.path.join(folder, path)):
        return CheckFailed(f"the check failed: there is no {path} in {folder}")
    return None


class Submission:
    """One `claims.submit`."""

    def __init__(
        self, database: Database, token: str, beat: Callable[[], object], on_tick: Watch | None
    ) -> None:
        self._database, self._token, self._beat, self._on_tick = database, token, beat, on_tick
        self._beat_at = 0.0

    def check(self, cwd: str | None) -> None:
        """Run the check, unless that is for a job's handler to do, or the task is done."""
        database, token = self._database, self._token
        with database.read() as tx:
            row = outcomes.admit_submission(tx, fence.find(tx, token))
            task = context.claim_by_token.one(tx, token).task
        if row.outcome is None and row.policy is None and task.check:
            database.refuse_waiting("a check")
            log = Log(database, token)
            run = partial(programs.run, log=log, watch=self._watch, track=self._track)
            try:
                check([task.check], cwd, DEFAULT_TIME_LIMIT, log, run, self._record)
            finally:
                log.store()

    def finish(self, evidence: EncodedJson | None) -> bool:
        """Complete the task, or for a job, keep the report. Returns whether the task is done."""

        def write() -> bool:
            with leases.write_ending_claims(self._database, [self._token]) as tx:
                return outcomes.submit(tx, self._token, evidence)

        return retrying(self._database, write)

    def _track(self, pid: int) -> None:
        """If we are killed, it ends with the lease. An attached worker's is found by its mark."""
        if leases.is_leased(self._token):
            recovery.track(self._database, self._token, processes.find(pid), from_exec=True)

    def _record(self, verdict: bool | None) -> None:
        write_retrying(self._database, outcomes.record_verdict, self._token, verdict)

    def _watch(self) -> None:
        if time.monotonic() >= self._beat_at:
            if self._on_tick:
                self._on_tick()
            with suppress(*TRANSIENT_ERRORS):
                self._beat()
            self._beat_at = time.monotonic() + _SECONDS_BETWEEN_BEATS
