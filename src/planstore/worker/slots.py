"""One claim in the loop, from its handler's start until that has returned and is reported on."""

import threading
import time
from collections.abc import Callable

from planstore.records import Claim, validation
from planstore.records.validation import Duration
from planstore.worker.reports import Report, log_ignored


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
    """The first report stands: a handler that returns after a loss has probably just given up."""

    def __init__(self, claim: Claim, wake_loop: Callable[[], None]) -> None:
        self.claim = claim
        self.lost = Lost()
        #: Called on any thread, after `lost` has turned true.
        self.on_lost: Callable[[], object] = lambda: None
        self.started_at = time.monotonic()
        self.report: Report | None = None
        self.has_returned = self.is_reported = False
        self._wake_loop = wake_loop
        self._deciding = threading.Lock()

    @property
    def is_overdue(self) -> bool:
        """By our own clock, which goes on while the store cannot be reached."""
        if self.claim.deadline is None:
            return False
        time_limit = self.claim.deadline - self.claim.claimed_at
        return time.monotonic() - self.started_at > time_limit.total_seconds()

    def finish(self, report: Report) -> None:
        """The handler has returned or raised. The caller must see to the loop's next turn."""
        if not self._decide(report):
            log_ignored(report, self.claim)
        self.has_returned = True

    def lose(self, report: Report) -> None:
        """Tell the handler to stop, unless it has finished."""
        if self._decide(report):
            self.lost.set()
            self.on_lost()
            self._wake_loop()

    def _decide(self, report: Report) -> bool:
        with self._deciding:
            if self.report is not None:
                return False
            self.report = report
            return True
