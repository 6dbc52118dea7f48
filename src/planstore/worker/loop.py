"""The worker's loop. It has a thread of its own, which Ctrl-C cannot cut into."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future

from planstore.core import waiting
from planstore.core.claims import holds, outcomes
from planstore.core.claims.causes import Unstorable
from planstore.core.claims.choice import runs_alone
from planstore.core.claims.claimer import Claimer
from planstore.core.claims.endings import LOSSES
from planstore.core.claims.request import Claimant
from planstore.core.projects import registry
from planstore.core.waiting import Wakeup
from planstore.core.watcher import POLL_INTERVAL, Condition
from planstore.db import retrying
from planstore.db.retrying import write_retrying
from planstore.errors import TRANSIENT_ERRORS, InvalidState, PlanstoreError, WorkerLost
from planstore.records import Claim, ClaimOutcome, JobCounts
from planstore.worker import losses, reports
from planstore.worker.brake import Brake
from planstore.worker.finishing import Finishing
from planstore.worker.keep_alive import KeepAlive
from planstore.worker.log import Log
from planstore.worker.options import Options, Until
from planstore.worker.reports import Completion, Loss, Report, Tally
from planstore.worker.slots import Permits, Slot

#: The seconds that handlers have to end their agents after an interruption. Their tasks are
#: released only then, so that no other worker starts on one beside its old agent.
_GRACE = 3
#: The seconds for which a caller then waits for the loop, which may be stuck in the database.
TIMEOUT_AFTER_INTERRUPT = _GRACE + 2
#: The most seconds between two looks at why a loop waits.
_EXPLAIN_INTERVAL = 5
#: The most seconds between the claims of a loop that reserves. Only a claim notes a refusal.
_RESERVE_INTERVAL = 20
#: The seconds between the turns of a loop that nothing wakes: if it polls, and if it is full.
_TICK, _SLOW_TICK = 0.1, 1
#: Jobs that have just begun get so many seconds each to end, so that short ones share a turn.
_SHORT_JOB = 0.0005
_LONGEST_WAIT_FOR_SHORT_JOBS = 0.025

_logger = logging.getLogger("planstore")

#: Starts the handler for a slot without waiting for it. It must see to the slot's `finish`.
StartHandler = Callable[["Loop", Slot], None]


class Loop:
    """One `worker.run`. Each turn reports on the jobs that are over, and claims for free slots."""

    def __init__(self, keep_alive: KeepAlive, options: Options, start: StartHandler) -> None:
        self.database = keep_alive.database
        self.result: Future[JobCounts] = Future()
        self._keep_alive, self._shared, self._options = keep_alive, keep_alive.shared, options
        self._start_handler = start
        self._slots: list[Slot] = []
        self._permits = Permits(options.semaphore) if options.semaphore else None
        self._wakeup, self._turning = Wakeup(), threading.Lock()
        self._tally = Tally(options.retry_policy)
        self._finishing = Finishing(self.database, options.scope)
        has_own_pace = options.until == Until.IDLE or options.retry_policy.retry_in is not None
        self._brake = Brake(self.database, is_enabled=not has_own_pace)
        self._turned_at = time.monotonic()
        #: What the last claim would wait for, if it left slots free.
        self._work_to_wait_for: list[Condition] = []
        self._was_lost_before = keep_alive.is_lost
        self._is_stopping = self._is_over = False
        #: Whether the next task in line runs alone. It is asked again as each job ends.
        self._is_draining = False
        self._grace_ends_at = math.inf
        self._error: BaseException | None = None
        self._failed_turns = 0

    def start(self) -> None:
        """Begin. `result` says how it ends."""
        self.result.set_running_or_notify_cancel()
        threading.Thread(None, self._run, "planstore-loop", daemon=True).start()

    def wake(self) -> None:
        """Have the loop's thread take a turn."""
        self._wakeup.set()

    def take_turn_here(self) -> None:
        """For a thread whose handler has returned. It spares a busy loop two changes of thread."""
        is_still_busy = False
        if self._turning.acquire(blocking=False):
            try:
                if self._is_busy() and not self._time_left_for_short_jobs():
                    self._locked_turn()
                    is_still_busy = self._is_busy()
            except Exception:  # The loop's thread repeats the turn, and sees to its error.
                _logger.debug("a turn on a handler's thread has failed", exc_info=True)
            finally:
                self._turning.release()
        if not is_still_busy:
            self.wake()

    def stop(self) -> None:
        """Claim no more, and end once the handlers have. It is safe in a signal handler."""
        self._is_stopping = True
        self.wake()

    def interrupt(self, error: BaseException | None = None) -> None:
        """Tell the handlers to stop, and release their tasks. `result` then has the error."""
        self._error = self._error or error
        self._grace_ends_at = min(self._grace_ends_at, time.monotonic() + _GRACE)
        self.stop()
        for slot in self._slots.copy():
            slot.lose(reports.INTERRUPTED)

    def _is_busy(self) -> bool:
        """Whether every slot is taken, and all is well. Only then may any thread take a turn."""
        is_ending = self._is_stopping or self._is_over
        return not (self._work_to_wait_for or self._failed_turns or is_ending)

    def _time_left_for_short_jobs(self) -> float:
        last = next((slot for slot in reversed(self._slots.copy()) if not slot.has_returned), None)
        wait = min(len(self._slots) * _SHORT_JOB, _LONGEST_WAIT_FOR_SHORT_JOBS)
        return max(last.started_at + wait - time.monotonic(), 0) if last else 0

    def _run(self) -> None:
        try:
            with losses.watching(self._shared.watcher, self._slots):
                self.wake()
                while not self._is_over:
                    self._take_next_turn()
        except BaseException as error:  # Or the caller would wait for ever.
            self.interrupt(error)
        self._drop(self._slots.copy())
        if self._permits:
            self._permits.keep(0)
        if self._error:
            self.result.set_exception(self._error)
        else:
            self.result.set_result(self._tally.counts())

    def _take_next_turn(self) -> None:
        try:
            if self._wakeup.wait(self._pause()):
                while left := self._time_left_for_short_jobs():
                    self._wakeup.wait(left)
                self._wakeup.clear()
                self._turn()
            elif conditions := self._work_to_wait_for:
                self._wait_for_work(conditions)
            else:
                self._turn()
        except TRANSIENT_ERRORS as error:
            self._wait_out(error)
        except Exception as error:
            self.interrupt(error)

    def _pause(self) -> float:
        # Short jobs follow each other without the watcher, which would poll beside them.
        if self._work_to_wait_for:
            return POLL_INTERVAL
        return _SLOW_TICK if self._is_busy() and not self._permits else _TICK

    def _wait_for_work(self, conditions: list[Condition]) -> None:
        deadline, ends_when_finished = math.inf, self._options.until == Until.FINISHED
        if ends_when_finished:
            self._finishing.note_waiting()
        if ends_when_finished and not self._slots:
            worker = self._keep_alive.worker
            self._finishing.log_reasons(Claimant.of(worker, self._options.reservation))
            conditions = [*conditions, self._finishing.condition()]
            deadline = time.monotonic() + _EXPLAIN_INTERVAL
        deadline = min(deadline, self._claim_by)
        waiting.wait(self._shared.watcher, conditions, self._turn, deadline, self._wakeup)
        if time.monotonic() >= self._claim_by:
            self.wake()

    @property
    def _claim_by(self) -> float:
        return self._turned_at + _RESERVE_INTERVAL if any(self._options.reservation) else math.inf

    def _wait_out(self, error: PlanstoreError) -> None:
        if not self._failed_turns:
            _logger.warning("waiting for the store, and keeping what has finished: %s", error)
        self._failed_turns += 1
        if time.monotonic() >= self._grace_ends_at:
            self._is_over = True
        else:
            self._wakeup.wait(retrying.outage_pause(self._failed_turns))
            self.wake()

    def _turn(self) -> bool:
        """Returns whether what the loop waits for may have changed."""
        with self._turning:
            return self._is_over or self._locked_turn()

    def _locked_turn(self) -> bool:
        try:
            return self._report_and_start()
        finally:
            if self._permits:
                self._permits.keep(len(self._slots))

    def _report_and_start(self) -> bool:
        if self.database.closed and not self._error:
            raise InvalidState("the store is closed; stop its workers first")
        if self._options.folder is not None and not self._is_stopping:
            self._keep_to_project(self._options.folder)
        self._turned_at = time.monotonic()
        is_out_of_grace = self._turned_at >= self._grace_ends_at
        resumption = self._brake.resumption()
        if self._brake.is_resumed():
            self._brake.release()
            self._drop([s for s in self._slots if s.is_hung and s.is_reported])
            self._is_draining = False
        # Handlers return at any moment, so the whole turn goes by this one reading.
        leaving = {slot for slot in self._slots if slot.has_stopped or is_out_of_grace}
        due, staying = self._reports_due(leaving), [s for s in self._slots if s not in leaving]
        for slot in leaving:  # Before the report, at which a reader may stop following the log.
            slot.log.store()
        self._work_to_wait_for = []
        self._is_draining &= not leaving
        worker_id = self._keep_alive.worker.id
        try:
            claims, conditions = self._report_and_claim(due, worker_id, staying)
        except WorkerLost as error:
            self._attach_again(worker_id, error)
            return True
        # A report may just have shown a loss, and then the job's agents are waited for.
        self._drop({s for s in leaving if is_out_of_grace or not s.may_hold_task})
        self._start_jobs(claims)
        is_over = not self._slots and self._has_reached_its_end()
        if is_over:
            self._brake.release()
        self._brake.tell_store(worker_id, self._slots)
        conditions = [*conditions, *self._brake.resumption()]
        self._is_over = is_over
        self._work_to_wait_for = conditions  # Last, since the loop's thread reads it with no lock.
        if self._failed_turns:
            _logger.info("the store is back")
            self._failed_turns = 0
        has_changed = bool(claims or leaving) or self._brake.resumption() != resumption
        return has_changed or self._is_over or not conditions

    def _drop(self, slots: Collection[Slot]) -> None:
        self._slots[:] = [slot for slot in self._slots if slot not in slots]
        for slot in slots:
            slot.trace.end(self.database)

    def _keep_to_project(self, folder: str) -> None:
        scope = self._options.scope
        if project := registry.of_folder(self.database, folder):
            message = (
                "the loop keeps to project %r, in whose folder it is; all_projects=True lifts that"
            )
            _logger.info(message, project.name)
            scope = scope._replace(project_id=project.id)
        self._options = self._options._replace(scope=scope, folder=None)
        self._finishing = Finishing(self.database, scope)

    def _reports_due(self, leaving: set[Slot]) -> dict[Slot, Report]:
        """A report waits until its job has stopped. After a loss, the hold sees to that."""
        due = {}
        for slot in self._slots:
            report = slot.report
            must_wait = not isinstance(report, Loss) and slot not in leaving
            if report is not None and not (slot.is_reported or must_wait):
                due[slot] = report
        return due

    def _free_slots(self, staying: list[Slot]) -> int:
        has_lone_job = any(runs_alone(slot.claim.task) for slot in staying)
        if self._is_stopping or self._is_draining or has_lone_job:
            return 0
        if self._permits and not (self._brake.is_on and staying):
            return int(self._permits.take_one(len(self._slots), len(staying)))
        return max((1 if self._brake.is_on else self._options.concurrency) - len(staying), 0)

    def _report_and_claim(
        self, due: dict[Slot, Report], worker_id: str, staying: list[Slot]
    ) -> tuple[list[Claim], list[Condition]]:
        """Completions share the claim's transaction. If that fails, each is sent alone."""
        completions = {slot: each for slot, each in due.items() if isinstance(each, Completion)}
        self._send({slot: each for slot, each in due.items() if slot not in completions})
        if self._brake.is_on or not self._free_slots(staying):
            self._send(dict(completions))
            completions = {}
        self._brake.tell_store(worker_id, staying)
        if not (free_slots := self._free_slots(staying)):
            return [], []
        if delay := self._brake.delay():
            return [], [delay]
        evidence = {slot.claim.token: each.evidence for slot, each in completions.items()}
        wait = 0 if self._options.until == Until.IDLE else math.inf
        request = self._options.request(worker_id, free_slots, has_jobs=bool(staying))
        claimer = Claimer(self.database, self._shared, request, wait=wait)
        try:
            with self._shared.in_line_to_claim():
                claims = claimer.attempt(evidence)
        except PlanstoreError:
            if not completions:
                raise
            self._send(dict(completions))
            claims = claimer.attempt()
        else:
            for slot, report in completions.items():
                self._note_reported(slot, report, ClaimOutcome.COMPLETED)
        self._is_draining = claimer.must_drain
        is_full = len(claims) == free_slots or any(runs_alone(claim.task) for claim in claims)
        return claims, [] if is_full or self._is_draining else claimer.conditions()

    def _send(self, due: dict[Slot, Report]) -> None:
        """Report, and let go of the tasks that are held for agents which have stopped."""
        for slot, report in due.items():
            try:
                try:
                    outcome = reports.send(self.database, slot.claim, report)
                except Unstorable as error:
                    report = reports.of_error(error)
                    outcome = reports.send(self.database, slot.claim, report)
            except TRANSIENT_ERRORS:
                raise
            except Exception as error:  # Leaving `attach` gives this task back. The rest are sent.
                slot.is_reported = True
                self.interrupt(error)
            else:
                self._note_reported(slot, report, outcome)
        for slot in self._slots:
            if slot.may_hold_task and slot.has_stopped:
                claim = slot.claim
                write_retrying(
                    self.database, holds.let_go, claim.plan_id, claim.task_id, claim.attempt
                )
                slot.may_hold_task = False

    def _note_reported(self, slot: Slot, report: Report, outcome: ClaimOutcome | None) -> None:
        slot.is_reported = True
        if isinstance(report, Loss) or outcome in (*LOSSES, ClaimOutcome.BLOCKED):
            slot.note_hold()
        slot.trace.note(outcome, report)
        self._tally.add(slot.claim, report, outcome)
        self._brake.note(slot, outcome)

    def _start_jobs(self, claims: list[Claim]) -> None:
        self._finishing.note(claims)
        for claim in claims:
            log = Log(self.database, claim.token)
            slot = Slot(claim, self._keep_alive.worker, log, self.wake)
            self._slots.append(slot)  # Before the check, so that `interrupt` cannot miss it.
            try:
                if not self._is_stopping:
                    self._start_handler(self, slot)
                    continue
            except RuntimeError as error:  # There are no more threads, or the event loop is closed.
                self.interrupt(error)
            slot.finish(reports.NEVER_STARTED)
            self.wake()

    def _attach_again(self, ended_id: str, error: WorkerLost) -> None:
        if self._keep_alive.replace_if_reaped(ended_id):
            new_id = self._keep_alive.worker.id
            _logger.warning("worker %s was reaped, and goes on as %s", ended_id, new_id)
            self.wake()
        elif self._was_lost_before:
            raise error
        else:
            _logger.warning("worker %s was ended, so its loop ends", ended_id)
            self.stop()

    def _has_reached_its_end(self) -> bool:
        """With no job left, and just after a claim that got nothing."""
        if self._is_stopping:
            self._release_unreceived()
            return True
        if self._options.until == Until.FINISHED:
            return self._finishing.is_finished()
        is_waiting = self._permits is not None and self._permits.is_waiting
        return self._options.until == Until.IDLE and not is_waiting

    def _release_unreceived(self) -> None:
        """The next claim would, and there will be none."""
        unreceived = self._shared.unreceived
        if not self._error and (tokens := unreceived.of(self._keep_alive.worker.id)):
            write_retrying(self.database, outcomes.release_unreceived, tokens)
            unreceived.clear(tokens)
