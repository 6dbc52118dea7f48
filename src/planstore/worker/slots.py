"""A claim's slot in the loop."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from planstore.core.claims.holds import LONGEST_HOLD
from planstore.records import Claim, Worker, validation
from planstore.records.validation import Duration
from planstore.worker import processes
from planstore.worker.log import Log
from planstore.worker.processes import Process
from planstore.worker.reports import Loss, Report, log_ignored
from planstore.worker.tracing import JobTrace

#: A call on the store that takes more seconds than this has waited for it.
_LONGEST_USUAL_CALL = 0.5
#: If waiting took more than this share of a time limit, the overrun is not the task's fault.
_STORES_SHARE = 0.1


class Lost(threading.Event):
    """An event that is also true or false."""

    def __bool__(self) -> bool:
        return self.is_set()

    def wait(self, timeout: Duration | None = None) -> bool:
        """Wait until the job is lost, or until the timeout. Returns whether it is lost."""
        seconds = threading.TIMEOUT_MAX
        if timeout is not None:
            seconds = min(seconds, validation.seconds(timeout, "timeout", endless=True))
        return super().wait(seconds)


class Slot:
    """One job. Its first report stands: a handler that returns after a loss may have given up."""

    def __init__(
        self, claim: Claim, worker: Worker, log: Log, wake_loop: Callable[[], None]
    ) -> None:
        self.claim, self.model, self.log, self.wake_loop = claim, worker.model, log, wake_loop
        self.trace = JobTrace(claim, worker.provider)
        #: The programs that `exec` and `check` have yet to see to their end.
        self.programs: list[object] = []
        #: The processes that the handler has tracked.
        self.agents: list[Process] = []
        self.lost = Lost()
        #: Called on any thread, after `lost` has turned true.
        self.on_lost: Callable[[], object] = lambda: None
        self.started_at = time.monotonic()
        self.report: Report | None = None
        self.has_returned = self.is_reported = False
        #: Whether its claim has ended in a way that may hold its task.
        self.may_hold_task = False
        #: Whether its handler has gone on for long after a loss.
        self.is_hung = False
        self._lost_at = math.inf
        self._deciding = threading.Lock()
        self._store_calls_began: list[float] = []
        self._waited_for_store = 0.0

    @property
    def has_stopped(self) -> bool:
        """Whether the handler has returned, and after a loss, its agents have had time to end."""
        if not self.has_returned or self.programs:
            return False
        if self._lost_at == math.inf or self.is_late:
            return True
        return not any(map(processes.is_alive, self.agents))

    @property
    def is_late(self) -> bool:
        """Whether it has had all the time that it gets to stop."""
        return time.monotonic() - self._lost_at > LONGEST_HOLD.total_seconds()

    def note_hold(self) -> None:
        """Its claim has ended in a way that may hold its task, perhaps with `lost` still false."""
        self.may_hold_task, self._lost_at = True, min(self._lost_at, time.monotonic())

    @contextmanager
    def using_store(self) -> Iterator[None]:
        """For a call of the job's, whose waiting must not count against its task."""
        self._store_calls_began.append(began := time.monotonic())
        try:
            yield
        finally:
            self._waited_for_store += _wait_since(began)
            self._store_calls_began.remove(began)

    def lose_if_overdue(self) -> None:
        """By our own clock, which goes on through an outage."""
        if self.claim.deadline is not None:
            limit = (self.claim.deadline - self.claim.claimed_at).total_seconds()
            if time.monotonic() - self.started_at > limit:
                waiting = max(map(_wait_since, self._store_calls_began.copy()), default=0)
                self.lose(Loss(self._waited_for_store + waiting > limit * _STORES_SHARE))

    def finish(self, report: Report) -> None:
        """The handler has returned or raised. The caller must see to the loop's next turn."""
        if not self._decide(report):
            log_ignored(report, self.claim)
        self.has_returned = True

    def lose(self, report: Report) -> None:
        """Tell the handler to stop, unless it has finished."""
        if self._decide(report):
            self._lost_at = time.monotonic()
            self.lost.set()
            self.on_lost()
            self.wake_loop()

    def _decide(self, report: Report) -> bool:
        with self._deciding:
            if self.report is not None:
                return False
            self.report = report
            return True


class Permits:
    """What a loop holds of a semaphore that it shares with other loops: a permit for each job."""

    def __init__(self, semaphore: threading.Semaphore) -> None:
        self._semaphore, self._held = semaphore, 0
        #: Whether the loop has yet to get its turn to claim.
        self.is_waiting = True

    def take_one(self, jobs: int, staying: int) -> bool:
        """Whether it has one to spare. After a job's end it has none, so that loops take turns."""
        if staying == jobs and self._held <= jobs and self._semaphore.acquire(blocking=False):
            self._held += 1
        self.is_waiting = self._held <= jobs
        return not self.is_waiting

    def keep(self, jobs: int) -> None:
        """Give back all but so many."""
        if self._held > jobs:
            self._semaphore.release(self._held - jobs)
            self._held = jobs


def _wait_since(began: float) -> float:
    seconds = time.monotonic() - began
    return seconds if seconds > _LONGEST_USUAL_CALL else 0
